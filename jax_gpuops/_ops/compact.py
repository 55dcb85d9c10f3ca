"""Compaction: nonzero and compress. Their primitives work along the last axis."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.batching import align_mapped_axes
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.shapes import dense_strides
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops import indexing, logic, truth
from jax_gpuops._ops.fill import fill_bytes
from jax_gpuops._ops.indexing_primitives import gather_p, scatter_into
from jax_gpuops._ops.reduce import reduce_truth


def nonzero(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Any = 0,
    implementation: Implementation = None,
) -> tuple[jax.Array, ...]:
    """The indices of the true or non-zero elements, in row-major order: an array for each axis.

    Args:
      a: an array of any dtype, with at least one axis.
      size: the static length of the results, which are cut short or filled up to it. Without it,
        `a` must not be traced, and the call waits for the count.
      fill_value: a static integer, or a tuple with one for each axis.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> [x.tolist() for x in nonzero([[0, 3], [4, 0]], size=3, fill_value=-1)]
      [[0, 1, -1], [1, 0, -1]]
    """
    choice = choose("nonzero", implementation)
    a = arguments.as_condition("nonzero", "a", a)
    rank = arguments.rank_of(a)
    if rank == 0:
        raise ValueError("nonzero: a must have at least one axis; got a scalar")
    arguments.check_indexable("nonzero", "the size of a", a.size)
    values = fill_value if isinstance(fill_value, tuple) else (fill_value,) * rank
    if len(values) != rank:
        raise ValueError(
            f"nonzero: fill_value must be a scalar or a tuple of {rank}; got {fill_value!r}"
        )
    dtype = arguments.index_dtype()
    fills = tuple(fill_bytes("nonzero", 0 if x is None else x, dtype) for x in values)
    return _nonzero(a, _result_size("nonzero", "a", a, size, choice), fills, choice)


def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: Any = 0,
    implementation: Implementation = None,
) -> jax.Array:
    """The slices of `a` along `axis` at which `condition` is true, in order.

    Args:
      condition: flat. If it is shorter than the axis the rest is false; if longer, it must be.
      a: an array of any dtype.
      axis: the axis to select along; `None` flattens `a` first.
      size: as in `nonzero`.
      fill_value: a static scalar.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> compress([True, False, True], [[1, 2, 3], [4, 5, 6]], axis=1).tolist()
      [[1, 3], [4, 6]]
    """
    choice = choose("compress", implementation)
    condition, a = (
        arguments.as_condition("compress", "condition", condition),
        arguments.as_array("compress", "a", a),
    )
    a = np.asarray(a) if arguments.rank_of(a) == 0 and not isinstance(a, jax.Array) else a
    if arguments.rank_of(condition) != 1:
        raise ValueError(f"compress: condition must be flat; got shape {np.shape(condition)}")
    axis = None if axis is None else arguments.as_axis("compress", axis, a.ndim)
    length = a.size if axis is None else a.shape[axis]
    arguments.check_indexable("compress", "the length of the axis", length)
    is_known = not arguments.is_traced(condition) and not arguments.is_symbolic(length)
    if is_known and condition.size > length and np.asarray(condition)[length:].any():
        raise ValueError(
            f"compress: condition must be false past the axis's {length} entries; "
            f"got {condition.size} with a true one there"
        )
    size = _result_size("compress", "condition", condition, size, choice)
    fill = fill_bytes("compress", 0 if fill_value is None else fill_value, a.dtype)
    return _compress(condition, a, axis, size, fill, choice)


def _result_size(function: str, name: str, x: Any, size: Any, choice: Choice) -> Any:
    if size is not None:
        return arguments.as_size(function, "size", size)
    if arguments.is_traced(x):
        raise TypeError(
            f"{function}: size must be a static integer when {name} is traced; got None"
        )
    with jax.ensure_compile_time_eval():
        return int(reduce_truth("count_nonzero", x, tuple(range(x.ndim)), False, choice))


@partial(jax.jit, static_argnums=(1, 2, 3))
def _nonzero(a: jax.Array, size: Any, fills: tuple[bytes, ...], choice: Choice) -> Any:
    dtype = arguments.index_dtype()
    values = [int(np.frombuffer(fill, dtype)[0]) for fill in fills]
    fill = values[0] if a.ndim == 1 else -1
    flat = nonzero_p(a.ravel(), size=size, dtype=dtype, fill=fill, choice=choice)
    if a.ndim == 1:
        return (flat,)
    return tuple(
        jnp.where(flat < 0, value, flat // stride % length)
        for value, stride, length in zip(values, dense_strides(a.shape), a.shape, strict=True)
    )


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _compress(
    condition: jax.Array,
    a: jax.Array,
    axis: int | None,
    size: Any,
    fill: bytes,
    choice: Choice,
) -> jax.Array:
    if axis is None:
        a, axis = a.ravel(), 0
    params = {"size": size, "fill": fill, "choice": choice}
    if a.shape == condition.shape:
        return compress_p(logic.as_bool(condition, choice), a, **params)
    positions = _positions(condition, size, choice)
    a, positions, axis = indexing.align_for_take(a, positions, axis)
    return gather_p(a, positions, axis=axis, mode="drop", fill=fill, is_sorted=True, choice=choice)


def _positions(condition: jax.Array, size: Any, choice: Choice) -> jax.Array:
    return nonzero_p(condition, size=size, dtype=arguments.index_dtype(), fill=-1, choice=choice)


def _scratch_bytes(condition: jax.Array) -> Any:
    """A word for each tile, which is never shorter than 8,192 elements, and alignment."""
    *batch, length = condition.shape
    return 8 * math.prod(batch) * (length // 8192 + 1) + 256


def _gap(x: Aval) -> str | None:
    """Each mapped example takes at least a block of the grid."""
    rows = math.prod(x.shape[:-1])
    return (
        None
        if arguments.is_symbolic(rows) or rows < 2**30
        else f"{rows} mapped examples (under 2^30)"
    )


def _nonzero_signature(x: Aval, *, size: Any, dtype: np.dtype, **_: Any) -> Signature:
    return Signature((*x.shape[:-1], size), dtype, whole_axes=[[-1]], gap=_gap(x))


def _compact_xla(condition: jax.Array, values: jax.Array, size: Any, fill: Any) -> jax.Array:
    is_true = truth.is_true_xla(condition)
    slots = jnp.where(is_true, is_true.cumsum(-1, dtype=arguments.index_dtype()) - 1, size)

    @partial(jnp.vectorize, signature="(n),(n)->(size)")
    def place(slots: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.full(size, fill, values.dtype).at[slots].set(values, mode="drop")

    return place(slots, jnp.broadcast_to(values, slots.shape))


def _nonzero_xla(x: jax.Array, *, size: Any, dtype: np.dtype, fill: int) -> jax.Array:
    return _compact_xla(x, jnp.arange(x.shape[-1], dtype=dtype), size, fill)


def _nonzero_cuda(
    signature: Signature, x: jax.Array, *, dtype: np.dtype, fill: int, **_: Any
) -> jax.Array:
    x = truth.testable(x)
    attributes = {
        "mask": truth.truth_mask(x.dtype),
        "fill": pattern(np.asarray(fill, dtype).tobytes()),
    }
    return custom_call("nonzero_v1", signature, x, scratch_bytes=_scratch_bytes(x), **attributes)


nonzero_p = Operation(
    "nonzero",
    signature=_nonzero_signature,
    xla_lowering=_nonzero_xla,
    cuda_lowering=_nonzero_cuda,
    keep_last=1,
)


# compress_p takes a condition and values of one shape.


def _compress_signature(condition: Aval, a: Aval, *, size: Any, **_: Any) -> Signature:
    return Signature(
        (*a.shape[:-1], size), a.dtype, a.weak_type, whole_axes=[[-1]] * 2, gap=_gap(a)
    )


def _compress_xla(condition: jax.Array, a: jax.Array, *, size: Any, fill: bytes) -> jax.Array:
    return _compact_xla(condition, a, size, np.frombuffer(fill, a.dtype)[0])


def _compress_cuda(
    signature: Signature, condition: jax.Array, a: jax.Array, *, fill: bytes, **_: Any
) -> jax.Array:
    return custom_call(
        "compress_v1", signature, condition, a, scratch_bytes=_scratch_bytes(a), fill=pattern(fill)
    )


def _compress_by_gather(
    condition: jax.Array, a: jax.Array, *, size: Any, choice: Choice, **params: Any
) -> jax.Array:
    positions = _positions(condition, size, choice)
    return gather_p(
        a, positions, axis=a.ndim - 1, mode="drop", is_sorted=True, choice=choice, **params
    )


def _compress_batching_rule(operands: Any, axes: Any, **params: Any) -> Any:
    (condition, a), place = align_mapped_axes(operands, axes, keep_last=1)
    compact = compress_p if condition.shape == a.shape else _compress_by_gather
    return compact(condition, a, **params), place


def _compress_jvp_rule(
    tangent: jax.Array, _: Any, condition: jax.Array, a: Any, *, fill: bytes, **params: Any
) -> jax.Array:
    return compress_p(condition, tangent, fill=bytes(len(fill)), **params)


def _compress_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, a: Any, *, size: Any, choice: Choice, **_: Any
) -> Any:
    positions = _positions(condition, size, choice)
    return None, scatter_into(
        a.aval.shape,
        cotangent,
        positions,
        axis=cotangent.ndim - 1,
        is_sorted=True,
        mode="drop",
        choice=choice,
    )


compress_p = Operation(
    "compress",
    signature=_compress_signature,
    xla_lowering=_compress_xla,
    cuda_lowering=_compress_cuda,
    batching_rule=_compress_batching_rule,
    jvp_rules=[None, _compress_jvp_rule],
    transpose_rule=_compress_transpose_rule,
)
