"""Raises IndexError for an index out of range, however the indices reach us."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jax_gpuops._core.arguments import first_outside

# Above this many, indices are reduced on their device instead of being copied to the host.
_MAX_COPIED_INDICES = 1 << 14


class Bounds(NamedTuple):
    """The lowest and highest value allowed, and what to say of an `{index}` outside them."""

    low: int
    high: int
    message: str

    @classmethod
    def of_axis(cls, function: str, size: int) -> "Bounds":
        message = f"{function}: index {{index}} is out of range for an axis of size {size}"
        return cls(-size, size - 1, message)


@jax.jit
def _extremes(indices: jax.Array) -> jax.Array:
    return jnp.stack([indices.min(), indices.max()])


def find_outside(indices: Any, bounds: Bounds) -> int | None:
    """An index that is out of bounds, among concrete ones."""
    values = indices
    if isinstance(indices, jax.Array) and (
        indices.size > _MAX_COPIED_INDICES or not indices.is_fully_addressable
    ):
        with jax.ensure_compile_time_eval():
            values = _extremes(indices)
    return first_outside(np.asarray(values), bounds.low, bounds.high)


def check_concrete(indices: Any, *, bounds: Bounds) -> Any:
    """Raises now. Returns the indices."""
    outside = find_outside(indices, bounds)
    if outside is not None:
        raise IndexError(bounds.message.format(index=outside))
    return indices


def check_when_run(indices: jax.Array, *, bounds: Bounds) -> jax.Array:
    """Raises once the indices have values. Returns them, and the check lives as long as they do."""
    return _check_p.bind(indices, bounds=bounds) if indices.size else indices


def check_with_checkify(indices: Any, *, bounds: Bounds) -> None:
    if isinstance(indices, np.ndarray) or indices.size == 0:
        outside = find_outside(indices, bounds) if indices.size else None
        checkify.check(outside is None, bounds.message.format(index=outside))
        return
    low, high = _extremes(indices)
    limits = jnp.iinfo(indices.dtype)
    too_low = low < np.asarray(max(bounds.low, limits.min), indices.dtype)
    too_high = bounds.high < 0 or high > np.asarray(min(bounds.high, limits.max), indices.dtype)
    # checkify refuses a value that the message does not show.
    shown: dict[str, Any] = {}
    if "{index}" in bounds.message:
        shown["index"] = jnp.where(too_low, low, high)
    checkify.check(~(too_low | too_high), bounds.message, **shown)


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
