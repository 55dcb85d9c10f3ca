"""concatenate, of any number of arrays."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_gpuops._core import arguments, sharding, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation, is_undefined_primal
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Aval, Shape, Signature
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops import promotion

# What the kernel takes in one launch.
_MAX_PARTS = 1024


def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, implementation: Implementation = None
) -> jax.Array:
    """The arrays joined along `axis`, in one launch for up to 1,024 of them.

    Args:
      arrays: at least one, equally shaped but for `axis`. They are promoted as in jax.numpy.
      axis: the axis to join along; `None` flattens the arrays first.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> concatenate([[[1], [2]], [[3, 4], [5, 6]]], axis=1).tolist()
      [[1, 3, 4], [2, 5, 6]]
    """
    choice = choose("concatenate", implementation)
    if not isinstance(arrays, (list, tuple)) and arguments.rank_of(arrays) == 0:
        raise TypeError(f"concatenate: arrays must be a list or tuple of arrays; got {arrays!r}")
    names = ["arrays"] * len(arrays)
    parts = promotion.as_operands("concatenate", names, *arrays, may_be_keys=True)
    if not parts:
        raise ValueError("concatenate: arrays must hold at least one array; got none")
    if axis is not None:
        axis = arguments.as_axis("concatenate", axis, arguments.rank_of(parts[0]))
    return _concatenate(parts, axis, choice)


@jitted(1, 2)
@moves_keys
def _concatenate(parts: list[jax.Array], axis: int | None, choice: Choice) -> jax.Array:
    if axis is None:
        parts, axis = [sharding.flatten(x) for x in parts], 0
    first = parts[0].shape
    for number, x in enumerate(parts):
        if x.ndim != len(first) or (*x.shape[:axis], *x.shape[axis + 1 :]) != (
            *first[:axis],
            *first[axis + 1 :],
        ):
            raise ValueError(
                f"concatenate: arrays[{number}] must be shaped like arrays[0] {first} on every "
                f"axis but {axis}; got {x.shape}"
            )
    parts = promotion.promote_all("concatenate", **{f"arrays[{n}]": x for n, x in enumerate(parts)})
    join = partial(concatenate_p, axis=axis, choice=choice)
    while len(parts) > _MAX_PARTS:
        parts = [
            join(*parts[start : start + _MAX_PARTS]) for start in range(0, len(parts), _MAX_PARTS)
        ]
    return join(*parts)


# Under vmap, concatenate_p's parts broadcast on the other axes.


def _joined_shape(parts: Sequence[Any], axis: int) -> Shape:
    others = lax.broadcast_shapes(*{with_size(x.shape, axis, 1) for x in parts})
    return with_size(others, axis, sum(x.shape[axis] for x in parts))


def _concatenate_signature(*parts: Aval, axis: int) -> Signature:
    shape, weak_type = _joined_shape(parts, axis), all(x.weak_type for x in parts)
    return Signature(shape, parts[0].dtype, weak_type, [[axis]] * len(parts), kernel_rank=2)


def _concatenate_xla(*parts: jax.Array, axis: int) -> jax.Array:
    shape = _joined_shape(parts, axis)
    return jnp.concatenate(
        [jnp.broadcast_to(x, with_size(shape, axis, x.shape[axis])) for x in parts], axis
    )


def _concatenate_cuda(signature: Signature, *parts: jax.Array, axis: int) -> jax.Array:
    shapes = [with_size(signature.shape, axis, x.shape[axis]) for x in parts]
    # The kernel repeats parts along the first axes, which must be the same for all such parts.
    repeated = min(
        (
            len(list(itertools.takewhile(lambda size: size == 1, x.shape[:axis])))
            for x, shape in zip(parts, shapes, strict=True)
            if x.shape != shape
        ),
        default=0,
    )
    operands = (
        x if x.shape == shape else jnp.broadcast_to(x, (1,) * repeated + shape[repeated:])
        for x, shape in zip(parts, shapes, strict=True)
    )
    return custom_call(
        "concatenate_v2", signature, *operands, axis=parts[0].ndim - 1 - axis, count=len(parts)
    )


def _concatenate_transpose_rule(cotangent: jax.Array, *parts: Any, axis: int, **_: Any) -> Any:
    # Left to XLA, which fuses a slice into whatever reads it.
    sizes = [(x.aval if is_undefined_primal(x) else x).shape[axis] for x in parts]
    return [
        sums.unbroadcast(piece, x.aval.shape) if is_undefined_primal(x) else None
        for x, piece in zip(parts, lax.split(cotangent, sizes, axis), strict=True)
    ]


concatenate_p = Operation(
    "concatenate",
    signature=_concatenate_signature,
    xla_lowering=_concatenate_xla,
    cuda_lowering=_concatenate_cuda,
    axis_params=["axis"],
    linear_in=range(_MAX_PARTS),
    transpose_rule=_concatenate_transpose_rule,
)
