"""allclose, in one pass."""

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
from jax_gpuops._ops import elementwise, promotion
from jax_gpuops._ops.reduce import reduce_truth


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
    if type(rtol) is float and type(atol) is float:
        return _allclose(a, b, rtol, atol, equal_nan, choice)
    # A float stays static, since with x64 off `jit` would round it.
    tolerances = {"rtol": rtol, "atol": atol}
    arrays = {name: x for name, x in tolerances.items() if type(x) is not float}
    floats = tuple((name, x) for name, x in tolerances.items() if type(x) is float)
    return _allclose_by_arrays(a, b, arrays, floats, equal_nan, choice)


def _as_tolerance(name: str, value: Any) -> Any:
    """A float, where it is one known value."""
    if type(value) is float:
        return value
    array = arguments.as_host_or_device("allclose", name, value)
    if array.dtype.kind == "c":
        raise TypeError(f"allclose: {name} must be real; got {array.dtype}")
    if arguments.is_traced(array) or array.ndim:
        return arguments.as_array("allclose", name, array)
    return arguments.as_float("allclose", name, array)


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _allclose(
    a: jax.Array, b: jax.Array, rtol: float, atol: float, equal_nan: bool, choice: Choice
) -> jax.Array:
    a, b = elementwise.with_equal_ranks("allclose", a=a, b=b)
    pair = promotion.promote_all("allclose", a=a, b=b)
    params = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return allclose_p(*pair, axes=a.ndim, **params, choice=choice).reshape(())


@partial(jax.jit, static_argnums=(3, 4, 5))
def _allclose_by_arrays(
    a: jax.Array,
    b: jax.Array,
    arrays: dict[str, jax.Array],
    floats: tuple[tuple[str, float], ...],
    equal_nan: bool,
    choice: Choice,
) -> jax.Array:
    a, b = promotion.promote_all("allclose", a=a, b=b)
    is_close = _is_close_p(
        *elementwise.with_equal_ranks("allclose", a=a, b=b, **arrays),
        names=tuple(arrays),
        **dict(floats),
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


# _is_close_p(a, b, *tolerances) has no kernel. It is a primitive because with x64 off only a
# lowering can work in f64. `names` says which tolerances are operands; the rest are parameters.


def _is_close_xla(
    a: jax.Array, b: jax.Array, *tolerances: jax.Array, names: tuple[str, ...], **params: Any
) -> jax.Array:
    params.update(zip(names, tolerances, strict=True))
    return _is_close(a, b, **params)


def _is_close_signature(*avals: Aval, **_: Any) -> Signature:
    shape = elementwise.broadcast_signature(*avals).shape
    return Signature(shape, np.dtype(bool), gap="tolerances that are arrays")


_is_close_p = Operation(
    "is_close", signature=_is_close_signature, xla_lowering=_is_close_xla, cuda_lowering=None
)


# allclose_p reduces the last `axes` axes.


def _allclose_signature(a: Aval, b: Aval, *, axes: int, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(a.shape, b.shape)
    return Signature(sums.reduced_shape(shape, range(a.ndim - axes, a.ndim)), np.dtype(bool))


def _allclose_xla(a: jax.Array, b: jax.Array, *, axes: int, **params: Any) -> jax.Array:
    return _is_close(a, b, **params).all(range(a.ndim - axes, a.ndim), keepdims=True)


def _allclose_cuda(signature: Signature, a: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    return sums.without_float8(partial(custom_call, "allclose_v1", **params), signature, a, b)


allclose_p = Operation(
    "allclose",
    signature=_allclose_signature,
    xla_lowering=_allclose_xla,
    cuda_lowering=_allclose_cuda,
    keep_last=lambda *, axes, **_: axes,
)
