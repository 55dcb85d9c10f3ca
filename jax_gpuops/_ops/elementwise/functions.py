"""mod, where, astype and the logical functions."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jax_gpuops._core import arguments, broadcasting, promotion
from jax_gpuops._core.arguments import ArrayLike, is_integer
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.elementwise import xla
from jax_gpuops._ops.elementwise.primitives import from_bool_p, logical_p, mod_p, to_bool_p, where_p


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

    Returns:
      The remainders, in the broadcast shape and the promoted dtype.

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
    a, b = broadcasting.with_equal_ranks("mod", a=a, b=b)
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
        flips = xla.has_other_sign(remainder, a, b)
        remainder = jnp.where(flips, divisor - remainder, remainder)
    return jnp.where((a if fmod else b) < 0, -remainder, remainder).astype(dtype)


def logical_and(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether both are true, with broadcasting. A number is true unless it is zero.

    Returns:
      Bools of the broadcast shape.

    Examples:
      >>> logical_and([True, False], [[True], [False]]).tolist()
      [[True, False], [False, False]]
    """
    return _checked_connective("logical_and", "and", a, b, implementation)


def logical_or(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether either is true, with broadcasting.

    Returns:
      Bools of the broadcast shape.

    Examples:
      >>> logical_or([True, False], False).tolist()
      [True, False]
    """
    return _checked_connective("logical_or", "or", a, b, implementation)


def logical_xor(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether exactly one is true, with broadcasting.

    Returns:
      Bools of the broadcast shape.

    Examples:
      >>> logical_xor([True, False], True).tolist()
      [False, True]
    """
    return _checked_connective("logical_xor", "xor", a, b, implementation)


def logical_not(a: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether each element is false or zero.

    Returns:
      Bools shaped like `a`.

    Examples:
      >>> logical_not([0.0, 2.5]).tolist()
      [True, False]
    """
    choice = choose("logical_not", implementation)
    return _to_bool(arguments.as_condition("logical_not", "a", a), True, choice)


def where(
    condition: ArrayLike, x: ArrayLike, y: ArrayLike, *, implementation: Implementation = None
) -> jax.Array:
    """`x` where `condition` is true and `y` elsewhere, with broadcasting and bit for bit.

    Args:
      condition: bools, or numbers that are true unless zero.
      x: an array or scalar of any dtype.
      y: the same. The two are promoted as in jax.numpy.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array of the broadcast shape and the promoted dtype.

    Examples:
      >>> where([True, False], [1.0, 2.0], -1).tolist()
      [1.0, -1.0]
    """
    choice = choose("where", implementation)
    condition = arguments.as_condition("where", "condition", condition)
    x, y = promotion.as_operands("where", ("x", "y"), x, y, may_be_keys=True)
    return _where(condition, x, y, choice)


def astype(x: ArrayLike, dtype: DTypeLike, *, implementation: Implementation = None) -> jax.Array:
    """`x` in another dtype. The kernels cast to and from bool, and XLA does the other casts.

    Returns:
      An array shaped like `x`.

    Examples:
      >>> astype([True, False], "bfloat16").tolist(), astype([-0.0, 3.0], bool).tolist()
      ([1.0, 0.0], [False, True])
    """
    choice = choose("astype", implementation)
    wanted = arguments.as_dtype("astype", dtype)
    dtype = jax.dtypes.canonicalize_dtype(wanted)
    convert = arguments.as_condition if dtype == np.bool_ else arguments.as_host_or_device
    x = convert("astype", "x", x)
    if isinstance(x, np.ndarray) and x.dtype.kind in "iuO" and arguments.is_narrowed(x):
        # JAX would narrow these before the cast could see them.
        x = arguments.as_array("astype", "x", arguments.cast_on_host("astype", "x", x, wanted))
    return _astype(x, dtype, choice)


@jitted(1, 2)
def _astype(x: jax.Array, dtype: np.dtype, choice: Choice) -> jax.Array:
    if dtype == np.bool_:
        return _to_bool(x, False, choice)
    if x.dtype == np.bool_:
        return from_bool_p(x, dtype=dtype, choice=choice)
    if choice.implementation == "cuda":
        raise choice.no_kernel_for(f"{x.dtype} to {dtype}, a cast without a bool")
    return x.astype(dtype)


@jitted(1, 2)
def _to_bool(x: jax.Array, negate: bool, choice: Choice) -> jax.Array:
    return to_bool_p(x, negate=negate, choice=choice)


def as_bool(x: jax.Array, choice: Choice) -> jax.Array:
    return x if x.dtype == np.bool_ else _to_bool(x, False, choice)


def _checked_connective(
    function: str, connective: str, a: ArrayLike, b: ArrayLike, implementation: Implementation
) -> jax.Array:
    choice = choose(function, implementation)
    a, b = arguments.as_condition(function, "a", a), arguments.as_condition(function, "b", b)
    return _connective(connective, a, b, choice)


@jitted(0, 3)
def _connective(connective: str, a: jax.Array, b: jax.Array, choice: Choice) -> jax.Array:
    operands = (
        as_bool(x, choice) for x in broadcasting.with_equal_ranks(choice.function, a=a, b=b)
    )
    return logical_p(*operands, connective=connective, choice=choice)


@jitted(3)
@moves_keys
def _where(condition: jax.Array, x: jax.Array, y: jax.Array, choice: Choice) -> jax.Array:
    condition, x, y = broadcasting.with_equal_ranks("where", condition=condition, x=x, y=y)
    branches = promotion.promote_all("where", x=x, y=y)
    return where_p(as_bool(condition, choice), *branches, choice=choice)
