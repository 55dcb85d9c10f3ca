"""Checks and converts what users pass, before JAX can narrow it."""

import operator
import reprlib
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jax_gpuops._core.random_keys import is_key
from jax_gpuops._core.signature import Shape, Size

# JAX arrays, NumPy arrays, Python scalars and nested lists.
ArrayLike = Any
# What the checks below return. A NumPy array still has its full width.
HostOrDevice = np.ndarray | jax.Array


# These checks run on every eager call, so each settles the usual case with a test of type.
_Tracer = jax.core.Tracer


def is_traced(value: object) -> bool:
    return isinstance(value, _Tracer)


def is_symbolic(size: Size) -> bool:
    return type(size) is not int and jax.export.is_symbolic_dim(size)


def is_integer(dtype: DTypeLike) -> bool:
    return jnp.issubdtype(dtype, jnp.integer)


def index_dtype() -> np.dtype:
    """int64 with x64 on, else int32."""
    return jax.dtypes.canonicalize_dtype(np.int64)


def has_x64() -> bool:
    return index_dtype() == np.int64


def to_host(x: ArrayLike) -> np.ndarray:
    """The values of a concrete array. A transfer guard does not forbid this deliberate copy."""
    if not isinstance(x, jax.Array):
        return np.asarray(x)
    # jax.device_get would be exempt too, but takes as long as the rest of an eager call.
    with jax.transfer_guard_device_to_host("allow"):
        return np.asarray(x)


def _holds(value: object, kinds: type | tuple[type, ...]) -> bool:
    """Whether a nested list or tuple has an item of one of these types, at any depth."""
    if not isinstance(value, (list, tuple)):
        return False
    one_of_each_type = dict(zip(map(type, value), value, strict=True)).values()
    if any(isinstance(item, kinds) for item in one_of_each_type):
        return True
    is_nested = any(isinstance(item, (list, tuple)) for item in one_of_each_type)
    return is_nested and any(_holds(item, kinds) for item in value)


def is_list_of_arrays(value: object) -> bool:
    return isinstance(value, (list, tuple)) and any(map(rank_of, value))


