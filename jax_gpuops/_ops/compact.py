"""Compaction: nonzero and compress."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.shapes import dense_strides, indexed_rank, with_size
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops import logic, truth
from jax_gpuops._ops.fill import fill_bytes
from jax_gpuops._ops.indexing_primitives import gather_p
from jax_gpuops._ops.reduce import reduce_truth

# The kernels give a block at least this many elements.
_LEAST_TILE = 8192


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
    # Past the axis a condition is false, and past the condition the axis is left out.
    missing = a.shape[axis] - condition.size
    is_true = lax.pad(logic.as_bool(condition, choice), False, [(0, missing, 0)])
    is_true = lax.expand_dims(is_true, [other for other in range(a.ndim) if other != axis])
    return compress_p(is_true, a, axis=axis, size=size, fill=fill, choice=choice)


def _scratch_bytes(condition: jax.Array, size: Any) -> Any:
    """A word for each tile, and alignment. A row that is one block's work needs none."""
    *batch, length = condition.shape
    if all(not arguments.is_symbolic(n) and n <= _LEAST_TILE for n in (length, size)):
        return 0
    return 8 * math.prod(batch) * (length // _LEAST_TILE + 1) + 256


def _gap(x: Aval, axis: int = -1) -> str | None:
    """Each mapped example takes at least a block of the grid."""
    rows = math.prod(with_size(x.shape, axis % x.ndim, 1))
    return (
        None
        if arguments.is_symbolic(rows) or rows < 2**30
        else f"{rows} mapped examples (under 2^30)"
    )


def _nonzero_signature(x: Aval, *, size: Any, dtype: np.dtype, **_: Any) -> Signature:
    return Signature((*x.shape[:-1], size), dtype, whole_axes=[[-1]], gap=_gap(x))


def _slots_xla(is_true: jax.Array, *, dtype: np.dtype, absent: Any = -1) -> jax.Array:
    return jnp.where(is_true, is_true.cumsum(-1, dtype=dtype) - 1, absent)


def _compact_xla(condition: jax.Array, values: jax.Array, size: Any, fill: Any) -> jax.Array:
    slots = _slots_xla(truth.is_true_xla(condition), dtype=arguments.index_dtype(), absent=size)

    @partial(jnp.vectorize, signature="(n),(n)->(size)")
    def place(slots: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.full(size, fill, values.dtype).at[slots].set(values, mode="drop")

    return place(slots, jnp.broadcast_to(values, slots.shape))


def _nonzero_xla(x: jax.Array, *, size: Any, dtype: np.dtype, fill: int) -> jax.Array:
    return _compact_xla(x, jnp.arange(x.shape[-1], dtype=dtype), size, fill)


def _nonzero_cuda(
    signature: Signature, x: jax.Array, *, size: Any, dtype: np.dtype, fill: int
) -> jax.Array:
    x = truth.testable(x)
    attributes = {
        "mask": truth.truth_mask(x.dtype),
        "fill": pattern(np.asarray(fill, dtype).tobytes()),
    }
    return custom_call(
        "nonzero_v1", signature, x, scratch_bytes=_scratch_bytes(x, size), **attributes
    )


nonzero_p = Operation(
    "nonzero",
    signature=_nonzero_signature,
    xla_lowering=_nonzero_xla,
    cuda_lowering=_nonzero_cuda,
    keep_last=1,
)


# slots_p(condition) is the inverse of nonzero_p: each true element's rank, and -1 for the others.


def _slots_cuda(signature: Signature, x: jax.Array, **_: Any) -> jax.Array:
    return custom_call("compress_slots_v1", signature, x, scratch_bytes=_scratch_bytes(x, 0))


slots_p = Operation(
    "compress_slots",
    signature=lambda x, *, dtype: Signature(x.shape, dtype, whole_axes=[[-1]], gap=_gap(x)),
    xla_lowering=_slots_xla,
    cuda_lowering=_slots_cuda,
    keep_last=1,
)


def _gather_by(
    locate: Callable[..., jax.Array],
    condition: jax.Array,
    x: jax.Array,
    axis: int,
    fill: bytes,
    choice: Choice,
) -> jax.Array:
    """Gathers at the places that `locate` finds in the condition, and reads `fill` for -1."""
    length = condition.shape[axis]
    is_short = not arguments.is_symbolic(length) and length < 2**31
    dtype = np.dtype(np.int32) if is_short else arguments.index_dtype()
    places = locate(jnp.moveaxis(condition, axis, -1), dtype=dtype, choice=choice)
    return gather_p(
        x, jnp.moveaxis(places, -1, axis), axis=axis, mode="drop", fill=fill, choice=choice
    )


# compress_p(condition, a) takes bools that are as long as `a` on `axis`. The other axes broadcast.


def _compress_signature(condition: Aval, a: Aval, *, axis: int, size: Any, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(*(with_size(x.shape, axis, size) for x in (condition, a)))
    return Signature(
        shape,
        a.dtype,
        a.weak_type,
        whole_axes=[[axis]] * 2,
        kernel_rank=indexed_rank(shape, axis, [a.shape], [with_size(condition.shape, axis, size)]),
        gap=_gap(condition, axis),
    )


def _is_one_pass(condition: jax.Array, a: jax.Array, axis: int) -> bool:
    return condition.shape[:-1] == a.shape[:-1] and axis == a.ndim - 1


def _compress_by_gather(
    implementation: Implementation,
    condition: jax.Array,
    a: jax.Array,
    axis: int,
    size: Any,
    fill: bytes,
) -> jax.Array:
    locate = partial(nonzero_p, size=size, fill=-1)
    return _gather_by(locate, condition, a, axis, fill, Choice("compress", implementation))


def _compress_xla(
    condition: jax.Array, a: jax.Array, *, axis: int, size: Any, fill: bytes
) -> jax.Array:
    if _is_one_pass(condition, a, axis):
        return _compact_xla(condition, a, size, np.frombuffer(fill, a.dtype)[0])
    return _compress_by_gather("xla", condition, a, axis, size, fill)


def _compress_cuda(
    signature: Signature, condition: jax.Array, a: jax.Array, *, axis: int, size: Any, fill: bytes
) -> jax.Array:
    if not _is_one_pass(condition, a, axis):
        return _compress_by_gather("cuda", condition, a, axis, size, fill)
    scratch_bytes = _scratch_bytes(a, size)
    return custom_call(
        "compress_v1", signature, condition, a, scratch_bytes=scratch_bytes, fill=pattern(fill)
    )


def _compress_jvp_rule(
    tangent: jax.Array, _: Any, condition: jax.Array, a: Any, *, fill: bytes, **params: Any
) -> jax.Array:
    return compress_p(condition, tangent, fill=bytes(len(fill)), **params)


def _compress_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, a: Any, *, axis: int, choice: Choice, **_: Any
) -> Any:
    terms = expand_p(condition, cotangent, axis=axis, choice=choice)
    return None, sums.unbroadcast(terms, a.aval.shape)


compress_p = Operation(
    "compress",
    signature=_compress_signature,
    xla_lowering=_compress_xla,
    cuda_lowering=_compress_cuda,
    keep_last=1,
    axis_params=["axis"],
    jvp_rules=[None, _compress_jvp_rule],
    transpose_rule=_compress_transpose_rule,
)


# expand_p(condition, kept) is the transpose: it puts `kept` back at the true places, among zeros.


def _expand_signature(condition: Aval, kept: Aval, *, axis: int) -> Signature:
    return _compress_signature(condition, kept, axis=axis, size=condition.shape[axis])


def _expand_by_gather(
    implementation: Implementation, condition: jax.Array, kept: jax.Array, *, axis: int
) -> jax.Array:
    zero = bytes(kept.dtype.itemsize)
    return _gather_by(slots_p, condition, kept, axis, zero, Choice("compress", implementation))


def _expand_cuda(
    signature: Signature, condition: jax.Array, kept: jax.Array, *, axis: int
) -> jax.Array:
    if not _is_one_pass(condition, kept, axis):
        return _expand_by_gather("cuda", condition, kept, axis=axis)
    scratch_bytes = _scratch_bytes(condition, 0)
    return custom_call("expand_v1", signature, condition, kept, scratch_bytes=scratch_bytes)


def _expand_transpose_rule(
    cotangent: jax.Array, condition: jax.Array, kept: Any, *, axis: int, choice: Choice
) -> Any:
    size, zero = kept.aval.shape[axis], bytes(cotangent.dtype.itemsize)
    terms = compress_p(condition, cotangent, axis=axis, size=size, fill=zero, choice=choice)
    return None, sums.unbroadcast(terms, kept.aval.shape)


expand_p = Operation(
    "expand",
    signature=_expand_signature,
    xla_lowering=partial(_expand_by_gather, "xla"),
    cuda_lowering=_expand_cuda,
    keep_last=1,
    axis_params=["axis"],
    linear_in=[1],
    transpose_rule=_expand_transpose_rule,
)
