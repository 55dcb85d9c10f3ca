"""mod, in NumPy's two senses."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike, is_integer
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.signature import Signature
from jax_gpuops._core.staging import jitted
from jax_gpuops._core.sums import accumulator_dtype, widen, without_float8
from jax_gpuops._ops import elementwise, promotion


def mod(
    a: ArrayLike, b: ArrayLike, *, fmod: bool = False, implementation: Implementation = None
) -> jax.Array:
    """`a - floor(a / b) * b`, exactly: `np.mod`, ONNX Mod.

    An integer by 0 gives 0. Floats are differentiable in both arguments.

    Args:
      a: the dividend, of an integer or floating-point dtype.
      b: the divisor, which broadcasts with `a`. A pair whose common dtype cannot hold both
        integers, such as uint8 and 300, is refused.
      fmod: truncate the quotient, as `np.fmod` does, so that the result has the sign of `a`
        instead of that of `b`.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> mod([7, -7], 3).tolist(), mod([7, -7], 3, fmod=True).tolist()
      ([1, 2], [1, -1])
    """
    choice = choose("mod", implementation)
    fmod = arguments.as_flag("mod", "fmod", fmod)
    a, b = promotion.as_operands("mod", ("a", "b"), a, b)
    return _mod(a, b, fmod, choice)


@jitted(2, 3)
def _mod(a: jax.Array, b: jax.Array, fmod: bool, choice: Choice) -> jax.Array:
    a, b = elementwise.with_equal_ranks("mod", a=a, b=b)
    dtype, weak_type = promotion.common_type("mod", a=a, b=b)
    if dtype == np.bool_:
        dtype = np.dtype(np.int32)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"mod: a and b must be real; got {a.dtype} and {b.dtype}")

    def in_common_dtype(a: jax.Array, b: jax.Array) -> jax.Array:
        promoted = [promotion.promote(x, dtype, weak_type) for x in (a, b)]
        return mod_p(*promoted, fmod=fmod, choice=choice)

    both_integers = is_integer(a.dtype) and is_integer(b.dtype)
    narrowed = [x for x in (a, b) if both_integers and not np.can_cast(x.dtype, dtype)]
    if not narrowed:
        return in_common_dtype(a, b)
    # A Python int that became a tracer: only at run time does it show whether it fits.
    (weak,) = narrowed
    cast = weak.astype(dtype)
    fits = jnp.all((cast.astype(weak.dtype) == weak) & ((cast < 0) == (weak < 0)))
    return lax.cond(fits, in_common_dtype, partial(_mod_mixed_integers, dtype, fmod), a, b)


def _mod_mixed_integers(dtype: np.dtype, fmod: bool, a: jax.Array, b: jax.Array) -> jax.Array:
    """For integers that may have no common dtype: their magnitudes have one."""
    unsigned = np.dtype(f"u{max(a.dtype.itemsize, b.dtype.itemsize)}")
    dividend, divisor = (jnp.where(x < 0, -x.astype(unsigned), x.astype(unsigned)) for x in (a, b))
    remainder = dividend % jnp.maximum(divisor, 1)
    if not fmod:
        flips = _has_other_sign(remainder, a, b)
        remainder = jnp.where(flips, divisor - remainder, remainder)
    return jnp.where((a if fmod else b) < 0, -remainder, remainder).astype(dtype)


def _has_other_sign(remainder: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """Whether a truncated remainder, whose sign is that of `a`, differs in sign from `b`."""
    return ((a < 0) != (b < 0)) & (remainder != 0)


def _mod_xla(a: jax.Array, b: jax.Array, *, fmod: bool) -> jax.Array:
    dtype = a.dtype
    if is_integer(dtype):
        is_trivial = (b == 0) | (b == -1) if jnp.issubdtype(dtype, jnp.signedinteger) else b == 0
        b = jnp.where(is_trivial, 1, b)
    a, b = jnp.broadcast_arrays(widen(a), widen(b))
    remainder = lax.rem(a, b)
    if not fmod:
        remainder = jnp.where(_has_other_sign(remainder, a, b), remainder + b, remainder)
    if not is_integer(dtype):
        remainder = jnp.copysign(remainder, a if fmod else b)
    return remainder.astype(dtype)


def _mod_cuda(signature: Signature, a: jax.Array, b: jax.Array, *, fmod: bool) -> jax.Array:
    return without_float8(partial(custom_call, "mod_v1", fmod=fmod), signature, a, b)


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
        quotient = jnp.where(_has_other_sign(remainder, a, b), quotient - 1, quotient)
    return (-quotient * tangent.astype(wide)).astype(result.dtype)


mod_p = Operation(
    "mod",
    signature=elementwise.broadcast_signature,
    xla_lowering=_mod_xla,
    cuda_lowering=_mod_cuda,
    jvp_rules=[_mod_dividend_jvp_rule, _mod_divisor_jvp_rule],
)
