"""The gather and scatter-add primitives, each the other's transpose.

Both work along one axis, as np.take_along_axis does, and broadcast on the others. Indices of size
1 on an axis select whole rows; data of size 1 on one is shared, and its gradient is summed there.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.batching import align_mapped_axes, shift_axis
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import Operation, is_undefined_primal
from jax_gpuops._core.shapes import indexed_rank, with_size
from jax_gpuops._core.signature import Aval, Shape, Signature
from jax_gpuops._ops import modes, scatter_plan, xla_indexing


def _gather_signature(data: Aval, indices: Aval, *, axis: int, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(with_size(data.shape, axis, 1), indices.shape)
    rank = indexed_rank(shape, axis, [data.shape], [indices.shape])
    return Signature(shape, data.dtype, data.weak_type, whole_axes=[[axis]], kernel_rank=rank)


def _gather_xla(data: jax.Array, indices: jax.Array, *, axis: int, mode: str, fill: bytes) -> Any:
    positions = modes.resolve(indices, data.shape[axis], mode)
    fill_value = None if mode in ("clip", "wrap") else np.frombuffer(fill, data.dtype)[0]
    return xla_indexing.take(data, positions, axis, fill_value)


def _gather_cuda(
    signature: Signature,
    data: jax.Array,
    indices: jax.Array,
    *,
    axis: int,
    mode: str,
    fill: bytes,
) -> jax.Array:
    return custom_call(
        "gather_v1",
        signature,
        data,
        indices,
        axis=data.ndim - 1 - axis,
        mode=modes.KERNEL_MODES.index(mode),
        fill=pattern(fill),
    )


def _gather_jvp_rule(
    tangent: jax.Array, _: Any, data: Any, indices: jax.Array, *, fill: bytes, **params: Any
) -> jax.Array:
    return gather_p(tangent, indices, fill=bytes(len(fill)), **params)


def _gather_transpose_rule(
    cotangent: jax.Array, data: Any, indices: jax.Array, *, axis: int, fill: bytes, **params: Any
) -> Any:
    return scatter_into(data.aval.shape, cotangent, indices, axis=axis, **params), None


gather_p = Operation(
    "gather",
    signature=_gather_signature,
    xla_lowering=_gather_xla,
    cuda_lowering=_gather_cuda,
    axis_params=["axis"],
    jvp_rules=[_gather_jvp_rule, None],
    transpose_rule=_gather_transpose_rule,
)


# scatter_p(updates, indices[, operand]) gives `axis` this `size`, and the `summed` axes size 1.
# Without an operand it adds to zeros, which are then never read.


def can_add(updates: np.dtype, *, to: np.dtype) -> bool:
    """Whether scatter_p takes updates and an operand of these dtypes."""
    return updates == to or (updates == np.float32 and to in (jnp.float16, jnp.bfloat16))


def _terms_shape(operands: Any, axis: int) -> Shape:
    updates, indices, *operand = operands
    others = [with_size(x.shape, axis, 1) for x in operand]
    return lax.broadcast_shapes(updates.shape, indices.shape, *others)


def _scatter_shape(operands: Any, axis: int, size: Any, summed: tuple[int, ...]) -> Shape:
    return with_size(sums.reduced_shape(_terms_shape(operands, axis), summed), axis, size)


def _scatter_signature(
    *avals: Aval, axis: int, size: Any, summed: tuple[int, ...], **_: Any
) -> Signature:
    shape = _scatter_shape(avals, axis, size, summed)
    weak_type = all(aval.weak_type for aval in avals[::2])
    # The kernels add the two parts of a complex number as one more axis.
    parts = 2 if avals[0].dtype.kind == "c" else 1
    terms, out, updates = ((*x, parts) for x in (_terms_shape(avals, axis), shape, avals[0].shape))
    return Signature(
        shape,
        avals[::2][-1].dtype,
        weak_type,
        whole_axes=[[axis]] * len(avals),
        kernel_rank=indexed_rank(terms, axis, [out], [updates, (*avals[1].shape, 1)]),
        summed_axes=(*summed, axis),
        start=2 if len(avals) > 2 else None,
    )


def _scatter_xla(
    *operands: jax.Array, axis: int, size: Any, summed: tuple[int, ...], mode: str, is_sorted: bool
) -> jax.Array:
    updates, indices, *operand = operands
    start = (
        operand[0]
        if operand
        else jnp.zeros(_scatter_shape(operands, axis, size, summed), updates.dtype)
    )
    terms = jnp.broadcast_to(updates, _terms_shape(operands, axis))
    return xla_indexing.add_at(start, modes.resolve(indices, size, mode), terms, axis)


def _scatter_cuda(
    signature: Signature,
    *operands: jax.Array,
    axis: int,
    summed: tuple[int, ...],
    mode: str,
    is_sorted: bool,
    **_: Any,
) -> jax.Array:
    def run(signature: Signature, *operands: jax.Array) -> jax.Array:
        terms = _terms_shape(operands, axis)
        plan = scatter_plan.plan_scatter(
            signature.shape,
            terms,
            operands[1].shape,
            axis,
            operands[0].dtype,
            is_sorted and not summed,
        )
        return custom_call(
            "scatter_add_v2",
            signature,
            *operands,
            scratch_bytes=plan.scratch_bytes,
            overwrites=2 if len(operands) > 2 else None,
            axis=len(terms) - 1 - axis,
            mode=modes.KERNEL_MODES.index(mode),
            method=int(plan.method),
        )

    return sums.without_float8(run, signature, *operands)


def _scatter_batching_rule(
    operands: Any, axes: Any, *, axis: int, summed: tuple[int, ...], **params: Any
) -> Any:
    aligned, place = align_mapped_axes(operands, axes)
    if len(operands) > 2 and axes[2] is None:
        mapped = next(x for x, a in zip(aligned, axes, strict=True) if a is not None)
        # Each example adds to its own copy.
        shape = with_size(aligned[2].shape, place, mapped.shape[place])
        aligned[2] = jnp.broadcast_to(aligned[2], shape)
    summed = tuple(shift_axis(a, place) for a in summed)
    return scatter_p(*aligned, axis=shift_axis(axis, place), summed=summed, **params), place


def _scatter_transpose_rule(
    cotangent: jax.Array,
    updates: Any,
    indices: jax.Array,
    *operand: Any,
    axis: int,
    mode: str,
    choice: Choice,
    **_: Any,
) -> Any:
    to_updates = None
    if is_undefined_primal(updates):
        zero = bytes(cotangent.dtype.itemsize)
        terms = gather_p(cotangent, indices, axis=axis, mode=mode, fill=zero, choice=choice)
        to_updates = sums.unbroadcast(terms.astype(updates.aval.dtype), updates.aval.shape)
    return to_updates, None, *(cotangent if is_undefined_primal(x) else None for x in operand)


scatter_p = Operation(
    "scatter_add",
    signature=_scatter_signature,
    xla_lowering=_scatter_xla,
    cuda_lowering=_scatter_cuda,
    batching_rule=_scatter_batching_rule,
    linear_in=[0, 2],
    transpose_rule=_scatter_transpose_rule,
)


def scatter_into(
    shape: Shape,
    updates: jax.Array,
    indices: jax.Array,
    *operand: jax.Array,
    axis: int,
    is_sorted: bool = False,
    **params: Any,
) -> jax.Array:
    """scatter_p with a result of this shape, which sums the terms wherever it has size 1."""
    terms = _terms_shape((updates, indices, *operand), axis)
    summed = tuple(a for a in sums.broadcast_axes(shape, terms) if a != axis)
    layout = {"axis": axis, "size": shape[axis], "summed": summed, "is_sorted": is_sorted}
    return scatter_p(updates, indices, *operand, **layout, **params)
