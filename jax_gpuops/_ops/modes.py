"""What becomes of an index outside its axis."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import arguments, range_check
from jax_gpuops._core.arguments import ArrayLike

Mode = Literal["fill", "clip", "wrap", "raise", "check"] | None

# The modes that primitives know, in the order of the kernels' enum. "drop" is "fill" with
# negative indices out of range too.
KERNEL_MODES = ("fill", "clip", "wrap", "drop")
_MODES = (None, "fill", "clip", "wrap", "raise", "check")


def apply_mode(
    function: str, indices: ArrayLike, size: Any, mode: Mode, *, has_fill_value: bool = False
) -> tuple[Any, str]:
    """Makes the checks that `mode` asks for. Returns the indices and a mode in KERNEL_MODES."""
    if not (mode is None or isinstance(mode, str)) or mode not in _MODES:
        raise ValueError(f"{function}: mode must be one of {_MODES}; got {mode!r}")
    arguments.check_indexable(function, "the size of the indexed axis", size)
    indices = arguments.as_integers(function, "indices", indices)
    is_traced, is_symbolic = arguments.is_traced(indices), arguments.is_symbolic(size)
    if is_symbolic and mode in ("raise", "check"):
        raise ValueError(f"{function}: mode={mode!r} needs an axis of known size; got {size}")
    if size == 0 and mode in ("clip", "wrap") and indices.size != 0:
        raise IndexError(f"{function}: every index is out of range for an axis of size 0")
    if mode is None and not (is_traced or is_symbolic or has_fill_value):
        mode = "raise"
    if mode == "raise":
        check = range_check.check_when_run if is_traced else range_check.check_concrete
        indices = check(indices, function=function, size=size)
    if mode == "check":
        range_check.check_with_checkify(indices, function=function, size=size)
    indices = narrow(indices, wrap=size if mode == "wrap" and not is_symbolic else 0)
    return indices, mode if mode in KERNEL_MODES and size != 0 else "fill"


def narrow(indices: Any, *, wrap: int = 0) -> Any:
    """Host indices in a dtype that JAX keeps. One that it cannot hold stays out of range."""
    if not isinstance(indices, np.ndarray) or not arguments.is_narrowed(indices):
        return indices
    limits = np.iinfo(arguments.index_dtype())
    if arguments.first_outside(indices, limits.min, limits.max) is not None:
        indices = indices % wrap if wrap else np.clip(indices, limits.min, limits.max)
    return np.asarray(indices, limits.dtype)


def resolve(indices: jax.Array, size: Any, mode: str) -> jax.Array:
    """Positions in [0, size), and `size` for an index that `mode` drops. For XLA lowerings."""
    is_signed = jnp.issubdtype(indices.dtype, jnp.signedinteger)
    is_wide = indices.dtype.itemsize == 8 or not isinstance(size, int) or size >= 2**31
    signed = arguments.index_dtype() if is_wide else np.dtype(np.int32)
    indices = indices.astype(signed if is_signed else f"u{signed.itemsize}")
    bound = jnp.asarray(size, indices.dtype)
    if mode == "wrap":
        return (indices % bound).astype(signed)
    positions = indices if mode == "drop" else jnp.where(indices < 0, indices + bound, indices)
    if mode == "clip":
        return jnp.clip(positions, 0, bound - 1).astype(signed)
    return jnp.where(positions < 0, bound, jnp.minimum(positions, bound)).astype(signed)
