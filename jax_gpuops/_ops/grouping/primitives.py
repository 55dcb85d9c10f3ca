"""sort_ids_p(ids): a stable sort of each `group_size` consecutive ids of the last axis.

It returns the sorted ids, and where in its group each came from. Ids outside `[0, size)` become -1
and go last. Without a `size` the ids are uint32, and all are kept.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jax_gpuops._core import native
from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.signature import Aval, Result, Signature, Size
from jax_gpuops._ops.grouping import kernels, xla

_INT32 = np.dtype(np.int32)


def _signature(ids: Aval, *, size: Size | None, group_size: Size) -> Signature:
    return Signature(
        ids.shape,
        ids.dtype if size is None else _INT32,
        # Several groups are the shards of the axis, each of which is sorted where it is.
        whole_axes=[[-1] if ids.shape[-1] == group_size else []],
        others=[Result(ids.shape, _INT32)],
        kernel_rank=2,
    )


def _past_limits(_: Signature, ids: Aval, **__: Any) -> str | None:
    count, most = math.prod(ids.shape), native.module.max_32_bit_count
    return f"{count} ids (at most {most})" if not is_symbolic(count) and count > most else None


def _in_groups(
    sort: Callable[..., list[jax.Array]], ids: jax.Array, *, size: Size | None, group_size: Size
) -> list[jax.Array]:
    if ids.shape[-1] == group_size:
        return sort(ids, size)
    return [x.reshape(ids.shape) for x in sort(ids.reshape(*ids.shape[:-1], -1, group_size), size)]


sort_ids_p = Operation(
    "sort_ids",
    signature=_signature,
    xla_lowering=partial(_in_groups, xla.sort_ids),
    cuda_lowering=lambda _, ids, **params: _in_groups(kernels.sort_ids, ids, **params),
    past_limits=_past_limits,
    keep_last=1,
    is_constant=True,
    multiple_results=True,
)
