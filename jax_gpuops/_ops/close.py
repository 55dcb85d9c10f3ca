"""allclose, in one pass."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._core.staging import jitted, small_operand
from jax_gpuops._ops import elementwise, promotion
from jax_gpuops._ops.reduce import reduce_truth

_DEFAULT_TOLERANCES = {"rtol": 1e-5, "atol": 1e-8}


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere, as a 0-d array on the device.

    Infinities are close only to themselves. Integers are compared by their exact distance, and
    half-precision floats in f32.

    Args:
      a: an array of any dtype.
      b: an array that broadcasts with `a`.
      rtol: the relative tolerance. With a traced or array tolerance, XLA makes the comparisons.
      atol: the absolute tolerance.
      equal_nan: whether NaN is close to NaN.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> allclose([1.0, 2.0], [1.0, 2.00001]).item(), allclose(2**24, 2**24 + 1, 0, 0).item()
      (True, False)
    """
    choice = choose("allclose", implementation)
    a, b = promotion.as_operands("allclose", ("a", "b"), a, b)
    equal_nan = arguments.as_flag("allclose", "equal_nan", equal_nan)
    rtol, atol = _as_tolerance("rtol", rtol), _as_tolerance("atol", atol)
    tolerances = {"rtol": rtol, "atol": atol}
    if type(rtol) is float and type(atol) is float:
        # The usual tolerances are compiled in, which spares most calls an operand.
        is_usual = tolerances == _DEFAULT_TOLERANCES
        packed = None if is_usual else small_operand(a, _pack, rtol, atol)
        return _allclose(a, b, packed, equal_nan, choice)
    arrays = {name: x for name, x in tolerances.items() if type(x) is not float}
    floats = (0.0 if name in arrays else x for name, x in tolerances.items())
    packed = small_operand(a, _pack, *floats)
    return _allclose_by_arrays(a, b, packed, arrays, equal_nan, choice)


def _as_tolerance(name: str, value: Any) -> Any:
    """A float, where it is one known value."""
    if type(value) is float:
        return value
    array = arguments.as_host_or_device("allclose", name, value)
    if array.dtype.kind == "c":
        raise TypeError(f"allclose: {name} must be real; got {array.dtype}")
    if arguments.is_traced(array) or array.ndim:
        return arguments.as_array("allclose", name, array)
    return arguments.as_float("allclose", name, arguments.to_host(array))


def _pack(rtol: float, atol: float) -> np.ndarray:
    """Both tolerances in f64 and then in f32, as words: with x64 off, `jit` would round floats."""
    wide = np.array([rtol, atol])
    with np.errstate(over="ignore"):
        return np.concatenate([wide.view(np.uint32), wide.astype(np.float32).view(np.uint32)])


def _unpack(packed: jax.Array, compared: np.dtype) -> dict[str, jax.Array]:
    """The tolerances in the precision in which elements of the dtype `compared` are judged."""
    if jnp.issubdtype(compared, jnp.inexact) and jnp.finfo(compared).bits < 64:
        pair = lax.bitcast_convert_type(packed.ravel()[4:], np.float32)
        return {"rtol": pair[0], "atol": pair[1]}
    with jax.enable_x64():
        pair = lax.bitcast_convert_type(packed.ravel()[:4].reshape(2, 2), np.float64)
        return {"rtol": pair[0], "atol": pair[1]}


@jitted(3, 4)
def _allclose(
    a: jax.Array, b: jax.Array, packed: jax.Array | None, equal_nan: bool, choice: Choice
) -> jax.Array:
    a, b = promotion.promote_all("allclose", **_with_axes(a=a, b=b))
    given = [] if packed is None else [arguments.with_rank(packed, a.ndim)]
    return allclose_p(a, b, *given, axes=a.ndim, equal_nan=equal_nan, choice=choice).reshape(())


def _with_axes(**operands: jax.Array) -> dict[str, jax.Array]:
    """In one rank, with at least one axis for the packed tolerances to lie along."""
    aligned = elementwise.with_equal_ranks("allclose", **operands)
    return dict(zip(operands, map(jnp.atleast_1d, aligned), strict=True))


