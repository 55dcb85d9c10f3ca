"""Reductions to a count or a bool: all, any, count_nonzero and allclose."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.operation import Implementation, Operation
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops import elementwise, promotion, truth

Axes = int | Sequence[int] | None


def all(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether every element along `axis` is true or non-zero; True if there is none.

    Examples:
      >>> all([[1, 0], [1, 1]], axis=1).tolist()
      [False, True]
    """
    return _checked_reduce("all", x, axis, keepdims, implementation)


def any(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether some element along `axis` is true or non-zero.

    Examples:
      >>> any([[1, 0], [0, 0]], axis=1).tolist()
      [True, False]
    """
    return _checked_reduce("any", x, axis, keepdims, implementation)


def count_nonzero(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """How many elements along `axis` are true or non-zero, as int32, or int64 with x64 on.

    Args:
      x: an array of any dtype.
      axis: an axis, several, or `None` for all.
      keepdims: keep the reduced axes, with size 1.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> count_nonzero([[1.5, 0.0], [2.0, -0.0]], axis=0).tolist()
      [2, 0]
    """
    return _checked_reduce("count_nonzero", x, axis, keepdims, implementation)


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
    arguments.check_implementation("allclose", implementation)
    a, b = promotion.as_pair("allclose", ("a", "b"), a, b)
    equal_nan = arguments.as_flag("allclose", "equal_nan", equal_nan)
    rtol, atol = _as_tolerance("rtol", rtol), _as_tolerance("atol", atol)
    if type(rtol) is float and type(atol) is float:
        return _allclose(a, b, rtol, atol, equal_nan, implementation)
    return _allclose_by_arrays(a, b, rtol, atol, equal_nan, implementation)


def _checked_reduce(
    function: str, x: Any, axis: Any, keepdims: Any, implementation: Any
) -> jax.Array:
    arguments.check_implementation(function, implementation)
    x = arguments.as_array(function, "x", x)
    rank = arguments.rank_of(x)
    axes = tuple(range(rank)) if axis is None else arguments.as_axes(function, "axis", axis, rank)
    return _reduce(
        function, x, axes, arguments.as_flag(function, "keepdims", keepdims), implementation
    )


@partial(jax.jit, static_argnums=(0, 2, 3, 4))
def _reduce(
    function: str, x: jax.Array, axes: tuple[int, ...], keepdims: bool, implementation: Any
) -> jax.Array:
    dtype = np.dtype(bool)
    if function == "count_nonzero":
        arguments.check_indexable(
            function, "the number of elements counted", math.prod(x.shape[a] for a in axes)
        )
        dtype = arguments.index_dtype()
    result = reduce_p(
        x, axes=axes, dtype=dtype, negate=function == "all", implementation=implementation
    )
    return result if keepdims else lax.squeeze(result, axes)


# reduce_p counts the true elements, or says if there is one. With `negate`: if none is false.


def _reduce_signature(x: Aval, *, axes: tuple[int, ...], dtype: np.dtype, **_: Any) -> Signature:
    return Signature(sums.reduced_shape(x.shape, axes), dtype)


def _reduce_xla(x: jax.Array, *, axes: tuple[int, ...], dtype: np.dtype, negate: bool) -> jax.Array:
    reduce = jnp.all if negate else jnp.any if dtype == np.bool_ else partial(jnp.sum, dtype=dtype)
    return reduce(truth.is_true_xla(x), axes, keepdims=True)


def _reduce_cuda(signature: Signature, x: jax.Array, *, negate: bool, **_: Any) -> jax.Array:
    x = truth.testable(x)
    return custom_call(
        "reduce_truth_v1", signature, x, mask=truth.truth_mask(x.dtype), negate=negate
    )


reduce_p = Operation(
    "reduce_truth",
    signature=_reduce_signature,
    xla_lowering=_reduce_xla,
    cuda_lowering=_reduce_cuda,
    axis_params=["axes"],
)


def _as_tolerance(name: str, value: Any) -> Any:
    """A float, where its value is known."""
    if type(value) is float:
        return value
    array = arguments.as_host_or_device("allclose", name, value)
    if array.dtype.kind == "c":
        raise TypeError(f"allclose: {name} must be real; got {array.dtype}")
    return array if arguments.is_traced(array) or array.ndim else float(array)


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _allclose(
    a: jax.Array, b: jax.Array, rtol: float, atol: float, equal_nan: bool, implementation: Any
) -> jax.Array:
    a, b = elementwise.with_equal_ranks("allclose", a=a, b=b)
    pair = promotion.promote_all("allclose", a=a, b=b)
    params = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return allclose_p(*pair, axes=a.ndim, **params, implementation=implementation).reshape(())


@partial(jax.jit, static_argnums=(4, 5))
def _allclose_by_arrays(
    a: jax.Array,
    b: jax.Array,
    rtol: jax.Array,
    atol: jax.Array,
    equal_nan: bool,
    implementation: Any,
) -> jax.Array:
    arguments.broadcast_shape("allclose", a=a.shape, b=b.shape, rtol=rtol.shape, atol=atol.shape)
    a, b = promotion.promote_all("allclose", a=a, b=b)
    return all(_is_close(a, b, rtol, atol, equal_nan), implementation=implementation)


def _is_close(a: jax.Array, b: jax.Array, rtol: Any, atol: Any, equal_nan: bool) -> jax.Array:
    if jnp.issubdtype(a.dtype, jnp.inexact):
        a, b = sums.widen(a), sums.widen(b)
        is_close = (a == b) | ((abs(a - b) <= atol + rtol * abs(b)) & jnp.isfinite(b))
        return is_close | (jnp.isnan(a) & jnp.isnan(b)) if equal_nan else is_close
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    distance = jnp.maximum(a, b).astype(unsigned) - jnp.minimum(a, b).astype(unsigned)
    return (a == b) | (distance.astype(float) <= atol + rtol * abs(b.astype(float)))


# allclose_p reduces the last `axes` axes.


def _allclose_signature(a: Aval, b: Aval, *, axes: int, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(a.shape, b.shape)
    return Signature(sums.reduced_shape(shape, range(a.ndim - axes, a.ndim)), np.dtype(bool))


def _allclose_xla(a: jax.Array, b: jax.Array, *, axes: int, **params: Any) -> jax.Array:
    # In f64 for integers, as NumPy and the kernel judge them.
    with jax.enable_x64():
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
