"""Elementwise operations with a bool on one side."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call, custom_call_with_results, pattern
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation, is_undefined_primal
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.signature import Aval, Result, Signature
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops import elementwise, promotion, truth

# In the order of the kernels' enum.
_CONNECTIVES = {
    "logical_and": jnp.logical_and,
    "logical_or": jnp.logical_or,
    "logical_xor": jnp.logical_xor,
}


def logical_and(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether both are true, with broadcasting. A number is true unless it is zero.

    Examples:
      >>> logical_and([True, False], [[True], [False]]).tolist()
      [[True, False], [False, False]]
    """
    return _checked_connective("logical_and", a, b, implementation)


def logical_or(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether either is true, with broadcasting.

    Examples:
      >>> logical_or([True, False], False).tolist()
      [True, False]
    """
    return _checked_connective("logical_or", a, b, implementation)


def logical_xor(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether exactly one is true, with broadcasting.

    Examples:
      >>> logical_xor([True, False], True).tolist()
      [False, True]
    """
    return _checked_connective("logical_xor", a, b, implementation)


def logical_not(a: ArrayLike, *, implementation: Implementation = None) -> jax.Array:
    """Whether each element is false or zero.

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

    Examples:
      >>> where([True, False], [1.0, 2.0], -1).tolist()
      [1.0, -1.0]
    """
    choice = choose("where", implementation)
    condition = arguments.as_condition("where", "condition", condition)
    x, y = promotion.as_operands("where", ("x", "y"), x, y, may_be_keys=True)
    return _where(condition, x, y, choice)


def astype(x: ArrayLike, dtype: Any, *, implementation: Implementation = None) -> jax.Array:
    """`x` in another dtype. The kernels cast to and from bool, and XLA does the other casts.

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


def _checked_connective(function: str, a: Any, b: Any, implementation: Any) -> jax.Array:
    choice = choose(function, implementation)
    a, b = arguments.as_condition(function, "a", a), arguments.as_condition(function, "b", b)
    return _connective(function, a, b, choice)


@jitted(0, 3)
def _connective(function: str, a: jax.Array, b: jax.Array, choice: Choice) -> jax.Array:
    operands = (as_bool(x, choice) for x in elementwise.with_equal_ranks(function, a=a, b=b))
    return logical_p(*operands, function=function, choice=choice)


@jitted(3)
@moves_keys
def _where(condition: jax.Array, x: jax.Array, y: jax.Array, choice: Choice) -> jax.Array:
    condition, x, y = elementwise.with_equal_ranks("where", condition=condition, x=x, y=y)
    branches = promotion.promote_all("where", x=x, y=y)
    return where_p(as_bool(condition, choice), *branches, choice=choice)


def _logical_cuda(signature: Signature, a: jax.Array, b: jax.Array, *, function: str) -> jax.Array:
    return custom_call("logical_v1", signature, a, b, logic=list(_CONNECTIVES).index(function))


logical_p = Operation(
    "logical",
    signature=elementwise.broadcast_signature,
    xla_lowering=lambda a, b, *, function: _CONNECTIVES[function](a, b),
    cuda_lowering=_logical_cuda,
)


def _to_bool_cuda(signature: Signature, x: jax.Array, *, negate: bool) -> jax.Array:
    x = truth.testable(x)
    return custom_call("to_bool_v1", signature, x, mask=truth.truth_mask(x.dtype), negate=negate)


to_bool_p = Operation(
    "to_bool",
    signature=lambda x, **_: Signature(x.shape, np.dtype(bool)),
    xla_lowering=lambda x, *, negate: ~truth.is_true_xla(x) if negate else truth.is_true_xla(x),
    cuda_lowering=_to_bool_cuda,
)


def _from_bool_cuda(signature: Signature, x: jax.Array, *, dtype: np.dtype) -> jax.Array:
    return custom_call("from_bool_v1", signature, x, one=pattern(np.ones((), dtype).tobytes()))


from_bool_p = Operation(
    "from_bool",
    signature=lambda x, *, dtype: Signature(x.shape, dtype),
    xla_lowering=lambda x, *, dtype: x.astype(dtype),
    cuda_lowering=_from_bool_cuda,
)


def _where_signature(condition: Aval, x: Aval, y: Aval) -> Signature:
    shape = lax.broadcast_shapes(condition.shape, x.shape, y.shape)
    return Signature(shape, x.dtype, x.weak_type and y.weak_type)


def _where_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, x: Any, y: Any, *, choice: Choice
) -> Any:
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


def _split_transpose_rule(cotangents: Any, condition: jax.Array, x: Any, *, choice: Choice) -> Any:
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
