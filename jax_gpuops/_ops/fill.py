"""The value that is read where there is no element."""

import functools
from types import NoneType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import arguments, random_keys


def fill_bytes(function: str, fill_value: Any, dtype: np.dtype) -> bytes:
    """The fill value as bytes, which can be hashed and, unlike NaN, equal themselves."""
    if not isinstance(dtype, np.dtype) and random_keys.is_key_dtype(dtype):
        dtype = np.dtype(np.uint32)  # Keys are moved as their words.
    convert = _cached_fill_bytes if type(fill_value) in (int, bool, NoneType) else _fill_bytes
    return convert(function, fill_value, jax.dtypes.canonicalize_dtype(dtype))


def _fill_bytes(function: str, fill_value: Any, dtype: np.dtype) -> bytes:
    if fill_value is None:
        return np.asarray(_default_fill(dtype), dtype).tobytes()
    value = arguments.as_host_or_device(function, "fill_value", fill_value)
    if arguments.is_traced(value) or value.ndim != 0:
        raise TypeError(f"{function}: fill_value must be a static scalar; got {fill_value!r}")
    value = arguments.to_host(value)
    loses_value = value.dtype.kind == "c" and dtype.kind != "c"
    if arguments.is_integer(dtype) and not loses_value:
        limits = jnp.iinfo(dtype)
        loses_value = not limits.min <= value.item() <= limits.max or value.item() % 1 != 0
    if loses_value:
        raise ValueError(f"{function}: fill_value must be a value of {dtype}; got {fill_value!r}")
    return arguments.cast_on_host(function, "fill_value", value, dtype).tobytes()


# Not for floats, where -0.0 would find the entry of 0.0.
_cached_fill_bytes = functools.lru_cache(_fill_bytes)


def _default_fill(dtype: np.dtype) -> Any:
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.nan
    if dtype == np.bool_:
        return True
    limits = jnp.iinfo(dtype)
    return limits.min or limits.max
