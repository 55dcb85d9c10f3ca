"""The primitives behind nonzero and compress, and their inverses."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Cotangents, Operation, UndefinedPrimal
from jax_gpuops._core.shapes import indexed_rank, with_size
from jax_gpuops._core.signature import Aval, Signature, Size
from jax_gpuops._ops.compact import kernels, xla
from jax_gpuops._ops.indexing.primitives import gather_p


def _nonzero_signature(x: Aval, *, size: Size, dtype: np.dtype, **_: Any) -> Signature:
    return Signature((*x.shape[:-1], size), dtype, whole_axes=[[-1]])


nonzero_p = Operation(
    "nonzero",
    signature=_nonzero_signature,
    xla_lowering=xla.nonzero,
    cuda_lowering=kernels.nonzero,
    past_limits=kernels.too_many_rows,
    keep_last=1,
    is_constant=True,
)


# slots_p(condition) is the inverse of nonzero_p: each true element's rank, and -1 for the others.


slots_p = Operation(
    "compress_slots",
    signature=lambda x, *, dtype: Signature(x.shape, dtype, whole_axes=[[-1]]),
    xla_lowering=xla.slots,
    cuda_lowering=kernels.slots,
    past_limits=kernels.too_many_rows,
    keep_last=1,
    is_constant=True,
)


def _gather_by(
    locate: Callable[..., jax.Array],
    condition: jax.Array,
    x: jax.Array,
    axis: int,
    fill: Scalar,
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


def _compress_signature(condition: Aval, a: Aval, *, axis: int, size: Size, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(*(with_size(x.shape, axis, size) for x in (condition, a)))
    return Signature(
        shape,
        a.dtype,
        a.weak_type,
        whole_axes=[[axis]] * 2,
        kernel_rank=indexed_rank(shape, axis, [a.shape], [with_size(condition.shape, axis, size)]),
    )


def _is_one_pass(condition: jax.Array, a: jax.Array, axis: int) -> bool:
    """Whether each element has a condition of its own. Otherwise whole slices are gathered."""
    return condition.shape[:-1] == a.shape[:-1] and axis == a.ndim - 1


def _lower_compress(
    implementation: Implementation,
    one_pass: Callable[..., jax.Array],
    condition: jax.Array,
    a: jax.Array,
    *,
    axis: int,
    size: Size,
    fill: Scalar,
) -> jax.Array:
    if _is_one_pass(condition, a, axis):
        return one_pass(condition, a, size, fill)
    locate = partial(nonzero_p, size=size, fill=-1)
    return _gather_by(locate, condition, a, axis, fill, choose("compress", implementation))


def _compress_jvp_rule(
    tangent: jax.Array,
    _: jax.Array,
    condition: jax.Array,
    a: jax.Array,
    *,
    fill: Scalar,
    **params: Any,
) -> jax.Array:
    return compress_p(condition, tangent, fill=Scalar.zero(fill.dtype), **params)


def _compress_transpose_rule(
    cotangent: jax.Array,
    condition: jax.Array,
    a: UndefinedPrimal,
    *,
    axis: int,
    choice: Choice,
    **_: Any,
) -> Cotangents:
    terms = expand_p(condition, cotangent, axis=axis, choice=choice)
    return None, sums.unbroadcast(terms, a.aval.shape)


compress_p = Operation(
    "compress",
    signature=_compress_signature,
    xla_lowering=partial(_lower_compress, "xla", xla.compress),
    cuda_lowering=lambda signature, *operands, **params: _lower_compress(
        "cuda", partial(kernels.compress, signature), *operands, **params
    ),
    past_limits=kernels.too_many_rows,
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
    zero = Scalar.zero(kept.dtype)
    return _gather_by(slots_p, condition, kept, axis, zero, choose("compress", implementation))


def _lower_expand_to_kernels(
    signature: Signature, condition: jax.Array, kept: jax.Array, *, axis: int
) -> jax.Array:
    if _is_one_pass(condition, kept, axis):
        return kernels.expand(signature, condition, kept)
    return _expand_by_gather("cuda", condition, kept, axis=axis)


def _expand_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, kept: UndefinedPrimal, *, axis: int, choice: Choice
) -> Cotangents:
    size, zero = kept.aval.shape[axis], Scalar.zero(cotangent.dtype)
    terms = compress_p(condition, cotangent, axis=axis, size=size, fill=zero, choice=choice)
    return None, sums.unbroadcast(terms, kept.aval.shape)


expand_p = Operation(
    "expand",
    signature=_expand_signature,
    xla_lowering=partial(_expand_by_gather, "xla"),
    cuda_lowering=_lower_expand_to_kernels,
    past_limits=kernels.too_many_rows,
    keep_last=1,
    axis_params=["axis"],
    linear_in=[1],
    transpose_rule=_expand_transpose_rule,
)