@jitted(4, 5)
def _allclose_by_arrays(
    a: jax.Array,
    b: jax.Array,
    packed: jax.Array,
    arrays: dict[str, jax.Array],
    equal_nan: bool,
    choice: Choice,
) -> jax.Array:
    a, b = promotion.promote_all("allclose", a=a, b=b)
    a, b, *tolerances = _with_axes(a=a, b=b, **arrays).values()
    is_close = _is_close_p(
        arguments.with_rank(packed, a.ndim),
        a,
        b,
        *tolerances,
        names=tuple(arrays),
        equal_nan=equal_nan,
        choice=choice._replace(implementation="xla"),
    )
    return reduce_truth("all", is_close, tuple(range(is_close.ndim)), False, choice)


def _is_close(a: jax.Array, b: jax.Array, rtol: Any, atol: Any, equal_nan: bool) -> jax.Array:
    if jnp.issubdtype(a.dtype, jnp.inexact):
        a, b = sums.widen(a), sums.widen(b)
        is_close = (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & jnp.isfinite(b))
        return is_close | (jnp.isnan(a) & jnp.isnan(b)) if equal_nan else is_close
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    distance = jnp.maximum(a, b).astype(unsigned) - jnp.minimum(a, b).astype(unsigned)
    # In f64, as NumPy and the kernel judge integers.
    with jax.enable_x64():
        return (a == b) | (distance.astype(float) <= atol + rtol * abs(b.astype(float)))


# _is_close_p(packed, a, b, *tolerances) has no kernel. It is a primitive because with x64 off only
# a lowering can work in f64. `names` says which tolerances are arrays; the rest are in `packed`.


def _is_close_xla(
    packed: jax.Array,
    a: jax.Array,
    b: jax.Array,
    *tolerances: jax.Array,
    names: tuple[str, ...],
    equal_nan: bool,
) -> jax.Array:
    both = _unpack(packed, a.dtype) | dict(zip(names, tolerances, strict=True))
    return _is_close(a, b, **both, equal_nan=equal_nan)


def _is_close_signature(packed: Aval, *avals: Aval, **_: Any) -> Signature:
    shape = elementwise.broadcast_signature(*avals).shape
    return Signature(shape, np.dtype(bool), whole_axes=[[-1]], gap="tolerances that are arrays")


_is_close_p = Operation(
    "is_close",
    signature=_is_close_signature,
    xla_lowering=_is_close_xla,
    cuda_lowering=None,
    keep_last=1,
)


# allclose_p(a, b[, packed]) reduces the last `axes` axes. Without `packed`, it takes the default
# tolerances.


def _allclose_signature(a: Aval, b: Aval, *packed: Aval, axes: int, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(a.shape, b.shape)
    signature = Signature(sums.reduced_shape(shape, range(a.ndim - axes, a.ndim)), np.dtype(bool))
    return replace(signature, kernel_rank=signature.merged_rank([a, b]))


def _allclose_xla(
    a: jax.Array, b: jax.Array, packed: jax.Array | None = None, *, axes: int, equal_nan: bool
) -> jax.Array:
    tolerances = _DEFAULT_TOLERANCES if packed is None else _unpack(packed, a.dtype)
    is_close = _is_close(a, b, **tolerances, equal_nan=equal_nan)
    return is_close.all(range(a.ndim - axes, a.ndim), keepdims=True)


def _allclose_cuda(signature: Signature, *operands: jax.Array, **params: Any) -> jax.Array:
    attributes: dict[str, Any] = params | (_DEFAULT_TOLERANCES if len(operands) == 2 else {})
    call = partial(custom_call, "allclose_v1", **attributes)
    return sums.without_float8(call, signature, *operands)


allclose_p = Operation(
    "allclose",
    signature=_allclose_signature,
    xla_lowering=_allclose_xla,
    cuda_lowering=_allclose_cuda,
    keep_last=lambda *, axes, **_: axes,
)
