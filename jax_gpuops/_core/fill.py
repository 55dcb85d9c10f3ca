"""The value that is read where there is no element."""

import functools
from types import NoneType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import arguments, random_keys
from jax_gpuops._core.arguments import ArrayLike


class Scalar(NamedTuple):
    """A number as a primitive's parameter.

    It is compared by its bits, so that NaN equals itself and -0.0 differs from 0.0.
    """

    dtype: np.dtype
    bits: bytes

    @classmethod
    def of(cls, value: np.ndarray | np.generic) -> "Scalar":
        return cls(value.dtype, value.tobytes())

    @classmethod
    def zero(cls, dtype: np.dtype) -> "Scalar":
        return cls(dtype, bytes(dtype.itemsize))

    @property
    def value(self) -> np.ndarray:
        return np.frombuffer(self.bits, self.dtype).reshape(())

    def __repr__(self) -> str:
        return str(self.value)


def as_fill(function: str, fill_value: ArrayLike | None, dtype: np.dtype) -> Scalar:
    """The user's `fill_value`, or the default, in this dtype."""
    if not isinstance(dtype, np.dtype) and random_keys.is_key_dtype(dtype):
        dtype = np.dtype(np.uint32)  # Keys are moved as their words.
    convert = _cached_as_fill if type(fill_value) in (int, bool, NoneType) else _as_fill
    return convert(function, fill_value, jax.dtypes.canonicalize_dtype(dtype))


def _as_fill(function: str, fill_value: ArrayLike | None, dtype: np.dtype) -> Scalar:
    if fill_value is None:
        return Scalar.of(np.asarray(_default_fill(dtype), dtype))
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
    return Scalar.of(arguments.cast_on_host(function, "fill_value", value, dtype))


# Not for floats, where -0.0 would find the entry of 0.0.
_cached_as_fill = functools.lru_cache(_as_fill)


def _default_fill(dtype: np.dtype) -> float:
    if jnp.issubdtype(dtype, jnp.inexact):
        return np.nan
    if dtype == np.bool_:
        return True
    limits = jnp.iinfo(dtype)
    return limits.min or limits.max
