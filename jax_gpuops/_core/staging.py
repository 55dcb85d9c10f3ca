"""How a public function hands its checked arguments to the jitted part of its work."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, Sharding

from jax_gpuops._core.arguments import is_traced


def jitted(*static_argnums: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, for a function that relies on its other arguments being JAX arrays.

    Under `jax.disable_jit`, and when `jax.debug_nans` reruns a call, `jit` passes Python scalars
    and NumPy arrays on as they are. This converts them as tracing would have.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def of_arrays(*arguments: Any) -> Any:
            converted = (
                x if position in static_argnums else jax.tree.map(jnp.asarray, x)
                for position, x in enumerate(arguments)
            )
            return function(*converted)

        return jax.jit(of_arrays, static_argnums=static_argnums)

    return decorate


@contextmanager
def at_once() -> Iterator[None]:
    """Runs work on concrete arrays now, also inside a trace, so that its result can be checked.

    JAX then makes even the constants of a jitted function eagerly, and reads them back to compile
    it. Those copies are not the user's, so they are exempt from a transfer guard.
    """
    with jax.ensure_compile_time_eval(), jax.transfer_guard("allow"):
        yield


def small_operand(beside: Any, make: Callable[..., np.ndarray], *values: Any) -> Any:
    """`make(*values)`, a few numbers from the host, as an operand of a call on the array `beside`.

    As a static argument, each new value would compile a new program. As a NumPy argument, it
    would be copied to the device on every eager call, which a transfer guard also forbids.
    """
    if is_traced(beside):
        return jax.device_put(make(*values))
    if not isinstance(beside, jax.Array):
        return make(*values)
    operand = _cached_operand(beside.sharding, beside.committed, make, *values)
    if type(operand) is not np.ndarray and operand.is_deleted():
        # Programs free memory by deleting all of `jax.live_arrays()`.
        _cached_operand.cache_clear()
        return small_operand(beside, make, *values)
    return operand


@functools.lru_cache(maxsize=1024)
def _cached_operand(
    sharding: Sharding, is_committed: bool, make: Callable[..., np.ndarray], *values: Any
) -> Any:
    if isinstance(sharding, NamedSharding) and sharding.is_fully_addressable:
        sharding = sharding.update(spec=jax.P())
    elif len(sharding.device_set) > 1 or not sharding.is_fully_addressable:
        # Placing an array across processes is a collective, which must not depend on a cache.
        return make(*values)
    with at_once():
        return jax.device_put(make(*values), sharding if is_committed else None)
