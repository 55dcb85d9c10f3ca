"""Raises IndexError for an index out of range, however the indices reach us."""

from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import checkify
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jax_gpuops._core.arguments import HostOrDevice, first_outside, is_traced, to_host
from jax_gpuops._core.staging import at_once

Indices = TypeVar("Indices", bound=HostOrDevice)

# Above this many, indices are reduced on their device instead of being copied to the host.
_MAX_COPIED_INDICES = 1 << 14


class Bounds(NamedTuple):
    """The lowest and highest value allowed, and what to say of an `{index}` outside them."""

    low: int
    high: int
    message: str
    error: type[Exception] = IndexError

    @classmethod
    def of_axis(cls, function: str, size: int) -> "Bounds":
        message = f"{function}: index {{index}} is out of range for an axis of size {size}"
        return cls(-size, size - 1, message)


@jax.jit
def _extremes(indices: jax.Array) -> jax.Array:
    return jnp.stack([indices.min(), indices.max()])


def extremes_on_host(indices: HostOrDevice) -> np.ndarray:
    """Some of these concrete indices, among which are the lowest and the highest."""
    if isinstance(indices, jax.Array) and (
        indices.size > _MAX_COPIED_INDICES or not indices.is_fully_addressable
    ):
        with at_once():
            indices = _extremes(indices)
    return to_host(indices)


def find_outside(indices: HostOrDevice, bounds: Bounds) -> int | None:
    """An index that is out of bounds, among concrete ones."""
    if indices.size == 0:
        return None
    return first_outside(extremes_on_host(indices), bounds.low, bounds.high)


def check(indices: Indices, bounds: Bounds, *, through_checkify: bool) -> Indices:
    """Reports an index out of bounds: now if the indices are concrete, or else when they are.

    Returns the indices. A check at run time lives only as long as they are used.
    """
    if through_checkify:
        _check_with_checkify(indices, bounds)
        return indices
    return (_check_p.bind if is_traced(indices) else _check_concrete)(indices, bounds=bounds)


def _check_concrete(indices: Indices, *, bounds: Bounds) -> Indices:
    outside = find_outside(indices, bounds)
    if outside is not None:
        raise bounds.error(bounds.message.format(index=outside))
    return indices


def _check_with_checkify(indices: HostOrDevice, bounds: Bounds) -> None:
    if isinstance(indices, np.ndarray) or indices.size == 0:
        outside = find_outside(indices, bounds)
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


def _check_on_host(indices: jax.Array, *, bounds: Bounds) -> jax.Array:
    if indices.size == 0:
        return indices
    dtype = indices.dtype

    def zero_if_in_range(extremes: jax.Array) -> np.ndarray:
        _check_concrete(to_host(extremes).view(dtype), bounds=bounds)
        return np.zeros((), np.uint8)

    # As bytes, because the callback's thread may have x64 off, and would narrow wider integers.
    extremes = lax.bitcast_convert_type(_extremes(indices), np.uint8)
    zero = jax.pure_callback(zero_if_in_range, jax.ShapeDtypeStruct((), np.uint8), extremes)
    return indices + zero.astype(dtype)


def _lower_check(ctx: mlir.LoweringRuleContext, indices: mlir.ir.Value, *, bounds: Bounds) -> Any:
    # The indices may be 64-bit, from a `with jax.enable_x64()` block that has ended by now.
    with jax.enable_x64():
        return mlir.lower_fun(_check_on_host, multiple_results=False)(ctx, indices, bounds=bounds)


# A primitive, so that an eager vmap still raises the error itself and checks all examples at once.
_check_p = Primitive("gpuops_check_range")
_check_p.def_impl(_check_concrete)
_check_p.def_abstract_eval(lambda aval, **_: aval)
batching.defvectorized(_check_p)
mlir.register_lowering(_check_p, _lower_check, cacheable=False)
