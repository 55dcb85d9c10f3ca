"""The two primitives behind embedding_bag. Together they are closed under differentiation.

Matrices are `(..., rows, width)`, lists of entries are `(..., entries, 1)`, and leading axes
broadcast. An entry names a row of each of two matrices. A negative row leaves the entry out, as
does a second row past the end; a first row past the end reads `fill`, which is held in the
weights' dtype, so that it outlasts a widening of the matrix.
"""

from typing import Any

import jax

from jax_gpuops._core import sums
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import Cotangents, Operation, UndefinedPrimal, is_undefined_primal
from jax_gpuops._core.shapes import indexed_rank
from jax_gpuops._core.signature import Aval, Signature, Size
from jax_gpuops._ops.bag import kernels, xla
from jax_gpuops._ops.bag.entries import entries_shape, resolved, weight_dtype
from jax_gpuops._ops.indexing.scatter_plan import Order

# row_sums_p(matrix, weights, sources, targets): out[targets[e]] += weights[e] * matrix[sources[e]].
# The result has `size` rows, and size 1 on the `summed_axes`. Two parameters are pairs, for the
# sources and for the targets: `orders` says what is known of their order, and `count_back` whether
# a negative row counts from the end instead. That spares plain indices a pass to resolve them.


def _row_sums_signature(
    matrix: Aval, *lists: Aval, size: Size, summed_axes: tuple[int, ...], **_: Any
) -> Signature:
    entries, width = entries_shape([matrix], lists), matrix.shape[-1]
    shape = (*sums.reduced_shape(entries[:-2], summed_axes), size, width)
    rank = indexed_rank(
        (*entries[:-1], width), matrix.ndim - 2, [matrix.shape, shape], [x.shape for x in lists]
    )
    return Signature(
        shape, matrix.dtype, whole_axes=[[-2, -1]] * 4, kernel_rank=rank, reduced_axes=summed_axes
    )


def _row_sums_matrix_jvp_rule(
    tangent: jax.Array,
    _: jax.Array,
    matrix: jax.Array,
    *lists: jax.Array,
    fill: Scalar,
    **params: Any,
) -> jax.Array:
    return row_sums_p(tangent, *lists, fill=Scalar.zero(fill.dtype), **params)


def _row_sums_weights_jvp_rule(
    tangent: jax.Array,
    _: jax.Array,
    matrix: jax.Array,
    weights: jax.Array,
    *rows: jax.Array,
    **params: Any,
) -> jax.Array:
    return row_sums_p(matrix, tangent, *rows, **params)


def _sums_for(primal: UndefinedPrimal, *operands: jax.Array, **params: Any) -> jax.Array:
    """Row sums in the shape of a matrix that is being transposed."""
    shape, entries = primal.aval.shape, entries_shape(operands[:1], operands[1:])
    summed_axes = sums.broadcast_axes(shape[:-2], entries)
    return sums.unbroadcast(
        row_sums_p(*operands, size=shape[-2], summed_axes=summed_axes, **params), shape
    )


def _row_sums_transpose_rule(
    cotangent: jax.Array,
    matrix: Any,
    weights: Any,
    sources: jax.Array,
    targets: jax.Array,
    *,
    fill: Scalar,
    orders: tuple[Order, Order],
    choice: Choice,
    count_back: tuple[bool, bool] = (False, False),
    **_: Any,
) -> Cotangents:
    if is_undefined_primal(weights):
        dots = row_dots_p(
            matrix,
            cotangent,
            resolved(sources, matrix.shape[-2], count_back[0]),
            resolved(targets, cotangent.shape[-2], count_back[1]),
            fill=fill,
            orders=orders,
            choice=choice,
        )
        return None, sums.unbroadcast(dots, weights.aval.shape), None, None
    params = {
        "fill": Scalar.zero(fill.dtype),
        "orders": orders[::-1],
        "count_back": count_back[::-1],
        "choice": choice,
    }
    return _sums_for(matrix, cotangent, weights, targets, sources, **params), None, None, None


row_sums_p = Operation(
    "embedding_bag",
    signature=_row_sums_signature,
    xla_lowering=xla.row_sums,
    cuda_lowering=kernels.row_sums,
    keep_last=2,
    axis_params=["summed_axes"],
    jvp_rules=[_row_sums_matrix_jvp_rule, _row_sums_weights_jvp_rule, None, None],
    transpose_rule=_row_sums_transpose_rule,
)


# row_dots_p(a, b, a_rows, b_rows): out[e] = a[a_rows[e]] . b[b_rows[e]].


def _row_dots_signature(a: Aval, b: Aval, *lists: Aval, **_: Any) -> Signature:
    shape = entries_shape([a, b], lists)
    rank = indexed_rank(shape, a.ndim - 2, [a.shape, b.shape], [x.shape for x in lists])
    return Signature(shape, weight_dtype(a.dtype), whole_axes=[[-2, -1]] * 2, kernel_rank=rank)


def _row_dots_a_jvp_rule(
    tangent: jax.Array, _: jax.Array, a: jax.Array, *others: jax.Array, fill: Scalar, **params: Any
) -> jax.Array:
    return row_dots_p(tangent, *others, fill=Scalar.zero(fill.dtype), **params)


def _row_dots_b_jvp_rule(
    tangent: jax.Array, _: jax.Array, a: jax.Array, b: jax.Array, *lists: jax.Array, **params: Any
) -> jax.Array:
    return row_dots_p(a, tangent, *lists, **params)


def _row_dots_transpose_rule(
    cotangent: jax.Array,
    a: Any,
    b: Any,
    a_rows: jax.Array,
    b_rows: jax.Array,
    *,
    fill: Scalar,
    orders: tuple[Order, Order],
    **params: Any,
) -> Cotangents:
    if is_undefined_primal(b):
        return (
            None,
            _sums_for(b, a, cotangent, a_rows, b_rows, fill=fill, orders=orders, **params),
            None,
            None,
        )
    to_a = _sums_for(
        a, b, cotangent, b_rows, a_rows, fill=Scalar.zero(fill.dtype), orders=orders[::-1], **params
    )
    return to_a, None, None, None


row_dots_p = Operation(
    "embedding_bag_weight_gradient",
    signature=_row_dots_signature,
    xla_lowering=xla.row_dots,
    cuda_lowering=kernels.row_dots,
    keep_last=2,
    jvp_rules=[_row_dots_a_jvp_rule, _row_dots_b_jvp_rule, None, None],
    transpose_rule=_row_dots_transpose_rule,
)
