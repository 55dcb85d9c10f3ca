"""The primitives behind nonzero and compress, and their inverses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.shapes import indexed_rank, with_size
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops import truth
from jax_gpuops._ops.indexing_primitives import gather_p

# The kernels give a block at least this many elements.
_LEAST_TILE = 8192


def _scratch_bytes(condition: jax.Array, size: Any) -> Any:
    """A word for each tile, and alignment. A row that is one block's work needs none."""
    *batch, length = condition.shape
    if all(not arguments.is_symbolic(n) and n <= _LEAST_TILE for n in (length, size)):
        return 0
    return 8 * math.prod(batch) * (length // _LEAST_TILE + 1) + 256


def _gap(x: Aval, axis: int = -1) -> str | None:
    """Each mapped example takes at least a block of the grid."""
    rows = math.prod(with_size(x.shape, axis % x.ndim, 1))
    return (
        None
        if arguments.is_symbolic(rows) or rows < 2**30
        else f"{rows} mapped examples (under 2^30)"
    )


def _nonzero_signature(x: Aval, *, size: Any, dtype: np.dtype, **_: Any) -> Signature:
    return Signature((*x.shape[:-1], size), dtype, whole_axes=[[-1]], gap=_gap(x))


def _slots_xla(is_true: jax.Array, *, dtype: np.dtype, absent: Any = -1) -> jax.Array:
    return jnp.where(is_true, is_true.cumsum(-1, dtype=dtype) - 1, absent)


def _compact_xla(condition: jax.Array, values: jax.Array, size: Any, fill: Any) -> jax.Array:
    slots = _slots_xla(truth.is_true_xla(condition), dtype=arguments.index_dtype(), absent=size)

    @partial(jnp.vectorize, signature="(n),(n)->(size)")
    def place(slots: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.full(size, fill, values.dtype).at[slots].set(values, mode="drop")

    return place(slots, jnp.broadcast_to(values, slots.shape))


def _nonzero_xla(x: jax.Array, *, size: Any, dtype: np.dtype, fill: int) -> jax.Array:
    return _compact_xla(x, jnp.arange(x.shape[-1], dtype=dtype), size, fill)


def _nonzero_cuda(
    signature: Signature, x: jax.Array, *, size: Any, dtype: np.dtype, fill: int
) -> jax.Array:
    x = truth.testable(x)
    attributes = {
        "mask": truth.truth_mask(x.dtype),
        "fill": pattern(np.asarray(fill, dtype).tobytes()),
    }
    return custom_call(
        "nonzero_v1", signature, x, scratch_bytes=_scratch_bytes(x, size), **attributes
    )


nonzero_p = Operation(
    "nonzero",
    signature=_nonzero_signature,
    xla_lowering=_nonzero_xla,
    cuda_lowering=_nonzero_cuda,
    keep_last=1,
)


# slots_p(condition) is the inverse of nonzero_p: each true element's rank, and -1 for the others.


def _slots_cuda(signature: Signature, x: jax.Array, **_: Any) -> jax.Array:
    return custom_call("compress_slots_v1", signature, x, scratch_bytes=_scratch_bytes(x, 0))


slots_p = Operation(
    "compress_slots",
    signature=lambda x, *, dtype: Signature(x.shape, dtype, whole_axes=[[-1]], gap=_gap(x)),
    xla_lowering=_slots_xla,
    cuda_lowering=_slots_cuda,
    keep_last=1,
)


def _gather_by(
    locate: Callable[..., jax.Array],
    condition: jax.Array,
    x: jax.Array,
    axis: int,
    fill: bytes,
    choice: Choice,
) -> jax.Array:
    """Gathers at the places that `locate` finds in the condition, and reads `fill` for -1."""
    length = condition.shape[axis]
    is_short = not arguments.is_symbolic(length) and length < 2**31
    dtype = np.dtype(np.int32) if is_short else arguments.index_dtype()
    places = locate(jnp.moveaxis(condition, axis, -1), dtype=dtype, choice=choice)
    return gather_p(
        x, jnp.moveaxis(places, -1, axis), axis=axis, mode="drop", fill=fill, choice=choice
    )


# compress_p(condition, a) takes bools that are as long as `a` on `axis`. The other axes broadcast.


def _compress_signature(condition: Aval, a: Aval, *, axis: int, size: Any, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(*(with_size(x.shape, axis, size) for x in (condition, a)))
    return Signature(
        shape,
        a.dtype,
        a.weak_type,
        whole_axes=[[axis]] * 2,
        kernel_rank=indexed_rank(shape, axis, [a.shape], [with_size(condition.shape, axis, size)]),
        gap=_gap(condition, axis),
    )


def _is_one_pass(condition: jax.Array, a: jax.Array, axis: int) -> bool:
    return condition.shape[:-1] == a.shape[:-1] and axis == a.ndim - 1


def _compress_by_gather(
    implementation: Implementation,
    condition: jax.Array,
    a: jax.Array,
    axis: int,
    size: Any,
    fill: bytes,
) -> jax.Array:
    locate = partial(nonzero_p, size=size, fill=-1)
    return _gather_by(locate, condition, a, axis, fill, choose("compress", implementation))


def _compress_xla(
    condition: jax.Array, a: jax.Array, *, axis: int, size: Any, fill: bytes
) -> jax.Array:
    if _is_one_pass(condition, a, axis):
        return _compact_xla(condition, a, size, np.frombuffer(fill, a.dtype)[0])
    return _compress_by_gather("xla", condition, a, axis, size, fill)


def _compress_cuda(
    signature: Signature, condition: jax.Array, a: jax.Array, *, axis: int, size: Any, fill: bytes
) -> jax.Array:
    if not _is_one_pass(condition, a, axis):
        return _compress_by_gather("cuda", condition, a, axis, size, fill)
    scratch_bytes = _scratch_bytes(a, size)
    return custom_call(
        "compress_v1", signature, condition, a, scratch_bytes=scratch_bytes, fill=pattern(fill)
    )


def _compress_jvp_rule(
    tangent: jax.Array, _: Any, condition: jax.Array, a: Any, *, fill: bytes, **params: Any
) -> jax.Array:
    return compress_p(condition, tangent, fill=bytes(len(fill)), **params)


def _compress_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, a: Any, *, axis: int, choice: Choice, **_: Any
) -> Any:
    terms = expand_p(condition, cotangent, axis=axis, choice=choice)
    return None, sums.unbroadcast(terms, a.aval.shape)


compress_p = Operation(
    "compress",
    signature=_compress_signature,
    xla_lowering=_compress_xla,
    cuda_lowering=_compress_cuda,
    keep_last=1,
    axis_params=["axis"],
    jvp_rules=[None, _compress_jvp_rule],
    transpose_rule=_compress_transpose_rule,
)


# expand_p(condition, kept) is the transpose: it puts `kept` back at the true places, among zeros.


def _expand_signature(condition: Aval, kept: Aval, *, axis: int) -> Signature:
    return _compress_signature(condition, kept, axis=axis, size=condition.shape[axis])


def _expand_by_gather(
    implementation: Implementation, condition: jax.Array, kept: jax.Array, *, axis: int
) -> jax.Array:
    zero = bytes(kept.dtype.itemsize)
    return _gather_by(slots_p, condition, kept, axis, zero, choose("compress", implementation))


def _expand_cuda(
    signature: Signature, condition: jax.Array, kept: jax.Array, *, axis: int
) -> jax.Array:
    if not _is_one_pass(condition, kept, axis):
        return _expand_by_gather("cuda", condition, kept, axis=axis)
    scratch_bytes = _scratch_bytes(condition, 0)
    return custom_call("expand_v1", signature, condition, kept, scratch_bytes=scratch_bytes)


def _expand_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, kept: Any, *, axis: int, choice: Choice
) -> Any:
    size, zero = kept.aval.shape[axis], bytes(cotangent.dtype.itemsize)
    terms = compress_p(condition, cotangent, axis=axis, size=size, fill=zero, choice=choice)
    return None, sums.unbroadcast(terms, kept.aval.shape)


expand_p = Operation(
    "expand",
    signature=_expand_signature,
    xla_lowering=partial(_expand_by_gather, "xla"),
    cuda_lowering=_expand_cuda,
    keep_last=1,
    axis_params=["axis"],
    linear_in=[1],
    transpose_rule=_expand_transpose_rule,
)
