"""Raises IndexError for an index out of range, however the indices reach us."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jax_gpuops._core.arguments import first_outside

# Above this many, indices are reduced on their device instead of being copied to the host.
_MAX_COPIED_INDICES = 1 << 14


def _message(function: str, index: Any, size: Any) -> str:
    return f"{function}: index {index} is out of range for an axis of size {size}"


@jax.jit
def _extremes(indices: jax.Array) -> jax.Array:
    return jnp.stack([indices.min(), indices.max()])


def check_concrete(indices: Any, *, function: str, size: int) -> Any:
    """Raises now. Returns the indices."""
    values = indices
    if isinstance(indices, jax.Array) and (
        indices.size > _MAX_COPIED_INDICES or not indices.is_fully_addressable
    ):
        with jax.ensure_compile_time_eval():
            values = _extremes(indices)
    outside = first_outside(np.asarray(values), -size, size - 1)
    if outside is not None:
        raise IndexError(_message(function, outside, size))
    return indices


def check_when_run(indices: jax.Array, *, function: str, size: int) -> jax.Array:
    """Raises once the indices have values. Returns them, and the check lives as long as they do."""
    return _check_p.bind(indices, function=function, size=size) if indices.size else indices


def check_with_checkify(indices: Any, *, function: str, size: int) -> None:
    if isinstance(indices, np.ndarray) or indices.size == 0:
        values = indices if indices.size else np.zeros(0, int)
        outside = first_outside(values, -size, size - 1)
        checkify.check(outside is None, _message(function, outside, size))
        return
    low, high = _extremes(indices)
    limits = jnp.iinfo(indices.dtype)
    too_low = low < np.asarray(max(-size, limits.min), indices.dtype)
    too_high = high > np.asarray(min(size - 1, limits.max), indices.dtype) if size else True
    message = _message(function, "{index}", size)
    checkify.check(~(too_low | too_high), message, index=jnp.where(too_low, low, high))


def _check_on_host(indices: jax.Array, **params: Any) -> jax.Array:
    def zero_if_in_range(extremes: jax.Array) -> np.ndarray:
        check_concrete(np.asarray(extremes), **params)
        return np.zeros((), extremes.dtype)

    zero = jax.ShapeDtypeStruct((), indices.dtype)
    return indices + jax.pure_callback(zero_if_in_range, zero, _extremes(indices))


# A primitive, so that an eager vmap still raises IndexError and checks all examples at once.
_check_p = Primitive("gpuops_check_range")
_check_p.def_impl(check_concrete)
_check_p.def_abstract_eval(lambda aval, **_: aval)
batching.defvectorized(_check_p)
mlir.register_lowering(
    _check_p, mlir.lower_fun(_check_on_host, multiple_results=False), cacheable=False
)
