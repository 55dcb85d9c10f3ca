"""The two primitives behind embedding_bag. Together they are closed under differentiation.

Matrices are `(..., rows, width)`, lists of entries are `(..., entries, 1)`, and leading axes
broadcast. An entry names a row of each of two matrices. A negative row leaves the entry out, as
does a second row past the end; a first row past the end reads `fill`, which is held in the
weights' dtype, so that it outlasts a widening of the matrix.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import Operation, is_undefined_primal
from jax_gpuops._core.shapes import indexed_rank
from jax_gpuops._core.signature import Aval, Shape, Signature
from jax_gpuops._ops import modes, scatter_plan, xla_indexing
from jax_gpuops._ops.scatter_plan import Method


def weight_dtype(dtype: np.dtype) -> np.dtype:
    is_narrow_integer = jnp.issubdtype(dtype, jnp.integer) and dtype.itemsize < 4
    return np.dtype(np.int32) if is_narrow_integer else sums.accumulator_dtype(dtype)


def _entries_shape(matrices: Any, lists: Any) -> Shape:
    return lax.broadcast_shapes(
        *((*x.shape[:-2], 1, 1) for x in matrices), *(x.shape for x in lists)
    )


def _rows_xla(matrix: jax.Array, rows: jax.Array, fill: Any) -> jax.Array:
    positions = modes.resolve(rows, matrix.shape[-2], "drop")
    return xla_indexing.take(matrix, positions, matrix.ndim - 2, fill).astype(
        weight_dtype(matrix.dtype)
    )


def _value(fill: bytes, matrix: jax.Array) -> np.ndarray:
    return np.frombuffer(fill, weight_dtype(matrix.dtype)).astype(matrix.dtype)


def _zero(fill: bytes) -> bytes:
    return bytes(len(fill))


# row_sums_p(matrix, weights, sources, targets): out[targets[e]] += weights[e] * matrix[sources[e]].
# The result has `size` rows, and size 1 on the `summed` axes. `orders` holds, for the sources and
# for the targets, the Method that a scatter to them may use. `count_back` says for each whether a
# negative row counts from the end instead, which spares plain indices a pass to resolve them.


def _resolved(rows: jax.Array, size: Any, counts_back: bool) -> jax.Array:
    return modes.resolve(rows, size, "fill") if counts_back else rows


def _row_sums_signature(
    matrix: Aval, *lists: Aval, size: Any, summed: tuple[int, ...], **_: Any
) -> Signature:
    entries, width = _entries_shape([matrix], lists), matrix.shape[-1]
    shape = (*sums.reduced_shape(entries[:-2], summed), size, width)
    rank = indexed_rank(
        (*entries[:-1], width), matrix.ndim - 2, [matrix.shape, shape], [x.shape for x in lists]
    )
    return Signature(
        shape, matrix.dtype, whole_axes=[[-2, -1]] * 4, kernel_rank=rank, summed_axes=summed
    )


def _row_sums_xla(
    matrix: jax.Array,
    weights: jax.Array,
    sources: jax.Array,
    targets: jax.Array,
    *,
    fill: bytes,
    orders: Any,
    count_back: tuple[bool, bool] = (False, False),
    **params: Any,
) -> jax.Array:
    sources = _resolved(sources, matrix.shape[-2], count_back[0])
    lists = (weights, sources, targets)
    rows = _rows_xla(matrix, sources, _value(fill, matrix)[0])
    terms = jnp.where(sources < 0, 0, weights * rows)
    terms = jnp.broadcast_to(terms, (*_entries_shape([matrix], lists)[:-1], matrix.shape[-1]))
    if orders[1] == Method.PRESORTED_COMPLETE and params["size"] == 1:
        return terms.sum((*params["summed"], -2), keepdims=True).astype(matrix.dtype)
    zeros = jnp.zeros(_row_sums_signature(matrix, *lists, **params).shape, terms.dtype)  # type: ignore[arg-type]
    positions = modes.resolve(targets, params["size"], "fill" if count_back[1] else "drop")
    return xla_indexing.add_at(zeros, positions, terms, matrix.ndim - 2).astype(matrix.dtype)


def _row_sums_cuda(
    signature: Signature,
    matrix: jax.Array,
    *lists: jax.Array,
    fill: bytes,
    orders: Any,
    summed: tuple[int, ...],
    count_back: tuple[bool, bool] = (False, False),
    **_: Any,
) -> jax.Array:
    def run(signature: Signature, matrix: jax.Array, *lists: jax.Array) -> jax.Array:
        shape, listed = _entries_shape([matrix], lists), _entries_shape([], lists)
        entries = math.prod(shape)
        ids = math.prod(shape[a] if a in summed else size for a, size in enumerate(listed))
        method = Method.SORT if summed else orders[1]
        plan = scatter_plan.plan_row_sums(
            method, signature.shape, matrix.shape, entries, ids, matrix.dtype
        )
        return custom_call(
            "weighted_row_sums_v2",
            signature,
            matrix,
            *lists,
            scratch_bytes=plan.scratch_bytes,
            sources_count_back=count_back[0],
            targets_count_back=count_back[1],
            method=int(plan.method),
            fill=pattern(_value(fill, matrix).tobytes()),
        )

    return sums.without_float8(run, signature, matrix, *lists)


def _row_sums_matrix_jvp_rule(
    tangent: jax.Array, _: Any, matrix: Any, *lists: Any, fill: bytes, **params: Any
) -> jax.Array:
    return row_sums_p(tangent, *lists, fill=_zero(fill), **params)


def _row_sums_weights_jvp_rule(
    tangent: jax.Array, _: Any, matrix: Any, weights: Any, *rows: Any, **params: Any
) -> jax.Array:
    return row_sums_p(matrix, tangent, *rows, **params)


def _sums_for(primal: Any, *operands: jax.Array, **params: Any) -> jax.Array:
    """Row sums in the shape of a matrix that is being transposed."""
    shape, entries = primal.aval.shape, _entries_shape(operands[:1], operands[1:])
    summed = sums.broadcast_axes(shape[:-2], entries)
    return sums.unbroadcast(row_sums_p(*operands, size=shape[-2], summed=summed, **params), shape)


def _row_sums_transpose_rule(
    cotangent: jax.Array,
    matrix: Any,
    weights: Any,
    sources: Any,
    targets: Any,
    *,
    fill: bytes,
    orders: Any,
    choice: Choice,
    count_back: tuple[bool, bool] = (False, False),
    **_: Any,
) -> Any:
    if is_undefined_primal(weights):
        dots = row_dots_p(
            matrix,
            cotangent,
            _resolved(sources, matrix.shape[-2], count_back[0]),
            _resolved(targets, cotangent.shape[-2], count_back[1]),
            fill=fill,
            orders=orders,
            choice=choice,
        )
        return None, sums.unbroadcast(dots, weights.aval.shape), None, None
    params = {
        "fill": _zero(fill),
        "orders": orders[::-1],
        "count_back": count_back[::-1],
        "choice": choice,
    }
    return _sums_for(matrix, cotangent, weights, targets, sources, **params), None, None, None


row_sums_p = Operation(
    "embedding_bag",
    signature=_row_sums_signature,
    xla_lowering=_row_sums_xla,
    cuda_lowering=_row_sums_cuda,
    keep_last=2,
    axis_params=["summed"],
    jvp_rules=[_row_sums_matrix_jvp_rule, _row_sums_weights_jvp_rule, None, None],
    transpose_rule=_row_sums_transpose_rule,
)


# row_dots_p(a, b, a_rows, b_rows): out[e] = a[a_rows[e]] . b[b_rows[e]].


def _row_dots_signature(a: Aval, b: Aval, *lists: Aval, **_: Any) -> Signature:
    shape = _entries_shape([a, b], lists)
    rank = indexed_rank(shape, a.ndim - 2, [a.shape, b.shape], [x.shape for x in lists])
    return Signature(shape, weight_dtype(a.dtype), whole_axes=[[-2, -1]] * 2, kernel_rank=rank)


def _row_dots_xla(
    a: jax.Array, b: jax.Array, a_rows: jax.Array, b_rows: jax.Array, *, fill: bytes, **_: Any
) -> jax.Array:
    products = _rows_xla(a, a_rows, _value(fill, a)[0]) * _rows_xla(b, b_rows, 0)
    counts = (a_rows >= 0) & (b_rows >= 0) & (b_rows < b.shape[-2])
    return jnp.where(counts, products.sum(-1, keepdims=True), 0)


def _row_dots_cuda(signature: Signature, *operands: jax.Array, fill: bytes, **_: Any) -> jax.Array:
    def run(signature: Signature, *operands: jax.Array) -> jax.Array:
        value = _value(fill, operands[0])
        return custom_call("row_dots_v1", signature, *operands, fill=pattern(value.tobytes()))

    return sums.without_float8(run, signature, *operands)


def _row_dots_a_jvp_rule(
    tangent: jax.Array, _: Any, a: Any, *others: Any, fill: bytes, **params: Any
) -> jax.Array:
    return row_dots_p(tangent, *others, fill=_zero(fill), **params)


def _row_dots_b_jvp_rule(
    tangent: jax.Array, _: Any, a: Any, b: Any, *lists: Any, **params: Any
) -> jax.Array:
    return row_dots_p(a, tangent, *lists, **params)


def _row_dots_transpose_rule(
    cotangent: jax.Array,
    a: Any,
    b: Any,
    a_rows: Any,
    b_rows: Any,
    *,
    fill: bytes,
    orders: Any,
    **params: Any,
) -> Any:
    if is_undefined_primal(b):
        return (
            None,
            _sums_for(b, a, cotangent, a_rows, b_rows, fill=fill, orders=orders, **params),
            None,
            None,
        )
    to_a = _sums_for(
        a, b, cotangent, b_rows, a_rows, fill=_zero(fill), orders=orders[::-1], **params
    )
    return to_a, None, None, None


row_dots_p = Operation(
    "embedding_bag_weight_gradient",
    signature=_row_dots_signature,
    xla_lowering=_row_dots_xla,
    cuda_lowering=_row_dots_cuda,
    keep_last=2,
    jvp_rules=[_row_dots_a_jvp_rule, _row_dots_b_jvp_rule, None, None],
    transpose_rule=_row_dots_transpose_rule,
)