def as_host_or_device(function: str, name: str, value: ArrayLike) -> HostOrDevice:
    """A JAX array as it is, and host data as a NumPy array at its full width."""
    if isinstance(value, jax.Array):
        if not isinstance(value.dtype, np.dtype):
            raise TypeError(f"{function}: {name} must be numeric or bool; got dtype {value.dtype}")
        return value
    if isinstance(value, np.ma.MaskedArray) or _holds(value, np.ma.MaskedArray):
        raise ValueError(
            f"{function}: {name} must not be a NumPy masked array, whose mask would be lost; "
            "pass its .filled(value)"
        )
    if hasattr(value, "__jax_array__"):
        return jnp.asarray(value)
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except ValueError as error:
        raise ValueError(f"{function}: {name} must be a rectangular array: {error}") from None
    if array.dtype == object and any(map(is_symbolic, array.flat)):
        return jnp.asarray(value)
    if array.dtype == object and all(isinstance(item, int) for item in array.flat):
        return array
    if (
        not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == bool)
        or array.dtype.kind == "m"
    ):
        raise TypeError(
            f"{function}: {name} must be a numeric or bool array; got {reprlib.repr(value)}"
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def first_outside(values: np.ndarray, low: int, high: int) -> int | None:
    """The first of these integers that is not in [low, high]."""
    if values.size == 0 or low <= int(values.min()) <= int(values.max()) <= high:
        return None
    return int(values[(values < low) | (values > high)].flat[0])


def check_fits(function: str, name: str, values: np.ndarray, dtype: DTypeLike) -> None:
    limits = jnp.iinfo(dtype)
    outside = first_outside(values, limits.min, limits.max)
    if outside is not None:
        narrowed = limits.bits == 32 and not has_x64()
        raise ValueError(
            f"{function}: {name} holds {outside}, outside the range [{limits.min}, {limits.max}] "
            f"of {np.dtype(dtype)}; use a wider dtype" + (" and jax_enable_x64" if narrowed else "")
        )


def as_float(function: str, name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise ValueError(
            f"{function}: {name} holds an integer of {int(value).bit_length()} bits, outside the "
            "range of every float"
        ) from None


def cast_on_host(function: str, name: str, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """NumPy's cast. It has none for Python ints past 64 bits, so these must fit."""
    if array.dtype == object and is_integer(dtype):
        check_fits(function, name, array, dtype)
    elif array.dtype == object and dtype != np.bool_:
        array = np.reshape([as_float(function, name, x) for x in array.flat], array.shape)
    return array.astype(dtype)


def is_narrowed(x: HostOrDevice) -> bool:
    """Whether JAX would hold these values in a narrower dtype, or not at all."""
    return x.dtype == object or jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype


def as_array(
    function: str, name: str, value: ArrayLike, *, for_dtype: DTypeLike | None = None
) -> Any:
    """Something that `jit` takes without changing an integer's value. Python scalars stay weak.

    Host integers that are bound `for_dtype` must fit that instead.
    """
    array = as_host_or_device(function, name, value)
    if not isinstance(array, np.ndarray):
        return array
    if for_dtype is not None and array.dtype.kind in "iuO":
        dtype = jax.dtypes.canonicalize_dtype(for_dtype)
        if is_integer(dtype):
            check_fits(function, name, array, dtype)
        return cast_on_host(function, name, array, dtype)
    is_python_scalar = type(value) in (bool, int, float, complex)
    if array.dtype == object or (is_python_scalar and array.dtype.kind == "u"):
        check_fits(function, name, array, index_dtype())
        return array.astype(index_dtype())
    if (
        array.dtype.kind in "iu"
        and (dtype := jax.dtypes.canonicalize_dtype(array.dtype)) != array.dtype
    ):
        check_fits(function, name, array, dtype)
    return value if is_python_scalar else array


def as_data(function: str, name: str, value: ArrayLike) -> Any:
    """As `as_array`, for elements that are only moved. These may be PRNG keys."""
    if isinstance(value, jax.Array) and (isinstance(value.dtype, np.dtype) or is_key(value)):
        return value
    return as_array(function, name, value)


def as_condition(function: str, name: str, value: ArrayLike) -> HostOrDevice:
    """For values of which only the truth counts, which narrowing could change: 1e-60 is true."""
    array = as_host_or_device(function, name, value)
    return np.asarray(array != 0) if isinstance(array, np.ndarray) and is_narrowed(array) else array


def as_integers(function: str, name: str, value: ArrayLike) -> HostOrDevice:
    """Integers of a whole-byte dtype. Host values keep their full width."""
    array = as_host_or_device(function, name, value)
    if array.dtype.kind in "iuO":
        return array
    if isinstance(value, list | tuple) and array.size == 0:
        return array.astype(np.int32)
    if not is_integer(array.dtype):
        raise TypeError(f"{function}: {name} must have an integer dtype; got {array.dtype}")
    return array.astype(np.int8)


def as_indices(function: str, name: str, value: ArrayLike) -> HostOrDevice:
    """As `as_integers`. In `x[i, j]` a tuple indexes several axes, so it is never stacked."""
    if isinstance(value, tuple) and not all(isinstance(x, (int, np.integer)) for x in value):
        raise TypeError(
            f"{function}: {name} must be one array, which indexes one axis; got a tuple of "
            f"{len(value)}. To use the tuple as one array, pass jnp.stack of it. gather and the "
            "scatters index several axes if `axis` is a tuple too"
        )
    return as_integers(function, name, value)


def check_one_array(function: str, name: str, value: ArrayLike) -> None:
    """For an argument where a list of arrays is more likely meant as several calls than as one."""
    if is_list_of_arrays(value):
        raise TypeError(
            f"{function}: {name} must be one array; got a {type(value).__name__} of {len(value)} "
            "arrays. Make a call for each, or pass jnp.stack of them to use them as one"
        )


def as_int(function: str, name: str, value: SupportsIndex) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{function}: {name} must be a static integer; got {value!r}") from None


def as_ints(function: str, name: str, values: Any, most: int) -> tuple[int, ...]:
    """From one integer, or a sequence of up to `most`."""
    if not isinstance(values, (tuple, list, range)):
        if rank_of(values) != 1:
            return (as_int(function, name, values),)
        values = values if is_traced(values) else jax.device_get(values)
    # A slice, because a range may be too long for `len`.
    if len(values[most : most + 1]):
        raise ValueError(
            f"{function}: {name} may have at most {most} entries; got {reprlib.repr(values)}"
        )
    return tuple([as_int(function, name, x) for x in values])


def as_dtype(function: str, value: DTypeLike) -> np.dtype:
    try:
        dtype = np.dtype(value)
    except TypeError:
        dtype = None
    if (
        value is None
        or dtype is None
        or not (dtype == np.bool_ or jnp.issubdtype(dtype, jnp.number))
    ):
        raise TypeError(f"{function}: dtype must be a numeric dtype or bool; got {value!r}")
    return dtype


def as_flag(function: str, name: str, value: object) -> bool:
    if not isinstance(value, (int, np.bool_, np.integer)) or value not in (0, 1):
        raise TypeError(f"{function}: {name} must be True or False; got {value!r}")
    return bool(value)


def as_size(function: str, name: str, value: Size) -> Size:
    if is_symbolic(value):
        return value
    size = as_int(function, name, value)
    if size < 0:
        raise ValueError(f"{function}: {name} must be at least 0; got {size}")
    return size


def rank_of(x: object) -> int:
    return getattr(x, "ndim", 0)


def as_axis(function: str, axis: SupportsIndex, rank: int) -> int:
    """The axis, counted from the first."""
    index = as_int(function, "axis", axis)
    if not -rank <= index < rank:
        raise ValueError(
            f"{function}: axis must be in [{-rank}, {rank}) for rank {rank}; got {index}"
        )
    return index % rank


def as_axes(function: str, name: str, values: Any, rank: int) -> tuple[int, ...]:
    listed = as_ints(function, name, values, most=rank)
    axes = tuple([as_axis(function, axis, rank) for axis in listed])
    if len(set(axes)) != len(axes):
        raise ValueError(f"{function}: {name} must not repeat an axis; got {values!r}")
    return axes


def check_indexable(function: str, name: str, size: Size) -> None:
    if isinstance(size, int) and size >= 2**31 and size > np.iinfo(index_dtype()).max:
        raise ValueError(
            f"{function}: {name} is {size}, more than {index_dtype()} can count; "
            "jax_enable_x64 gives int64"
        )


def check_summable(function: str, name: str, dtype: np.dtype) -> None:
    if not jnp.issubdtype(dtype, jnp.number):
        raise TypeError(f"{function}: {name} must have a numeric dtype; got {dtype}")


def check_real(function: str, name: str, dtype: np.dtype) -> None:
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"{function}: {name} must be real, so that it has an order; got {dtype}")


def check_within_kind(function: str, name: str, given: np.dtype, dtype: np.dtype) -> None:
    """Refuses a cast to `dtype` that would drop a fraction or an imaginary part."""
    for kind in (jnp.inexact, jnp.complexfloating):
        if jnp.issubdtype(given, kind) and not jnp.issubdtype(dtype, kind):
            raise TypeError(f"{function}: {name} must be castable to {dtype} in whole; got {given}")


def cast_within_kind(function: str, name: str, x: jax.Array, dtype: np.dtype) -> jax.Array:
    check_within_kind(function, name, x.dtype, dtype)
    return x if x.dtype == dtype else x.astype(dtype)


def broadcast_shape(function: str, **shapes: Shape) -> Shape:
    try:
        return lax.broadcast_shapes(*shapes.values())
    except (TypeError, ValueError):
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"{function}: the shapes of {listed} must broadcast together") from None


def with_rank(x: jax.Array, rank: int) -> jax.Array:
    return lax.expand_dims(x, range(rank - x.ndim))
