"""strided_copy, and its transpose for views that do not overlap."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sharding, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.shapes import axes_after_merging
from jax_gpuops._core.signature import Aval, Shape, Signature
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops import xla_indexing
from jax_gpuops._ops.indexing_primitives import scatter_into
from jax_gpuops._ops.transpose import transpose_p

_MAX_RANK = 64  # As in NumPy.


def strided_copy(
    x: ArrayLike,
    shape: Sequence[int],
    strides: Sequence[int],
    offset: int = 0,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[i] = x.ravel()[offset + sum(i * strides)]`: slices, flips, broadcasts and windows.

    Args:
      x: an array of any dtype.
      shape: the static shape of the result.
      strides: static, in elements. They may be zero, negative or overlapping.
      offset: static, in elements. A view that leaves `x` is refused.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> strided_copy([0, 1, 2, 3, 4], (2, 3), (2, -1), offset=2).tolist()
      [[2, 1, 0], [4, 3, 2]]
    """
    choice = choose("strided_copy", implementation)
    x = arguments.as_data("strided_copy", "x", x)
    shape, strides = (
        arguments.as_ints("strided_copy", *pair, most=_MAX_RANK)
        for pair in (("shape", shape), ("strides", strides))
    )
    return _strided_copy(
        x, shape, strides, arguments.as_int("strided_copy", "offset", offset), choice
    )


@jitted(1, 2, 3, 4)
@moves_keys
def _strided_copy(
    x: jax.Array, shape: Shape, strides: Shape, offset: int, choice: Choice
) -> jax.Array:
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise ValueError(
            f"strided_copy: shape must be sizes, one for each of the strides {strides}; got {shape}"
        )
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    lowest, highest = (offset + sum(bound(reach, 0) for reach in reaches) for bound in (min, max))
    if 0 not in shape and (lowest < 0 or highest >= x.size):
        raise ValueError(
            f"strided_copy: the view must lie in [0, {x.size}); shape {shape}, strides {strides} "
            f"and offset {offset} reach from {lowest} to {highest}"
        )
    # The stride of an axis of one element is never used, and may be of any size.
    view = tuple(
        (size, stride * (size > 1)) for size, stride in zip(shape, strides, strict=True)
    ) or ((1, 0),)
    flat = arguments.with_rank(sharding.flatten(x), len(view))
    return strided_p(flat, view=view, offset=offset, choice=choice).reshape(shape)


# strided_p reads x of shape (batch..., 1, ..., 1, n). Its `view` is a (size, stride) for each axis
# after the batch.
View = tuple[tuple[int, int], ...]


def _strided_signature(x: Aval, *, view: View, **_: Any) -> Signature:
    batch = x.shape[: -len(view)]
    rank = axes_after_merging([(math.prod(batch), x.shape[-1]), *view])
    shape = (*batch, *(size for size, _ in view))
    return Signature(
        shape, x.dtype, x.weak_type, whole_axes=[range(-len(view), 0)], kernel_rank=rank
    )


def _positions(x: Any, view: View, offset: int) -> jax.Array:
    """Where each element of the result is read, with the rank of `x`."""
    arguments.check_indexable("strided_copy", "the size of x", x.shape[-1])
    dtype = (
        np.dtype(np.int32)
        if not arguments.is_symbolic(x.shape[-1]) and x.shape[-1] < 2**31
        else arguments.index_dtype()
    )
    coordinates = jnp.indices([size for size, _ in view], dtype, sparse=True)
    positions = sum(
        (i * stride for i, (_, stride) in zip(coordinates, view, strict=True)),
        jnp.asarray(offset, dtype),
    )
    return arguments.with_rank(positions, len(x.shape))


def _span(view: Iterable[tuple[int, int]]) -> int:
    return 1 + sum((size - 1) * abs(stride) for size, stride in view)


def _nested_axes(x: Any, view: View) -> list[int] | None:
    """The axes that move, outermost first, if each steps over all that the later ones span."""
    moving = [a for a, (size, stride) in enumerate(view) if stride != 0]
    axes = sorted(moving, key=lambda a: -abs(view[a][1]))
    is_nested = all(
        abs(view[a][1]) >= _span(view[b] for b in axes[i + 1 :]) for i, a in enumerate(axes)
    )
    is_usual = not arguments.is_symbolic(x.shape[-1]) and all(size for size, _ in view)
    return axes if is_nested and is_usual else None


