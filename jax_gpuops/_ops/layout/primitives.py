"""The primitives that rearrange elements. All are linear."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.batching import shift_axis
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import Cotangents, Operation, UndefinedPrimal, is_undefined_primal
from jax_gpuops._core.shapes import axes_after_merging, dense_strides
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops.indexing.primitives import scatter_into
from jax_gpuops._ops.layout import kernels, xla
from jax_gpuops._ops.layout.shapes import (
    View,
    flat_shape,
    joined_shape,
    nested_axes,
    view_positions,
)

# Under vmap, concatenate_p's parts broadcast on the other axes.


def _concatenate_signature(*parts: Aval, axis: int) -> Signature:
    shape, weak_type = joined_shape(parts, axis), all(x.weak_type for x in parts)
    return Signature(shape, parts[0].dtype, weak_type, [[axis]] * len(parts), kernel_rank=2)


def _concatenate_transpose_rule(
    cotangent: jax.Array, *parts: Any, axis: int, **_: Any
) -> Cotangents:
    # Left to XLA, which fuses a slice into whatever reads it.
    sizes = [(x.aval if is_undefined_primal(x) else x).shape[axis] for x in parts]
    return [
        sums.unbroadcast(piece, x.aval.shape) if is_undefined_primal(x) else None
        for x, piece in zip(parts, lax.split(cotangent, sizes, axis), strict=True)
    ]


concatenate_p = Operation(
    "concatenate",
    signature=_concatenate_signature,
    xla_lowering=xla.concatenate,
    cuda_lowering=kernels.concatenate,
    axis_params=["axis"],
    linear_in=range(sys.maxsize),
    transpose_rule=_concatenate_transpose_rule,
)


def _strided_signature(x: Aval, *, view: View, **_: Any) -> Signature:
    batch = x.shape[: -len(view)]
    rank = axes_after_merging([(math.prod(batch), x.shape[-1]), *view])
    shape = (*batch, *(size for size, _ in view))
    return Signature(
        shape, x.dtype, x.weak_type, whole_axes=[range(-len(view), 0)], kernel_rank=rank
    )


def _view_rank(*, view: View, **_: Any) -> int:
    return len(view)


def _strided_transpose_rule(
    cotangent: jax.Array, x: UndefinedPrimal, *, view: View, offset: int, choice: Choice
) -> Cotangents:
    shape, batch, axes = x.aval.shape, cotangent.ndim - len(view), nested_axes(x.aval, view)
    if axes is None:
        positions = view_positions(x.aval, view, offset if 0 not in cotangent.shape else 0)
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
    xla_lowering=xla.strided,
    cuda_lowering=partial(kernels.copy_view, "strided_copy_v1"),
    keep_last=_view_rank,
    linear_in=[0],
    transpose_rule=_strided_transpose_rule,
)


# _place_p puts y where strided_p would read it, among `size` zeros. The view's axes are nested.


def _place_signature(y: Aval, *, view: View, size: int, **_: Any) -> Signature:
    whole = Aval(flat_shape(y, view, size), y.dtype, y.weak_type)
    return replace(_strided_signature(whole, view=view), shape=whole.shape)


_place_p: Operation = Operation(
    "strided_copy_gradient",
    signature=_place_signature,
    xla_lowering=xla.place,
    cuda_lowering=partial(kernels.copy_view, "strided_place_v1"),
    keep_last=_view_rank,
    linear_in=[0],
    transpose_rule=lambda cotangent, _, *, size, **params: [strided_p(cotangent, **params)],
)


def _transpose_signature(x: Aval, *, order: tuple[int, ...]) -> Signature:
    strides = dense_strides(x.shape)
    rank = axes_after_merging([(x.shape[a], strides[a]) for a in order])
    moved = [a for place, a in enumerate(order) if a != place]
    return Signature(
        tuple(x.shape[a] for a in order), x.dtype, x.weak_type, whole_axes=[moved], kernel_rank=rank
    )


def _transpose_batching_rule(
    operands: Sequence[jax.Array], axes: Sequence[int], *, order: tuple[int, ...], **params: Any
) -> tuple[jax.Array, int]:
    (place,) = axes
    return transpose_p(
        *operands, order=(place, *(shift_axis(a, place) for a in order)), **params
    ), 0


def _transpose_transpose_rule(
    cotangent: jax.Array, _: UndefinedPrimal, *, order: tuple[int, ...], **params: Any
) -> Cotangents:
    return [transpose_p(cotangent, order=tuple(map(order.index, range(len(order)))), **params)]


transpose_p = Operation(
    "transpose",
    signature=_transpose_signature,
    xla_lowering=lambda x, *, order: lax.transpose(x, order),
    cuda_lowering=kernels.transpose,
    batching_rule=_transpose_batching_rule,
    linear_in=[0],
    transpose_rule=_transpose_transpose_rule,
)
