"""The call of the sort.

It is a call of its own, whose operand and attributes say nothing of what it is for. So XLA finds
two sorts of one list of ids to be the same, and runs just one.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import modes, native
from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.custom_call import code, custom_call_with_results
from jax_gpuops._core.signature import Result, Signature, Size

_INT32 = np.dtype(np.int32)
_MAX_SIZE = 2**31 - 1


def as_int32(ids: jax.Array, size: Size) -> jax.Array:
    """Ids that are outside `[0, size)` stay so."""
    if np.can_cast(ids.dtype, _INT32):
        return ids.astype(_INT32)
    return modes.resolve(ids, size, "drop").astype(_INT32)


def sort_ids(ids: jax.Array, size: Size | None, mode: str = "drop") -> list[jax.Array]:
    """As sort_ids_p, along the whole last axis. Only a single list may have another `mode`."""
    dtype = ids.dtype if size is None else _INT32
    if 0 in ids.shape:
        return [ids.astype(dtype), ids.astype(_INT32)]
    # An attribute cannot be symbolic. Whatever uses the result checks its range again.
    bound = 2**32 if size is None else _MAX_SIZE if is_symbolic(size) else size
    lists = ids.reshape(*(n for n in ids.shape[:-1] if n != 1), ids.shape[-1])
    if lists.ndim > 1 and size is not None:
        lists = as_int32(lists, size)
    scatter, rows, length = native.module.scatter, math.prod(lists.shape[:-1]), ids.shape[-1]
    if is_symbolic(rows * length):
        fixed_bytes, bytes_per_id = scatter.scratch_bound(scatter.strategies.index("sort"))
        scratch_bytes = fixed_bytes + bytes_per_id * rows * length
    else:
        scratch_bytes = scatter.grouping_bytes(rows, length, bound)
    results = custom_call_with_results(
        "group_ids_v1",
        Signature(lists.shape, dtype, whole_axes=[[-1]], others=[Result(lists.shape, _INT32)]),
        lists,
        scratch_bytes=scratch_bytes,
        size=bound,
        mode=code("mode", mode),
    )
    return [jnp.reshape(x, ids.shape) for x in results]
