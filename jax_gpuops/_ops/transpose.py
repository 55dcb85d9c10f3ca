"""transpose, as a copy of a strided view."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.batching import shift_axis
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.shapes import axes_after_merging, dense_strides
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._core.staging import jitted


def transpose(
    x: ArrayLike, axes: Sequence[int] | None = None, *, implementation: Implementation = None
) -> jax.Array:
    """`x` with axis `axes[i]` in place `i`; by default, with its axes reversed.

    Examples:
      >>> transpose([[1, 2, 3], [4, 5, 6]]).tolist()
      [[1, 4], [2, 5], [3, 6]]
    """
    choice = choose("transpose", implementation)
    x = arguments.as_data("transpose", "x", x)
    rank = arguments.rank_of(x)
    order = (
        tuple(range(rank - 1, -1, -1))
        if axes is None
        else arguments.as_axes("transpose", "axes", axes, rank)
    )
    if len(order) != rank:
        raise ValueError(f"transpose: axes must name each of the {rank} axes once; got {axes!r}")
    return _transpose(x, order, choice)


@jitted(1, 2)
@moves_keys
def _transpose(x: jax.Array, order: tuple[int, ...], choice: Choice) -> jax.Array:
    return transpose_p(x, order=order, choice=choice)


def _transpose_signature(x: Aval, *, order: tuple[int, ...]) -> Signature:
    strides = dense_strides(x.shape)
    rank = axes_after_merging([(x.shape[a], strides[a]) for a in order])
    moved = [a for place, a in enumerate(order) if a != place]
    return Signature(
        tuple(x.shape[a] for a in order), x.dtype, x.weak_type, whole_axes=[moved], kernel_rank=rank
    )


def _transpose_cuda(signature: Signature, x: jax.Array, *, order: tuple[int, ...]) -> jax.Array:
    if x.ndim == 0:
        return x
    sources = np.array([x.ndim - 1 - a for a in reversed(order)], np.int64)
    return custom_call("transpose_v1", signature, x, sources=sources)


def _transpose_batching_rule(
    operands: Any, axes: Any, *, order: tuple[int, ...], **params: Any
) -> Any:
    (place,) = axes
    return transpose_p(
        *operands, order=(place, *(shift_axis(a, place) for a in order)), **params
    ), 0


def _transpose_transpose_rule(
    cotangent: jax.Array, _: Any, *, order: tuple[int, ...], **params: Any
) -> Any:
    return [transpose_p(cotangent, order=tuple(map(order.index, range(len(order)))), **params)]


transpose_p = Operation(
    "transpose",
    signature=_transpose_signature,
    xla_lowering=lambda x, *, order: lax.transpose(x, order),
    cuda_lowering=_transpose_cuda,
    batching_rule=_transpose_batching_rule,
    linear_in=[0],
    transpose_rule=_transpose_transpose_rule,
)
