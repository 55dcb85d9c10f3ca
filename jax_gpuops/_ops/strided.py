"""Copies of strided views: strided_copy and transpose."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.operation import Implementation, Operation, align_mapped_axes, shift_axis
from jax_gpuops._core.signature import Aval, Shape, Signature
from jax_gpuops._ops import xla_indexing
from jax_gpuops._ops.indexing_primitives import scatter_p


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

    Example:
      >>> strided_copy([0, 1, 2, 3, 4], (2, 3), (2, -1), offset=2).tolist()
      [[2, 1, 0], [4, 3, 2]]
    """
    arguments.check_implementation("strided_copy", implementation)
    x = arguments.as_array("strided_copy", "x", x)
    shape, strides = (
        arguments.as_ints("strided_copy", *pair)
        for pair in (("shape", shape), ("strides", strides))
    )
    return _strided_copy(
        x, shape, strides, arguments.as_int("strided_copy", "offset", offset), implementation
    )


def transpose(
    x: ArrayLike, axes: Sequence[int] | None = None, *, implementation: Implementation = None
) -> jax.Array:
    """`x` with axis `axes[i]` in place `i`; by default, with its axes reversed.

    Example:
      >>> transpose([[1, 2, 3], [4, 5, 6]]).tolist()
      [[1, 4], [2, 5], [3, 6]]
    """
    arguments.check_implementation("transpose", implementation)
    x = arguments.as_array("transpose", "x", x)
    rank = arguments.rank_of(x)
    order = (
        tuple(range(rank - 1, -1, -1))
        if axes is None
        else arguments.as_axes("transpose", "axes", axes, rank)
    )
    if len(order) != rank:
        raise ValueError(f"transpose: axes must name each of the {rank} axes once; got {axes!r}")
    return _transpose(x, order, implementation)


@partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _strided_copy(
    x: jax.Array, shape: Shape, strides: Shape, offset: int, implementation: Any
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
    flat = arguments.with_rank(x.ravel(), len(view))
    return strided_p(flat, view=view, offset=offset, implementation=implementation).reshape(shape)


@partial(jax.jit, static_argnums=(1, 2))
def _transpose(x: jax.Array, order: tuple[int, ...], implementation: Any) -> jax.Array:
    return transpose_p(x, order=order, implementation=implementation)


def _axes_after_merging(view: Sequence[tuple[Any, Any]]) -> int:
    kept = [(size, stride) for size, stride in view if size != 1]
    return len(kept) - sum(
        outer == size * stride for (_, outer), (size, stride) in itertools.pairwise(kept)
    )


def _dense_strides(shape: Shape) -> list[Any]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


# strided_p reads x of shape (batch..., 1, ..., 1, n). Its `view` is a (size, stride) for each axis
# after the batch.
View = tuple[tuple[int, int], ...]


def _strided_signature(x: Aval, *, view: View, **_: Any) -> Signature:
    batch = x.shape[: -len(view)]
    rank = _axes_after_merging([(math.prod(batch), x.shape[-1]), *view])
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


def _strided_xla(x: jax.Array, *, view: View, offset: int) -> jax.Array:
    return xla_indexing.take(x, _positions(x, view, offset), x.ndim - 1, fill=None)


def _strided_cuda(signature: Signature, x: jax.Array, *, view: View, offset: int) -> jax.Array:
    strides = np.array([stride for _, stride in reversed(view)], np.int64)
    return custom_call("strided_copy_v1", signature, x, strides=strides, offset=offset)


def _strided_batching_rule(operands: Any, axes: Any, *, view: View, **params: Any) -> Any:
    aligned, place = align_mapped_axes(operands, axes, keep_last=len(view))
    return strided_p(*aligned, view=view, **params), place


def _strided_transpose_rule(
    cotangent: jax.Array, x: Any, *, view: View, offset: int, implementation: Any
) -> Any:
    last = cotangent.ndim - 1
    summed = tuple(a for a in sums.broadcast_axes(x.aval.shape, cotangent.shape) if a != last)
    layout = {"axis": last, "size": x.aval.shape[-1], "summed": summed, "is_sorted": False}
    positions = _positions(x.aval, view, offset if 0 not in cotangent.shape else 0)
    return [scatter_p(cotangent, positions, **layout, mode="drop", implementation=implementation)]


strided_p = Operation(
    "strided_copy",
    signature=_strided_signature,
    xla_lowering=_strided_xla,
    cuda_lowering=_strided_cuda,
    batching_rule=_strided_batching_rule,
    linear_in=[0],
    transpose_rule=_strided_transpose_rule,
)


def _transpose_signature(x: Aval, *, order: tuple[int, ...]) -> Signature:
    strides = _dense_strides(x.shape)
    rank = _axes_after_merging([(x.shape[a], strides[a]) for a in order])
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