def _strided_xla(x: jax.Array, *, view: View, offset: int) -> jax.Array:
    axes = _nested_axes(x, view)
    if axes is None or not xla_indexing.can_pad(x.dtype):
        return xla_indexing.take(x, _positions(x, view, offset), x.ndim - 1, fill=None)
    # Slices of ever shorter rows, which XLA copies several times as fast as it gathers.
    batch = x.shape[: -len(view)]
    rows, start = x.reshape(*batch, x.shape[-1]), offset + sum(min(0, (n - 1) * s) for n, s in view)
    for i, axis in enumerate(axes):
        size, step, length = view[axis][0], abs(view[axis][1]), rows.shape[-1]
        if length % step or start % step + _span(view[a] for a in axes[i + 1 :]) > step:
            edges = [(0, 0, 0)] * (rows.ndim - 1) + [(-start, start + size * step - length, 0)]
            rows, start = lax.pad(rows, np.zeros((), x.dtype), edges), 0
        first, start = divmod(start, step)
        rows = rows.reshape(*rows.shape[:-1], rows.shape[-1] // step, step)[
            ..., first : first + size, :
        ]
    last = range(len(batch), len(batch) + len(axes))
    turned = lax.rev(
        rows[..., start], [a for a, axis in zip(last, axes, strict=True) if view[axis][1] < 0]
    )
    ordered = jnp.moveaxis(turned, [len(batch) + a for a in np.argsort(axes).tolist()], last)
    kept = [*range(len(batch)), *(len(batch) + a for a in sorted(axes))]
    return lax.broadcast_in_dim(ordered, (*batch, *(size for size, _ in view)), kept)


def _view_cuda(
    target: str, signature: Signature, x: jax.Array, *, view: View, offset: int, **_: Any
) -> jax.Array:
    strides = np.array([stride for _, stride in reversed(view)], np.int64)
    return custom_call(target, signature, x, strides=strides, offset=offset)


def _view_rank(*, view: View, **_: Any) -> int:
    return len(view)


def _strided_transpose_rule(
    cotangent: jax.Array, x: Any, *, view: View, offset: int, choice: Choice
) -> Any:
    shape, batch, axes = x.aval.shape, cotangent.ndim - len(view), _nested_axes(x.aval, view)
    if axes is None:
        positions = _positions(x.aval, view, offset if 0 not in cotangent.shape else 0)
        return [
            scatter_into(
                shape,
                cotangent,
                positions,
                axis=len(shape) - 1,
                mode="drop",
                choice=choice,
            )
        ]
    view = tuple((size, stride) if stride else (1, 0) for size, stride in view)
    cotangent = sums.unbroadcast(cotangent, (*shape[:batch], *(size for size, _ in view)))
    if axes != sorted(axes):
        axes = [a for a in range(len(view)) if a not in axes] + axes
        order = (*range(batch), *(batch + a for a in axes))
        cotangent = transpose_p(cotangent, order=order, choice=choice)
        view = tuple(view[a] for a in axes)
    return [_place_p(cotangent, view=view, offset=offset, size=shape[-1], choice=choice)]


strided_p: Operation = Operation(
    "strided_copy",
    signature=_strided_signature,
    xla_lowering=_strided_xla,
    cuda_lowering=partial(_view_cuda, "strided_copy_v1"),
    keep_last=_view_rank,
    linear_in=[0],
    transpose_rule=_strided_transpose_rule,
)


# _place_p puts y where strided_p would read it, among `size` zeros. The view's axes are nested.


def _place_signature(y: Aval, *, view: View, size: int, **_: Any) -> Signature:
    whole = Aval((*y.shape[: -len(view)], *[1] * (len(view) - 1), size), y.dtype, y.weak_type)
    return replace(_strided_signature(whole, view=view), shape=whole.shape)


def _place_xla(y: jax.Array, *, view: View, offset: int, size: int) -> jax.Array:
    whole = lax.full_like(y, 0, shape=_place_signature(jax.typeof(y), view=view, size=size).shape)
    return jax.linear_transpose(partial(_strided_xla, view=view, offset=offset), whole)(y)[0]


_place_p: Operation = Operation(
    "strided_copy_gradient",
    signature=_place_signature,
    xla_lowering=_place_xla,
    cuda_lowering=partial(_view_cuda, "strided_place_v1"),
    keep_last=_view_rank,
    linear_in=[0],
    transpose_rule=lambda cotangent, _, *, size, **params: [strided_p(cotangent, **params)],
)
