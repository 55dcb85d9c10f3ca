"""One ordinary call of each function, for the tests that hold for all of them."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

import jax_gpuops as ops
import references
from support import random_array, random_indices, summable_array


@dataclass(frozen=True)
class Call:
    target: str
    function: Callable  # (*operands, implementation)
    reference: Callable
    # Those whose first axis has size 8 are batched along it, and the others are shared.
    operands: tuple


def _floats(*shape):
    return random_array(shape, np.float32)


def _terms(*shape):
    return summable_array(shape, np.float32)


CALLS = {
    "diag_gather": Call(
        "diag_gather_v1",
        lambda x, **kw: ops.diag_gather(x, 4, 5, **kw),
        lambda x: references.diag_gather(x, 4, 5),
        (_floats(8, 2, 5, 9),),
    ),
    "diag_scatter": Call(
        "diag_scatter_v1",
        lambda y, **kw: ops.diag_scatter(y, 4, 9, **kw),
        lambda y: references.diag_scatter(y, 4, 9),
        (_floats(8, 5, 5),),
    ),
    "gather rows of a shared table": Call(
        "gather_v1",
        ops.gather,
        references.gather,
        (_floats(12, 6), random_indices((8, 3), -12, 12)),
    ),
    "gather elements of a shared table": Call(
        "gather_v1", ops.gather, references.gather, (_floats(12), random_indices(8, 0, 12))
    ),
    "gather shared columns": Call(
        "gather_v1",
        lambda x, i, **kw: ops.gather(x, i, 1, **kw),
        lambda x, i: references.gather(x, i, 1),
        (_floats(8, 12), random_indices(5, 0, 12)),
    ),
    "take_along_axis": Call(
        "gather_v1",
        ops.take_along_axis,
        references.take_along_axis,
        (_floats(8, 12), random_indices((8, 5), 0, 12)),
    ),
    "scatter_add at shared columns": Call(
        "scatter_add_v1",
        lambda x, i, u, **kw: ops.scatter_add(x, i, u, 1, **kw),
        lambda x, i, u: references.scatter_add(x, i, u, 1).astype(x.dtype),
        (_terms(8, 12), random_indices(5, 0, 12), _terms(8, 5)),
    ),
    "scatter_add_along_axis": Call(
        "scatter_add_v1",
        ops.scatter_add_along_axis,
        lambda x, i, u: references.scatter_add_along_axis(x, i, u).astype(x.dtype),
        (_terms(8, 30000), random_indices((8, 5), 0, 3), _terms(8, 5)),
    ),
    "segment_sum under vmap": Call(
        "scatter_add_v1",
        lambda x, i, **kw: jax.vmap(lambda x, i: ops.segment_sum(x, i, 3, **kw))(x, i),
        lambda x, i: np.float32(
            [references.segment_sum(*pair, 3) for pair in zip(x, i, strict=True)]
        ),
        (_terms(8, 5, 2), random_indices((8, 5), 0, 3)),
    ),
    "embedding_bag": Call(
        "weighted_row_sums_v1",
        ops.embedding_bag,
        lambda x, i: references.embedding_bag(x, i).astype(x.dtype),
        (_terms(12, 6), random_indices((8, 3), 0, 12)),
    ),
    "where with a shared mask": Call(
        "where_v1",
        lambda x, c, **kw: ops.where(c, x, -1.0, **kw),
        lambda x, c: np.where(c, x, -1.0),
        (_floats(8, 6), _floats(6) > 0),
    ),
    "logical_xor": Call(
        "logical_v1", ops.logical_xor, np.logical_xor, (_floats(8, 6) > 0, _floats(6) > 0)
    ),
    "logical_not": Call("to_bool_v1", ops.logical_not, np.logical_not, (_floats(8, 6) > 0,)),
    "astype": Call(
        "from_bool_v1", lambda x, **kw: ops.astype(x, "f2", **kw), np.float16, (_floats(8, 6) > 0,)
    ),
    "any": Call(
        "reduce_truth_v1",
        lambda x, **kw: ops.any(x, 1, **kw),
        lambda x: x.any(1),
        (_floats(8, 2, 3) > 0,),
    ),
    "allclose under vmap": Call(
        "allclose_v1",
        lambda a, b, **kw: jax.vmap(lambda a: ops.allclose(a, b, 0, 1, **kw))(a),
        lambda a, b: np.isclose(a, b, 0, 1).all(1),
        (_floats(8, 2), _floats(2)),
    ),
    "nonzero under vmap": Call(
        "nonzero_v1",
        lambda x, **kw: jax.vmap(lambda x: ops.nonzero(x, size=1, **kw)[0])(x),
        lambda x: np.int32(x.argmax(1, keepdims=True)),
        (_floats(8, 6) > 0,),
    ),
    "compress under vmap": Call(
        "compress_v1",
        lambda x, c, **kw: jax.vmap(lambda x, c: ops.compress(c, x, size=1, **kw))(x, c),
        lambda x, c: np.take_along_axis(x, c.argmax(1, keepdims=True), 1),
        (_floats(8, 30), _floats(8, 30)[::-1] > 0),
    ),
    "strided_copy under vmap": Call(
        "strided_copy_v1",
        lambda x, **kw: jax.vmap(lambda x: ops.strided_copy(x, (3,), (-2,), 5, **kw))(x),
        lambda x: x[:, ::-2],
        (_floats(8, 6),),
    ),
    "transpose": Call(
        "transpose_v1",
        lambda x, **kw: ops.transpose(x, (0, 2, 1), **kw),
        lambda x: x.mT,
        (_floats(8, 3, 3),),
    ),
    "concatenate": Call(
        "concatenate_v1",
        lambda *xs, **kw: ops.concatenate(xs, 1, **kw),
        lambda *xs: np.hstack(xs),
        (_floats(8, 3), _floats(8, 2)),
    ),
    "mod by array": Call("mod_v1", ops.mod, np.mod, (_floats(8, 6) * 9, _floats(8, 6)[::-1])),
    "mod by a shared row": Call("mod_v1", ops.mod, np.mod, (_floats(8, 6) * 9, _floats(6))),
    "mod by a scalar": Call("mod_v1", ops.mod, np.mod, (_floats(8) * 9, _floats())),
}
