"""The elementwise primitives and their derivatives."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import broadcasting, sums, truth
from jax_gpuops._core.custom_call import custom_call, custom_call_with_results
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import Cotangents, Operation, UndefinedPrimal, is_undefined_primal
from jax_gpuops._core.signature import Aval, Result, Signature
from jax_gpuops._core.sums import accumulator_dtype, widen
from jax_gpuops._ops.elementwise import kernels, xla


def _mod_dividend_jvp_rule(tangent: jax.Array, result: jax.Array, *_: Any, **__: Any) -> jax.Array:
    if tangent.shape == result.shape:
        return tangent
    # Widened, because the transpose of the broadcast is a sum.
    wide = accumulator_dtype(result.dtype)
    return (tangent.astype(wide) * jnp.ones_like(result, wide)).astype(result.dtype)


def _mod_divisor_jvp_rule(
    tangent: jax.Array, result: jax.Array, a: jax.Array, b: jax.Array, *, fmod: bool, **_: Any
) -> jax.Array:
    wide = accumulator_dtype(result.dtype)
    a, b = jnp.broadcast_arrays(*(widen(lax.stop_gradient(x)) for x in (a, b)))
    # Recovered from a remainder, since floor(a / b) is off by one where a / b rounds to a whole.
    # Reading the result for it would keep XLA from doing this in one pass.
    remainder = lax.rem(a, b)
    quotient = jnp.round(a / b - remainder / b)
    if not fmod:
        quotient = jnp.where(xla.has_other_sign(remainder, a, b), quotient - 1, quotient)
    return (-quotient * tangent.astype(wide)).astype(result.dtype)


mod_p = Operation(
    "mod",
    signature=broadcasting.broadcast_signature,
    xla_lowering=xla.mod,
    cuda_lowering=kernels.mod,
    jvp_rules=[_mod_dividend_jvp_rule, _mod_divisor_jvp_rule],
)


logical_p = Operation(
    "logical",
    signature=broadcasting.broadcast_signature,
    xla_lowering=xla.logical,
    cuda_lowering=kernels.logical,
    is_constant=True,
)


to_bool_p = Operation(
    "to_bool",
    signature=lambda x, **_: Signature(x.shape, np.dtype(bool)),
    xla_lowering=lambda x, *, negate: ~truth.is_true_xla(x) if negate else truth.is_true_xla(x),
    cuda_lowering=kernels.to_bool,
    is_constant=True,
)


from_bool_p = Operation(
    "from_bool",
    signature=lambda x, *, dtype: Signature(x.shape, dtype),
    xla_lowering=lambda x, *, dtype: x.astype(dtype),
    cuda_lowering=kernels.from_bool,
    is_constant=True,
)


def _where_signature(condition: Aval, x: Aval, y: Aval) -> Signature:
    shape = lax.broadcast_shapes(condition.shape, x.shape, y.shape)
    return Signature(shape, x.dtype, x.weak_type and y.weak_type)


def _where_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, x: Any, y: Any, *, choice: Choice
) -> Cotangents:
    if all(is_undefined_primal(b) and b.aval.shape == cotangent.shape for b in (x, y)):
        return None, *split_p(condition, cotangent, choice=choice)
    zero = jnp.zeros((1,) * cotangent.ndim, cotangent.dtype)

    def share(branch: Any, *sides: jax.Array) -> jax.Array | None:
        if not is_undefined_primal(branch):
            return None
        shape = branch.aval.shape
        # XLA sums a broadcast branch's terms, and selects them as it reads them.
        is_summed = sums.broadcast_axes(shape, cotangent.shape)
        select = choice._replace(implementation="xla") if is_summed else choice
        return sums.unbroadcast(where_p(condition, *sides, choice=select), shape)

    return None, share(x, cotangent, zero), share(y, zero, cotangent)


where_p: Operation = Operation(
    "where",
    signature=_where_signature,
    xla_lowering=jnp.where,
    cuda_lowering=partial(custom_call, "where_v1"),
    linear_in=[1, 2],
    transpose_rule=_where_transpose_rule,
)


# split_p(condition, x) is where_p's transpose in both branches, for which it reads x once.


def _split_signature(condition: Aval, x: Aval) -> Signature:
    shape = lax.broadcast_shapes(condition.shape, x.shape)
    return Signature(shape, x.dtype, x.weak_type, others=[Result(shape, x.dtype)])


def _split_transpose_rule(
    cotangents: Sequence[jax.Array], condition: jax.Array, x: UndefinedPrimal, *, choice: Choice
) -> Cotangents:
    return None, sums.unbroadcast(where_p(condition, *cotangents, choice=choice), x.aval.shape)


split_p = Operation(
    "where_split",
    signature=_split_signature,
    xla_lowering=lambda condition, x: (jnp.where(condition, x, 0), jnp.where(condition, 0, x)),
    cuda_lowering=partial(custom_call_with_results, "where_split_v1"),
    linear_in=[1],
    transpose_rule=_split_transpose_rule,
    multiple_results=True,
)
