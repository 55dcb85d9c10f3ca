"""What becomes of an index outside its axis."""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import GatherScatterMode

from jax_gpuops._core import arguments, range_check
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice
from jax_gpuops._core.signature import Size
from jax_gpuops._core.staging import at_once

Mode = (
    Literal["fill", "clip", "wrap", "raise", "check", "drop", "promise_in_bounds"]
    | GatherScatterMode
    | None
)

# Primitives know "fill", "clip", "wrap" and "drop". The last is "fill" with negative indices out of
# range too. This table has what users may write, and what it means: JAX's "drop" still counts
# negative indices from the end.
_SPELLINGS: dict[Mode, str | None] = {
    None: None,
    "fill": "fill",
    "clip": "clip",
    "wrap": "wrap",
    "raise": "raise",
    "check": "check",
    "drop": "fill",
    "promise_in_bounds": "fill",
    GatherScatterMode.CLIP: "clip",
    GatherScatterMode.FILL_OR_DROP: "fill",
    GatherScatterMode.PROMISE_IN_BOUNDS: "fill",
}
# The settled modes that report an index. "refuse" is for an empty axis, and takes none.
CHECKED_MODES = ("raise", "check", "refuse")


def as_mode(function: str, mode: Mode, size: Size) -> str | None:
    """`mode` in our own spelling, for an axis of this size."""
    try:
        meaning = _SPELLINGS[mode]
    except (KeyError, TypeError):
        listed = ", ".join(repr(x) if isinstance(x, str) else str(x) for x in _SPELLINGS)
        raise ValueError(f"{function}: mode must be one of {listed}; got {mode!r}") from None
    if meaning in CHECKED_MODES and arguments.is_symbolic(size):
        raise ValueError(f"{function}: mode={mode!r} needs an axis of known size; got {size}")
    return meaning


def settle(
    function: str,
    indices: HostOrDevice,
    size: Size,
    mode: Mode,
    *,
    fill_value: ArrayLike | None = None,
    reads: bool = True,
) -> str:
    """What `mode` means for these indices and this axis: a primitive's, or a checked one."""
    meaning = as_mode(function, mode, size)
    arguments.check_indexable(function, "the size of the indexed axis", size)
    if meaning is not None:
        return "refuse" if size == 0 and meaning in ("clip", "wrap") else meaning
    if fill_value is not None:
        return "fill"
    if size == 0 and reads:
        return "refuse"
    return "fill" if arguments.is_symbolic(size) or arguments.is_traced(indices) else "raise"


def enforce(
    function: str, indices: HostOrDevice, size: Size, mode: str, masks: Sequence[HostOrDevice] = ()
) -> tuple[HostOrDevice, str]:
    """Makes a settled mode's check. Returns the indices and a primitive's mode.

    An index that one of the `masks` leaves out is not checked, and may be replaced.
    """
    if mode in CHECKED_MODES:
        indices, mode = _checked(function, indices, size, mode, masks), "fill"
    wraps = mode == "wrap" and not arguments.is_symbolic(size)
    return narrow(indices, wrap=size if wraps else 0), mode


def _checked(
    function: str, indices: HostOrDevice, size: int, mode: str, masks: Sequence[HostOrDevice]
) -> HostOrDevice:
    bounds = range_check.Bounds.of_axis(function, size)
    if size == 0:
        message = f"{function}: every index is out of range for an axis of size 0"
        if masks:
            # No index could stand in for one left out, so 1s for the others are checked instead.
            with at_once():
                indices, bounds = masks[0].astype(np.int8), range_check.Bounds(0, 0, message)
        elif mode == "refuse" and indices.size != 0:
            raise IndexError(message)
    for mask in masks:
        is_late = mode != "check" and arguments.is_traced(mask) and not arguments.is_traced(indices)
        if is_late and range_check.find_outside(indices, bounds) is None:
            return indices  # No mask can change that, which spares a check at run time.
        indices = _zero_unless(mask, indices)
    return range_check.check(indices, bounds, through_checkify=mode == "check")


def _zero_unless(mask: HostOrDevice, indices: HostOrDevice) -> HostOrDevice:
    if isinstance(mask, np.ndarray):
        return np.where(mask, indices, 0)
    with at_once():
        return _zero_on_device_unless(mask, narrow(indices))


@jax.jit
def _zero_on_device_unless(mask: jax.Array, indices: jax.Array) -> jax.Array:
    """Compiled with its 0, which spares an eager call the transfer."""
    return jnp.where(mask, indices, 0)


def narrow(indices: HostOrDevice, *, wrap: int = 0) -> HostOrDevice:
    """Host indices in a dtype that JAX keeps. One that it cannot hold stays out of range."""
    if not isinstance(indices, np.ndarray) or not arguments.is_narrowed(indices):
        return indices
    limits = np.iinfo(arguments.index_dtype())
    if arguments.first_outside(indices, limits.min, limits.max) is not None:
        indices = indices % wrap if wrap else np.clip(indices, limits.min, limits.max)
    return np.asarray(indices, limits.dtype)


def resolve(indices: jax.Array, size: Size, mode: str) -> jax.Array:
    """Positions in [0, size), and `size` for an index that `mode` drops. For XLA lowerings."""
    is_signed = jnp.issubdtype(indices.dtype, jnp.signedinteger)
    is_wide = indices.dtype.itemsize == 8 or not isinstance(size, int) or size >= 2**31
    signed = arguments.index_dtype() if is_wide else np.dtype(np.int32)
    unsigned = np.dtype(f"u{signed.itemsize}")
    indices = indices.astype(signed if is_signed else unsigned)
    bound = jnp.asarray(size, indices.dtype)
    if mode == "wrap":
        return (indices % bound).astype(signed)
    positions = indices if mode == "drop" else jnp.where(indices < 0, indices + bound, indices)
    if mode == "clip":
        return jnp.clip(positions, 0, bound - 1).astype(signed)
    # Without its sign, a position that is still negative lies past the end.
    return jnp.minimum(positions.astype(unsigned), bound.astype(unsigned)).astype(signed)
