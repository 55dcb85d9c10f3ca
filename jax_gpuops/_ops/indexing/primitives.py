"""The gather and scatter primitives. gather_p and scatter_add_p are each other's transpose.

All work along one axis, as np.take_along_axis does, and broadcast on the others. Indices of size
1 on an axis select whole rows; data of size 1 on one is shared, and its gradient is summed there.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.batching import align_mapped_axes, shift_axes, shift_axis
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import (
    Cotangents,
    MappedAxes,
    Operation,
    UndefinedPrimal,
    is_undefined_primal,
)
from jax_gpuops._core.reductions import Reduction, empty_value
from jax_gpuops._core.shapes import indexed_rank, with_size
from jax_gpuops._core.signature import Aval, Shape, Signature, Size
from jax_gpuops._ops.indexing import kernels, xla
from jax_gpuops._ops.indexing.shapes import scattered_shape, terms_shape


def _gather_signature(data: Aval, indices: Aval, *, axis: int, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(with_size(data.shape, axis, 1), indices.shape)
    rank = indexed_rank(shape, axis, [data.shape], [indices.shape])
    return Signature(shape, data.dtype, data.weak_type, whole_axes=[[axis]], kernel_rank=rank)


def _gather_jvp_rule(
    tangent: jax.Array,
    _: jax.Array,
    data: jax.Array,
    indices: jax.Array,
    *,
    fill: Scalar,
    **params: Any,
) -> jax.Array:
    return gather_p(tangent, indices, fill=Scalar.zero(fill.dtype), **params)


def _gather_transpose_rule(
    cotangent: jax.Array,
    data: UndefinedPrimal,
    indices: jax.Array,
    *,
    axis: int,
    fill: Scalar,
    **params: Any,
) -> Cotangents:
    return scatter_into(data.aval.shape, cotangent, indices, axis=axis, **params), None


gather_p = Operation(
    "gather",
    signature=_gather_signature,
    xla_lowering=xla.gather,
    cuda_lowering=kernels.gather,
    axis_params=["axis"],
    jvp_rules=[_gather_jvp_rule, None],
    transpose_rule=_gather_transpose_rule,
)


# A scatter's operands are `(updates, indices)`, and perhaps the array that the updates are combined
# with. Its result has this `size` along `axis`, and size 1 along the other `reduced_axes`. Without
# the third operand, an element that gets no update is the reduction's `empty_value`.


def can_add(updates: np.dtype, *, to: np.dtype) -> bool:
    """Whether scatter_add_p takes updates and an operand of these dtypes."""
    return updates == to or (updates == np.float32 and to in (jnp.float16, jnp.bfloat16))


def _scatter_signature(
    *avals: Aval,
    axis: int,
    size: Size,
    reduced_axes: tuple[int, ...],
    reduction: Reduction = "sum",
    **_: Any,
) -> Signature:
    updates, indices, *operand = avals
    shape, dtype = scattered_shape(avals, axis, size, reduced_axes), [updates, *operand][-1].dtype
    # The kernels take some elements in parts, which count as one more axis.
    has_parts = dtype.itemsize > 4 if reduction == "last" else dtype.kind == "c"
    terms, out, parts = (
        (*x, 1 + has_parts) for x in (terms_shape(avals, axis), shape, updates.shape)
    )
    can_compare = dtype.kind in "biu" or dtype in (jnp.float16, jnp.bfloat16, "f4", "f8")
    return Signature(
        shape,
        dtype,
        all(x.weak_type for x in (updates, *operand)),
        whole_axes=[[axis]] * len(avals),
        kernel_rank=indexed_rank(terms, axis, [out], [parts, (*indices.shape, 1)]),
        reduced_axes=(*reduced_axes, axis),
        reduction=reduction,
        initial=2 if operand else None,
        unsupported=None
        if can_compare or reduction in ("sum", "last")
        else f"the {reduction} of {dtype}",
    )


def _scatter_batching_rule(
    operands: Sequence[jax.Array],
    axes: MappedAxes,
    *,
    axis: int,
    reduced_axes: tuple[int, ...],
    **params: Any,
) -> tuple[jax.Array, int]:
    aligned, place = align_mapped_axes(operands, axes)
    if len(operands) > 2 and axes[2] is None:
        mapped = next(x for x, a in zip(aligned, axes, strict=True) if a is not None)
        # Each example updates its own copy.
        shape = with_size(aligned[2].shape, place, mapped.shape[place])
        aligned[2] = jnp.broadcast_to(aligned[2], shape)
    params |= {"axis": shift_axis(axis, place), "reduced_axes": shift_axes(reduced_axes, place)}
    return _scatter(*aligned, **params), place


def _gather_back(
    result: jax.Array, indices: jax.Array, *, axis: int, mode: str, choice: Choice, **_: Any
) -> jax.Array:
    """For each term of a scatter, its element of an array like the result; 0 if it is dropped."""
    return gather_p(
        result, indices, axis=axis, mode=mode, fill=Scalar.zero(result.dtype), choice=choice
    )


def _scatter_transpose_rule(
    cotangent: jax.Array, updates: Any, indices: jax.Array, *operand: Any, **params: Any
) -> Cotangents:
    to_updates = None
    if is_undefined_primal(updates):
        terms = _gather_back(cotangent, indices, **params)
        to_updates = sums.unbroadcast(terms.astype(updates.aval.dtype), updates.aval.shape)
    return to_updates, None, *(cotangent if is_undefined_primal(x) else None for x in operand)


scatter_add_p = Operation(
    "scatter_add",
    signature=_scatter_signature,
    xla_lowering=xla.scatter,
    cuda_lowering=kernels.scatter,
    batching_rule=_scatter_batching_rule,
    linear_in=[0, 2],
    transpose_rule=_scatter_transpose_rule,
)


def _extremum_tangent(
    result: jax.Array,
    operands: Sequence[jax.Array],
    tangents: Sequence[Any],
    reduction: Reduction,
    **params: Any,
) -> jax.Array:
    """As in JAX, the terms that tie for an element share it equally, as does its initial value."""
    updates, indices, *operand = operands
    is_tie = updates == _gather_back(result, indices, **params)
    is_kept = result == (operand[0] if operand else empty_value(reduction, result.dtype))
    ties = scatter_add_p(is_tie.astype(np.int32), indices, is_kept.astype(np.int32), **params)
    wide = sums.accumulator_dtype(result.dtype)
    parts = [jnp.where(is_kept, x.astype(wide), 0) for x in tangents[2:] if x is not None]
    if tangents[0] is not None:
        parts = [
            scatter_add_p(jnp.where(is_tie, tangents[0].astype(wide), 0), indices, *parts, **params)
        ]
    return (parts[0] / jnp.maximum(ties, 1).astype(wide)).astype(result.dtype)


def _reduce_jvp_rule(operands: Sequence[jax.Array], tangents: Sequence[Any], **params: Any) -> Any:
    result = scatter_reduce_p(*operands, **params)
    if params["reduction"] != "last":
        return result, _extremum_tangent(result, operands, tangents, **params)
    linear = [
        jnp.zeros_like(x) if t is None else t for x, t in zip(operands, tangents, strict=True)
    ]
    return result, scatter_reduce_p(linear[0], operands[1], *linear[2:], **params)


def _is_last_write(terms: Shape, indices: jax.Array, **params: Any) -> jax.Array:
    """Whether each term is the one that its element keeps."""
    meeting = (*params["reduced_axes"], params["axis"])
    shape = [size if a in meeting else 1 for a, size in enumerate(terms)]
    numbers = lax.iota(arguments.index_dtype(), math.prod(shape)).reshape(shape)
    params["reduction"] = "max"
    last = scatter_reduce_p(numbers, indices, **params)
    return numbers == _gather_back(last, indices, **params)


def _write_transpose_rule(
    cotangent: jax.Array, updates: Any, indices: jax.Array, *operand: Any, **params: Any
) -> Cotangents:
    to_updates = None
    if is_undefined_primal(updates):
        terms = _gather_back(cotangent, indices, **params)
        if not params.get("unique_indices"):
            shape = lax.broadcast_shapes(terms.shape, updates.aval.shape)
            terms = jnp.where(_is_last_write(shape, indices, **params), terms, 0)
        to_updates = sums.unbroadcast(terms, updates.aval.shape)
    zero = jnp.zeros((1,) * indices.ndim, cotangent.dtype)
    to_operand = (
        scatter_reduce_p(zero, indices, cotangent, **params) if is_undefined_primal(x) else None
        for x in operand
    )
    return to_updates, None, *to_operand


# The other reductions, which its `reduction` names. Of these only the last write is linear.
scatter_reduce_p: Operation = Operation(
    "scatter_reduce",
    signature=_scatter_signature,
    xla_lowering=xla.scatter,
    cuda_lowering=kernels.scatter,
    batching_rule=_scatter_batching_rule,
    jvp_rule=_reduce_jvp_rule,
    symbolic_zeros=True,
    transpose_rule=_write_transpose_rule,
)


def _scatter(*operands: jax.Array, reduction: Reduction = "sum", **params: Any) -> jax.Array:
    if reduction == "sum":
        return scatter_add_p(*operands, **params)
    return scatter_reduce_p(*operands, reduction=reduction, **params)


def scatter_into(
    shape: Shape,
    updates: jax.Array,
    indices: jax.Array,
    *operand: jax.Array,
    axis: int,
    indices_are_sorted: bool = False,
    **params: Any,
) -> jax.Array:
    """A scatter with a result of this shape, which reduces the terms wherever it has size 1."""
    terms = terms_shape((updates, indices, *operand), axis)
    return _scatter(
        updates,
        indices,
        *operand,
        axis=axis,
        size=shape[axis],
        reduced_axes=tuple(a for a in sums.broadcast_axes(shape, terms) if a != axis),
        indices_are_sorted=indices_are_sorted,
        **params,
    )
