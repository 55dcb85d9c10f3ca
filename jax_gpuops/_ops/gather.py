"""gather, on a primitive that is np.take_along_axis with broadcasting."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.operation import (
    Implementation,
    Operation,
    align_mapped_axes,
    zeros_like_primal,
)
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops import modes, xla_indexing
from jax_gpuops._ops.modes import Mode


def gather(
    data: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    *,
    mode: Mode = None,
    fill_value: Any = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[i..., j..., k...] = data[i..., indices[j...], k...]`: `np.take`, ONNX Gather.

    Args:
      data: an array of any dtype.
      indices: integers of any dtype and rank. A negative one counts from the end.
      axis: the axis of `data` that the axes of `indices` replace.
      mode: what an index outside `[-n, n)` does. `"fill"` reads `fill_value`, `"clip"` the nearest
        end and `"wrap"` the index modulo `n`. `"raise"` raises `IndexError`, and `"check"` reports
        through checkify. `None` is `"raise"`, or `"fill"` if `indices` is traced or `fill_value`
        is given.
      fill_value: a static scalar. The default is NaN for floats, the lowest value for signed
        integers, the highest for unsigned ones and True for bool.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Example:
      >>> gather([10, 20, 30], [[2, 0], [-1, 7]], fill_value=0).tolist()
      [[30, 10], [30, 0]]
    """
    arguments.check_implementation("gather", implementation)
    data = arguments.as_array("gather", "data", data)
    axis = arguments.as_axis("gather", axis, arguments.rank_of(data))
    size, has_fill_value = data.shape[axis], fill_value is not None
    if size == 0 and mode is None and not has_fill_value:
        mode = "clip"  # Which refuses every index, traced or not.
    indices, kernel_mode = modes.apply_mode(
        "gather", indices, size, mode, has_fill_value=has_fill_value
    )
    fill = modes.fill_bytes("gather", fill_value, data.dtype)
    return _gather(data, indices, axis, kernel_mode, fill, implementation)


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _gather(
    data: jax.Array, indices: jax.Array, axis: int, mode: str, fill: bytes, implementation: Any
) -> jax.Array:
    # The last axis of the indices lines up with `axis`, and data is broadcast along their others.
    index_rank, inner_rank = max(indices.ndim, 1), data.ndim - 1 - axis
    table = lax.expand_dims(data, range(axis, axis + index_rank - 1))
    aligned = lax.expand_dims(indices, range(indices.ndim, indices.ndim + inner_rank))
    result = gather_p(
        table,
        arguments.with_rank(aligned, table.ndim),
        axis=table.ndim - 1 - inner_rank,
        mode=mode,
        fill=fill,
        implementation=implementation,
    )
    return result if indices.ndim else lax.squeeze(result, [axis])


def _gather_signature(data: Aval, indices: Aval, *, axis: int, **_: Any) -> Signature:
    rows = (*data.shape[:axis], 1, *data.shape[axis + 1 :])
    shape = lax.broadcast_shapes(rows, indices.shape)
    return Signature(shape, data.dtype, data.weak_type, whole_axes=[[axis]])


def _gather_xla(data: jax.Array, indices: jax.Array, *, axis: int, mode: str, fill: bytes) -> Any:
    positions = modes.resolve(indices, data.shape[axis], mode)
    fill_value = np.frombuffer(fill, data.dtype)[0] if mode == "fill" else None
    return xla_indexing.take(data, positions, axis, fill_value)


def _gather_cuda(
    signature: Signature, data: jax.Array, indices: jax.Array, *, axis: int, mode: str, fill: bytes
) -> jax.Array:
    fill_low, fill_high = np.frombuffer(fill * (16 // len(fill)), np.int64).tolist()
    return custom_call(
        "gather_v1",
        signature,
        data,
        indices,
        axis=data.ndim - 1 - axis,
        mode=modes.KERNEL_MODES.index(mode),
        fill_low=fill_low,
        fill_high=fill_high,
    )


def _gather_batching_rule(operands: Any, axes: Any, *, axis: int, **params: Any) -> Any:
    aligned, place = align_mapped_axes(operands, axes)
    return gather_p(*aligned, axis=axis + (place <= axis), **params), place


def _gather_jvp_rule(
    tangent: jax.Array, _: Any, data: Any, indices: jax.Array, *, fill: bytes, **params: Any
) -> jax.Array:
    return gather_p(tangent, indices, fill=bytes(len(fill)), **params)


def _gather_transpose_rule(
    cotangent: jax.Array, data: Any, indices: jax.Array, *, axis: int, mode: str, **_: Any
) -> Any:
    positions = modes.resolve(indices, data.aval.shape[axis], mode)
    return xla_indexing.add_at(zeros_like_primal(data), positions, cotangent, axis), None


gather_p = Operation(
    "gather",
    signature=_gather_signature,
    xla_lowering=_gather_xla,
    cuda_lowering=_gather_cuda,
    batching_rule=_gather_batching_rule,
    jvp_rules=[_gather_jvp_rule, None],
    transpose_rule=_gather_transpose_rule,
)
