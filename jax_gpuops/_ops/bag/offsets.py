"""The offsets that cut embedding_bag's flat list of entries into bags.

Concrete offsets are checked. Traced ones may hold anything: each is cut to the list, and one that
is lower than an earlier one ends an empty bag.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, range_check, sharding
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice
from jax_gpuops._core.signature import Shape, Size

_NAME = "embedding_bag"


def as_offsets(offsets: ArrayLike, indices_shape: Shape, mode: str | None) -> HostOrDevice:
    """Checks concrete offsets now, and traced ones if the user asked for a checked `mode`."""
    offsets = arguments.as_integers(_NAME, "offsets", offsets)
    if len(indices_shape) != 1 or offsets.ndim != 1 or offsets.size == 0:
        raise ValueError(
            f"{_NAME}: with offsets, indices must be flat and offsets of shape (bags + 1,); "
            f"got {indices_shape} and {offsets.shape}"
        )
    (count,) = indices_shape
    arguments.check_indexable(_NAME, "the number of indices", count)
    limit = np.iinfo(arguments.index_dtype()).max if arguments.is_symbolic(count) else count
    message = f"{_NAME}: offsets must lie in [0, {count}]; got {{index}}"
    bounds = range_check.Bounds(0, limit, message, ValueError)
    if arguments.is_traced(offsets):
        is_checked = mode in modes.CHECKED_MODES
        return _checked_when_run(offsets, bounds, mode == "check") if is_checked else offsets
    values = range_check.check(arguments.to_host(offsets), bounds, through_checkify=False)
    if (drops := np.flatnonzero(values[1:] < values[:-1])).size:
        before, after = values[drops[0] : drops[0] + 2]
        raise ValueError(f"{_NAME}: offsets must not decrease; got {before} and then {after}")
    return modes.narrow(offsets)


def _checked_when_run(
    offsets: jax.Array, bounds: range_check.Bounds, through_checkify: bool
) -> jax.Array:
    offsets = range_check.check(
        sharding.unsharded(offsets), bounds, through_checkify=through_checkify
    )
    decreases = (offsets < lax.cummax(offsets)).astype(offsets.dtype)
    never = range_check.Bounds(0, 0, f"{_NAME}: offsets must not decrease", ValueError)
    # Adding the zeros that pass the check keeps it from being dropped as unused.
    return offsets + range_check.check(decreases, never, through_checkify=through_checkify)


def bag_numbers(offsets: jax.Array, count: Size) -> jax.Array:
    """The bag of each of `count` entries: -1 before the first, and the number of bags after all.

    These never decrease, whatever the offsets hold. An entry's bag is ended by the first offset in
    the list that lies past the entry.
    """
    places = modes.resolve(jnp.maximum(sharding.unsharded(offsets), 0), count, "drop")
    ended_bags = lax.iota(np.int32, offsets.size) - 1
    first_ended_at = (
        jnp.full(count + 1, offsets.size - 1, np.int32)
        .at[places]
        .min(ended_bags, mode="promise_in_bounds")
    )
    return lax.cummin(first_ended_at[1:], reverse=True)


def is_in_a_bag(offsets: HostOrDevice, count: Size) -> HostOrDevice:
    """For each of `count` entries. NumPy offsets give a NumPy array."""
    if isinstance(offsets, np.ndarray):
        places = np.arange(count)
        return (offsets[0] <= places) & (places < offsets[-1])
    bags = bag_numbers(offsets, count)
    return (bags >= 0) & (bags < offsets.size - 1)
