"""all, any, count_nonzero and allclose."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, broadcasting, promotion
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.staging import jitted, small_operand
from jax_gpuops._ops.reduce.primitives import allclose_p, is_close_p, reduce_p
from jax_gpuops._ops.reduce.tolerances import DEFAULT_TOLERANCES, pack_tolerances

Axes = int | Sequence[int] | None


def all(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether every element along `axis` is true or non-zero; True if there is none.

    Returns:
      Bools shaped like `x` without the reduced axes, or with size 1 there if `keepdims`.

    Examples:
      >>> all([[1, 0], [1, 1]], axis=1).tolist()
      [False, True]
    """
    return _checked_reduce("all", all_true, x, axis, keepdims, implementation)


def any(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether some element along `axis` is true or non-zero.

    Returns:
      Bools shaped like `x` without the reduced axes, or with size 1 there if `keepdims`.

    Examples:
      >>> any([[1, 0], [0, 0]], axis=1).tolist()
      [True, False]
    """
    return _checked_reduce("any", _any_true, x, axis, keepdims, implementation)


def count_nonzero(
    x: ArrayLike,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """How many elements along `axis` are true or non-zero, as int32, or int64 with x64 on.

    Args:
      x: an array of any dtype.
      axis: an axis, several, or `None` for all.
      keepdims: keep the reduced axes, with size 1.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      The counts, shaped like `x` without the reduced axes.

    Examples:
      >>> count_nonzero([[1.5, 0.0], [2.0, -0.0]], axis=0).tolist()
      [2, 0]
    """
    return _checked_reduce("count_nonzero", count_true, x, axis, keepdims, implementation)


def _checked_reduce(
    function: str,
    staged: Callable[..., jax.Array],
    x: ArrayLike,
    axis: Axes,
    keepdims: bool,
    implementation: Implementation,
) -> jax.Array:
    choice = choose(function, implementation)
    x = arguments.as_condition(function, "x", x)
    rank = arguments.rank_of(x)
    axes = tuple(range(rank)) if axis is None else arguments.as_axes(function, "axis", axis, rank)
    return staged(x, axes, arguments.as_flag(function, "keepdims", keepdims), choice)


@jitted(1, 2, 3)
def all_true(x: jax.Array, axes: tuple[int, ...], keepdims: bool, choice: Choice) -> jax.Array:
    result = reduce_p(x, axes=axes, summary="all", dtype=np.dtype(bool), choice=choice)
    return result if keepdims else lax.squeeze(result, axes)


@jitted(1, 2, 3)
def _any_true(x: jax.Array, axes: tuple[int, ...], keepdims: bool, choice: Choice) -> jax.Array:
    result = reduce_p(x, axes=axes, summary="any", dtype=np.dtype(bool), choice=choice)
    return result if keepdims else lax.squeeze(result, axes)


@jitted(1, 2, 3)
def count_true(x: jax.Array, axes: tuple[int, ...], keepdims: bool, choice: Choice) -> jax.Array:
    counted = math.prod(x.shape[a] for a in axes)
    arguments.check_indexable(choice.function, "the number of elements counted", counted)
    result = reduce_p(x, axes=axes, summary="count", dtype=arguments.index_dtype(), choice=choice)
    return result if keepdims else lax.squeeze(result, axes)


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere.

    Infinities are close only to themselves. Integers are compared by their exact distance, and
    half-precision floats in f32.

    Args:
      a: an array of any dtype.
      b: an array that broadcasts with `a`.
      rtol: the relative tolerance. With a traced or array tolerance, XLA makes the comparisons.
      atol: the absolute tolerance.
      equal_nan: whether NaN is close to NaN.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      A 0-d bool array. Reading it on the host waits for the device.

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
        is_usual = tolerances == DEFAULT_TOLERANCES
        packed = None if is_usual else small_operand(a, pack_tolerances, rtol, atol)
        return _allclose(a, b, packed, equal_nan, choice)
    arrays = {name: x for name, x in tolerances.items() if type(x) is not float}
    floats = (0.0 if name in arrays else x for name, x in tolerances.items())
    packed = small_operand(a, pack_tolerances, *floats)
    return _allclose_by_arrays(a, b, packed, arrays, equal_nan, choice)


def _as_tolerance(name: str, value: ArrayLike) -> float | HostOrDevice:
    """A float, where it is one known value."""
    if type(value) is float:
        return value
    array = arguments.as_host_or_device("allclose", name, value)
    if array.dtype.kind == "c":
        raise TypeError(f"allclose: {name} must be real; got {array.dtype}")
    if arguments.is_traced(array) or array.ndim:
        return arguments.as_array("allclose", name, array)
    return arguments.as_float("allclose", name, arguments.to_host(array))


@jitted(3, 4)
def _allclose(
    a: jax.Array, b: jax.Array, packed: jax.Array | None, equal_nan: bool, choice: Choice
) -> jax.Array:
    a, b = promotion.promote_all("allclose", **_with_axes(a=a, b=b))
    given = [] if packed is None else [arguments.with_rank(packed, a.ndim)]
    return allclose_p(a, b, *given, axes=a.ndim, equal_nan=equal_nan, choice=choice).reshape(())


def _with_axes(**operands: jax.Array) -> dict[str, jax.Array]:
    """In one rank, with at least one axis for the packed tolerances to lie along."""
    aligned = broadcasting.with_equal_ranks("allclose", **operands)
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
    is_close = is_close_p(
        arguments.with_rank(packed, a.ndim),
        a,
        b,
        *tolerances,
        names=tuple(arrays),
        equal_nan=equal_nan,
        choice=choice._replace(implementation="xla"),
    )
    return all_true(is_close, tuple(range(is_close.ndim)), False, choice)
