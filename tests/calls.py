"""Each public function's entry in the tests that hold for all of them.

An entry is some ordinary calls, which between them run each of the function's handlers, and a
function that draws a random call.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attention_reference
import jax_gpuops as ops
import references
from call import Call, call, full_like, mapped, pulled_back, sharded_like
from support import (
    FLOAT8,
    FLOATS,
    INTEGERS,
    SUMMABLE,
    place_view,
    random_array,
    random_indices,
    summable_array,
)

CALLS, RANDOM_CALLS = {}, {}


def entry(name, **calls):
    CALLS.update({f"{name} {what}": call for what, call in calls.items()})
    return lambda draw: RANDOM_CALLS.setdefault(name, draw)


def rounded(reference):
    """For a reference that gives wide sums."""

    def narrowed(x, *operands, **options):
        with np.errstate(over="ignore"):
            return np.asarray(reference(x, *operands, **options) + 0).astype(x.dtype)

    return narrowed


def canonical(reference):
    """For a reference that gives int64."""
    return lambda *operands, **options: np.asarray(
        reference(*operands, **options), jax.dtypes.canonicalize_dtype(int)
    )


def floats(*shape, seed=0):
    return random_array(shape, np.float32, seed)


def terms(*shape):
    return summable_array(shape, np.float32)


def with_size(shape, axis, *sizes):
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@entry(
    "diag_gather",
    batched=call(
        "diag_gather",
        references.diag_gather,
        floats(8, 2, 5, 9),
        offset=4,
        out_len=5,
        target="diag_gather_v1",
    ),
)
def _(d, name="diag_gather"):
    x, width = d.array((*d.shape(0, 2), d.size(), d.size())), d.size()
    offset = d.choice(
        d.integer(-width - 1, sum(x.shape[-2:])), x.shape[-2] - 1, 2**31 - 1, -(2**31)
    )
    return Call(
        lambda x, offset, **kw: getattr(ops, name)(x, offset, width, **kw),
        lambda x, offset: getattr(references, name)(x, offset, width),
        (x, np.array(offset, np.int32)),
    )


@entry(
    "diag_scatter",
    batched=call(
        "diag_scatter",
        references.diag_scatter,
        floats(8, 5, 5),
        offset=4,
        width=9,
        target="diag_scatter_v1",
    ),
)
def _(d):
    return RANDOM_CALLS["diag_gather"](d, "diag_scatter")


def indexing(d):
    """A shape, an axis of it, and a mode."""
    shape = d.shape(1, 3)
    axis = d.axis(shape)
    return shape, axis, {"axis": axis, "mode": d.mode(shape[axis])}


def indices_along(d, shape, axis):
    return d.indices(
        with_size(d.broadcast_from(shape, keeps_rank=True), axis, d.size()), shape[axis]
    )


gather = partial(call, "gather", references.gather, target="gather_v1")


@entry(
    "gather",
    rows=gather(floats(12, 6), random_indices((8, 3), -12, 12)),
    elements=gather(floats(12), random_indices(8, 0, 12)),
    columns=gather(floats(8, 12), random_indices(5, 0, 12), axis=1),
)
def _(d):
    shape, axis, options = indexing(d)
    return gather(d.array(shape), d.indices(d.shape(0, 2), shape[axis]), fill_value=1, **options)


take_along_axis = partial(call, "take_along_axis", references.take_along_axis, target="gather_v1")


@entry("take_along_axis", batched=take_along_axis(floats(8, 12), random_indices((8, 5), 0, 12)))
def _(d):
    shape, axis, options = indexing(d)
    data = d.array(with_size(d.broadcast_from(shape, keeps_rank=True), axis, shape[axis]))
    return take_along_axis(data, indices_along(d, shape, axis), fill_value=1, **options)


scatter_add = partial(call, "scatter_add", rounded(references.scatter_add), target="scatter_add_v2")


@entry(
    "scatter_add", columns=scatter_add(terms(8, 12), random_indices(5, 0, 12), terms(8, 5), axis=1)
)
def _(d):
    shape, axis, options = indexing(d)
    operand, indices = d.terms(shape), d.indices(d.shape(0, 2), shape[axis])
    updates = d.terms(d.broadcast_from(with_size(shape, axis, *indices.shape)), [operand.dtype])
    return scatter_add(operand, indices, updates, **options)


along_axis = partial(
    call,
    "scatter_add_along_axis",
    rounded(references.scatter_add_along_axis),
    target="scatter_add_v2",
)


@entry(
    "scatter_add_along_axis",
    batched=along_axis(terms(8, 30000), random_indices((8, 5), 0, 3), terms(8, 5)),
)
def _(d):
    shape, axis, options = indexing(d)
    operand, indices = d.terms(shape), indices_along(d, shape, axis)
    updates = d.terms(
        d.broadcast_from(with_size(shape, axis, indices.shape[axis])), [operand.dtype]
    )
    return along_axis(operand, indices, updates, **options)


segment_sum = partial(call, "segment_sum", rounded(references.segment_sum), target="scatter_add_v2")


@entry(
    "segment_sum",
    mapped=mapped(segment_sum(num_segments=3), terms(8, 5, 40), random_indices((8, 5), 0, 3)),
)
def _(d):
    data, segments = d.terms(d.shape(1, 3)), d.size()
    ids = d.indices(data.shape[:1], segments)
    if d.chance():
        return segment_sum(data, ids, num_segments=segments)
    # Not an operand, which vmap's test would shuffle.
    ids.sort()
    return Call(
        lambda x, **kw: ops.segment_sum(x, ids, segments, indices_are_sorted=True, **kw),
        lambda x: rounded(references.segment_sum)(x, ids, segments),
        (data,),
    )


def scatter_entry(name, dtypes):
    make = partial(call, name, getattr(references, name), target="scatter_add_v2")

    @entry(name, columns=make(terms(8, 12), random_indices(5, 0, 12), floats(8, 5), axis=1))
    def _(d):
        shape, axis, options = indexing(d)
        operand, indices = d.terms(shape, dtypes), d.indices(d.shape(0, 2), shape[axis])
        updates = d.terms(d.broadcast_from(with_size(shape, axis, *indices.shape)), [operand.dtype])
        return make(operand, indices, updates, **options)


scatter_entry("scatter_set", SUMMABLE)
scatter_entry("scatter_max", INTEGERS + FLOATS)
scatter_entry("scatter_min", INTEGERS + FLOATS)

SORTS_AND_AGGREGATES = ("group_ids_v1", "aggregate_v1")


def segment_entry(name, reference, dtypes, targets=SORTS_AND_AGGREGATES, tolerance=0):
    def make(*operands, size, groups=False):
        def function(data, ids, **kw):
            return getattr(ops, name)(
                data, ops.group_ids(ids, size, **kw) if groups else ids, size, **kw
            )

        return Call(function, partial(reference, num_segments=size), operands, targets, tolerance)

    # Every segment has entries, since the tests of gradients cannot use an infinite result.
    @entry(
        name,
        mapped=mapped(
            make(size=3),
            terms(8, 5, 40),
            (random_indices((8, 1), 0, 3) + np.arange(5, dtype="i4")) % 3,
        ),
    )
    def _(d):
        data, size = d.terms(d.shape(1, 3), dtypes), d.size()
        return make(
            data,
            d.indices(data.shape[: d.integer(1, min(data.ndim, 2))], size),
            size=size,
            groups=d.chance(0.3),
        )


segment_entry("segment_max", references.segment_max, INTEGERS + FLOATS)
segment_entry("segment_min", references.segment_min, INTEGERS + FLOATS)
segment_entry("segment_mean", rounded(references.segment_mean), FLOATS, tolerance=0.004)
segment_entry(
    "segment_softmax",
    rounded(references.segment_softmax),
    FLOATS,
    (*SORTS_AND_AGGREGATES, "map_edges_v1"),
    0.004,
)


def propagate(*operands, combiner="sum", **options):
    def with_weights(function):
        return lambda x, senders, receivers, weights=None, **kw: function(
            x, senders, receivers, weights=weights, combiner=combiner, **options, **kw
        )

    reference = with_weights(rounded(references.propagate))
    return Call(
        with_weights(ops.propagate),
        reference,
        operands,
        SORTS_AND_AGGREGATES,
        0.004 * (combiner == "mean"),
    )


EDGES = random_indices((8, 7), -1, 5), random_indices((8, 7), 0, 6, seed=2)


@entry("propagate", mapped=mapped(propagate(), terms(8, 5, 2, 16), *EDGES, terms(8, 7, 2)))
def _(d):
    x, size, edges = d.terms(d.shape(1, 3), FLOATS), d.size(), (d.size(),)
    weights = [d.rng.integers(1, 3, (*edges, *x.shape[1 : d.integer(1, x.ndim)])).astype(x.dtype)]
    operands = x, d.indices(edges, len(x)), d.indices(edges, size), *weights * d.chance(0.7)
    return propagate(*operands, num_segments=size, combiner=d.choice("sum", "mean", "max", "min"))


edge_dot = partial(call, "edge_dot", rounded(references.edge_dot), target="edge_dots_v1")


@entry("edge_dot", mapped=mapped(edge_dot(), terms(8, 5, 2, 16), terms(8, 6, 2, 16), *EDGES))
def _(d):
    x, edges = d.terms(d.shape(2, 3), FLOATS), (d.size(),)
    y = d.terms((d.size(), *x.shape[1:]), [x.dtype])
    return edge_dot(x, y, d.indices(edges, len(x)), d.indices(edges, len(y)))


def sorted_order(*operands, size):
    def function(ids, **kw):
        return ops.group_ids(ids, size, **kw).order

    return Call(
        function, partial(references.sorted_order, num_segments=size), operands, ("group_ids_v1",)
    )


@entry("group_ids", mapped=mapped(sorted_order(size=5), EDGES[1]))
def _(d):
    size = d.size()
    return sorted_order(d.indices((d.size(),), size), size=size)


def unique(*operands, size, results=slice(None)):
    return Call(
        lambda a, **kw: ops.unique(a, True, True, True, size=size, fill_value=1, **kw)[results],
        lambda a: references.unique(a, size, 1)[results],
        operands,
        ("group_ids_v1", "nonzero_v1", "gather_v1"),
    )


@entry("unique", mapped=mapped(unique(size=4, results=0), EDGES[0]))
def _(d):
    a = d.indices(d.shape(1, 2), d.size())
    return unique(a, size=d.integer(0, a.size + 2))


embedding_bag = partial(
    call, "embedding_bag", rounded(references.embedding_bag), target="weighted_row_sums_v2"
)


def bag_weight_gradient(table, indices, cotangent, **kw):
    bag = partial(ops.embedding_bag, table, indices, **kw)
    ones = full_like(indices, 1, jnp.result_type(table))
    return pulled_back(lambda weights: bag(weights=weights), ones, cotangent)


@entry(
    "embedding_bag",
    sums=embedding_bag(terms(12, 48), random_indices((8, 3), 0, 12)),
    weight_gradient=Call(
        bag_weight_gradient,
        lambda table, indices, cotangent: np.einsum("bnd,bd->bn", table[indices], cotangent),
        (terms(12, 48), random_indices((8, 3), 0, 12), terms(8, 48)),
        ("row_dots_v1",),
    ),
)
def _(d):
    table, is_ragged = d.terms(d.shape(1, 2, least=1), FLOATS + INTEGERS), d.chance()
    indices = d.indices(d.shape(1, 1 if is_ragged else 2), len(table))
    options = {"mode": d.mode(len(table)), "fill_value": 1, "padding_index": d.choice(None, 0, -1)}
    if is_ragged:
        options["offsets"] = np.sort(d.rng.integers(0, indices.size + 1, d.size() + 1, np.int32))
    if table.dtype in FLOATS and d.chance(0.3):
        # Without weights of 0, whose products would tie in their sign alone.
        return embedding_bag(table, indices, combiner="max", **options)
    if d.chance():
        options["weights"] = d.rng.integers(0, 3, indices.shape).astype(table.dtype)
    return embedding_bag(table, indices, **options)


def broadcasting(d, count):
    shape = d.shape()
    return [d.broadcast_from(shape) for _ in range(count)]


mod = partial(call, "mod", references.mod, target="mod_v1")


@entry(
    "mod",
    arrays=mod(floats(8, 6) * 9, floats(8, 6, seed=1)),
    by_a_row=mod(floats(8, 6) * 9, floats(6, seed=1)),
    by_a_scalar=mod(floats(8) * 9, floats(seed=1)),
)
def _(d):
    dtypes = [d.dtype(INTEGERS + FLOATS)]
    a, b = broadcasting(d, 2)
    # XLA flushes the subnormals that small remainders would be in f16.
    make = random_array if dtypes[0] in INTEGERS else summable_array
    return mod(d.array(a, dtypes, make), d.array(b, dtypes, make), fmod=d.chance())


def where_gradients(cotangent, condition, **kw):
    """For both branches, as one array."""
    first, second = pulled_back(
        lambda pair: ops.where(condition, *pair, **kw), (cotangent, cotangent), cotangent
    )
    return first + second + second


@entry(
    "where",
    shared_mask=Call(
        lambda x, c, **kw: ops.where(c, x, -1.0, **kw),
        lambda x, c: np.where(c, x, -1.0),
        (floats(8, 6), floats(6) > 0),
        ("where_v1",),
        takes_host_data=True,
    ),
    gradients=Call(
        where_gradients,
        lambda cotangent, condition: np.where(condition, cotangent, 2 * cotangent),
        (floats(8, 6), floats(6) > 0),
        ("where_split_v1",),
    ),
)
def _(d):
    condition, x, y = broadcasting(d, 3)
    dtypes = [d.dtype()]
    return call(
        "where",
        np.where,
        d.sparse(condition, [np.dtype(bool)]),
        d.array(x, dtypes),
        d.array(y, dtypes),
    )


def logical(name, *, target, operands):
    bools = floats(8, 6) > 0, floats(6) > 0
    make = partial(call, name, lambda *xs: getattr(np, name)(*(x != 0 for x in xs)), target=target)
    entry(name, bools=make(*bools[:operands]))(
        lambda d: make(*map(d.sparse, broadcasting(d, operands)))
    )


logical("logical_and", target="logical_v1", operands=2)
logical("logical_or", target="logical_v1", operands=2)
logical("logical_xor", target="logical_v1", operands=2)
logical("logical_not", target="to_bool_v1", operands=1)

astype = partial(call, "astype", lambda x, dtype: x.astype(dtype), target="from_bool_v1")


@entry("astype", from_bool=astype(floats(8, 6) > 0, dtype=np.float16))
def _(d):
    reals = INTEGERS + FLOATS + FLOAT8
    if d.chance():
        return astype(d.sparse(d.shape(), reals), dtype=bool)
    return astype(d.sparse(d.shape(), [np.dtype(bool)]), dtype=d.dtype(reals))


def reduction(name, reference):
    make = partial(
        call, name, lambda x, **options: reference(x != 0, **options), target="reduce_truth_v1"
    )

    @entry(name, middle_axis=make(floats(8, 2, 3) > 0, axis=1))
    def _(d):
        x = d.sparse(d.shape(0, 5))
        axis = d.choice(None, tuple(a for a in range(x.ndim) if d.chance()))
        return make(x, axis=axis, keepdims=d.chance())


reduction("all", np.all)
reduction("any", np.any)
reduction("count_nonzero", canonical(np.sum))

allclose = partial(
    call,
    "allclose",
    lambda a, b, **options: np.bool_(np.allclose(np.float64(a), np.float64(b), **options)),
    target="allclose_v1",
)


@entry("allclose", mapped=mapped(allclose(rtol=0, atol=1), floats(8, 2), floats(2)))
def _(d):
    dtypes = [d.dtype(FLOATS + INTEGERS[:3])]
    a, b = (
        np.minimum(d.sparse(shape, [np.dtype(bool)]), 1).astype(*dtypes)
        for shape in broadcasting(d, 2)
    )
    return allclose(a, b, rtol=d.choice(0, 2), atol=d.choice(0, 0.5, 1))


@entry(
    "nonzero",
    mapped=mapped(
        Call(
            lambda x, **kw: ops.nonzero(x, size=20, **kw)[0],
            lambda x: references.nonzero(x, 20)[0],
            (),
            ("nonzero_v1",),
        ),
        floats(8, 60) > 0,
    ),
)
def _(d):
    x = d.sparse(d.shape(1, 3))
    return call("nonzero", references.nonzero, x, size=d.integer(0, x.size + 2), fill_value=7)


compress = partial(call, "compress", references.compress, target="compress_v1")


def compress_gradient(*operands, targets=("compress_slots_v1", "gather_v1")):
    def function(condition, y, **kw):
        x = full_like(y, 0, shape=(len(condition), *y.shape[1:]))
        return pulled_back(partial(ops.compress, condition, axis=0, size=len(y), **kw), x, y)

    return Call(function, references.compress_gradient, operands, targets)


@entry(
    "compress",
    mapped=mapped(compress(size=20), floats(8, 60, seed=1) > 0, floats(8, 60)),
    gradient=mapped(compress_gradient(), floats(8, 60, seed=1) > 0, floats(8, 30, 8)),
    flat_gradient=mapped(
        compress_gradient(targets=("expand_v1",)), floats(8, 60, seed=1) > 0, floats(8, 30)
    ),
)
def _(d):
    if d.chance(0.3):
        return compress_gradient(d.sparse((d.size(),)), d.terms(d.shape(1, 2), FLOATS))
    x = d.array(d.shape(1, 3))
    axis = d.choice(None, d.axis(x.shape))
    length = x.size if axis is None else x.shape[axis]
    return compress(d.sparse((length,)), x, axis=axis, size=d.integer(0, length + 2), fill_value=1)


strided_copy = partial(call, "strided_copy", references.strided_copy, target="strided_copy_v1")


def strided_gradient(cotangent, size, **view):
    def function(y, **kw):
        x = full_like(y, 0, shape=size)
        return pulled_back(partial(ops.strided_copy, **view, **kw), x, y)

    def reference(y):
        positions = references.strided_copy(np.arange(size), **view)
        return rounded(references.scatter_add)(np.zeros(size, y.dtype), positions, y)

    return Call(function, reference, (cotangent,), ("strided_place_v1",))


@entry(
    "strided_copy",
    mapped=mapped(strided_copy(shape=(3,), strides=(-2,), offset=5), floats(8, 6)),
    gradient=mapped(strided_gradient(None, 9, shape=(3,), strides=(-2,), offset=5), terms(8, 3)),
)
def _(d):
    shape = d.shape(least=1)
    # Mostly nested, in any order and with gaps; else they may overlap.
    strides, span = [0] * len(shape), 1
    for axis in d.rng.permutation(len(shape)):
        step = d.choice(span, span, span + d.integer(1, 9), d.choice(0, 1, 3))
        strides[axis], span = step * d.choice(1, 1, -1), span + step * (shape[axis] - 1)
    strides = [s if abs(s) * n < 2**21 else 1 for s, n in zip(strides, shape, strict=True)]
    offset, size = place_view(shape, strides, d.integer(0, 20), d.integer(1, 3) - 1)
    x = d.array((size,))
    if d.chance(0.4):
        return strided_gradient(
            d.terms(shape, FLOATS), x.size, shape=shape, strides=strides, offset=offset
        )
    return strided_copy(x, shape=shape, strides=strides, offset=offset)


transpose = partial(call, "transpose", np.transpose, target="transpose_v1")


@entry("transpose", last_two=transpose(floats(8, 3, 3), axes=(0, 2, 1)))
def _(d):
    x = d.array(d.shape(0, 6))
    return transpose(x, axes=d.rng.permutation(x.ndim).tolist())


def concatenate(*parts, axis):
    return Call(
        lambda *xs, **kw: ops.concatenate(xs, axis, **kw),
        lambda *xs: np.concatenate(xs, axis),
        parts,
        ("concatenate_v2",),
    )


@entry(
    "concatenate",
    columns=concatenate(floats(8, 3), floats(8, 2), axis=1),
    shared_ends=mapped(
        concatenate(floats(2, 3), floats(2, 4), floats(2, 1), axis=1),
        floats(2, 3),
        floats(8, 2, 4),
        floats(2, 1),
    ),
)
def _(d):
    shape, dtypes = d.shape(1), [d.dtype()]
    axis = d.axis(shape)
    sizes = [shape[axis], *(d.integer(0, shape[axis] + 1) for _ in range(d.choice(0, 1, 2, 19)))]
    return concatenate(*(d.array(with_size(shape, axis, n), dtypes) for n in sizes), axis=axis)


def attention(arrays, cotangent, *, results, **options):
    """Gives these of the result and the gradients. For gradients, the cotangent is an operand."""
    names = attention_reference.FLOATS

    def function(*operands, **kw):
        def attend(*xs):
            return ops.relative_attention(**dict(zip(names, xs, strict=True)), **options, **kw)

        if results == 0:
            return attend(*operands)
        out, pull_back = jax.vjp(attend, *operands[:-1])
        return [out, *pull_back(sharded_like(out, operands[-1]))][results]

    def reference(*operands):
        dtype, arrays = np.result_type(*operands), dict(zip(names, operands, strict=False))
        slope = operands[0 if results == 0 else -1]
        return [
            x.astype(dtype)
            for x in attention_reference.attend(arrays, slope, rounds_to=dtype, **options)
        ][results]

    operands = (*arrays.values(), *[cotangent] * (results != 0))
    targets = ("relative_attention_v1", "relative_attention_gradients_v1")[: 1 + (results != 0)]
    return Call(function, reference, operands, targets, tolerance=0.03)


_ATTENDED = attention_reference.make_inputs(jnp.bfloat16, 8, 100, 12, 2, 64, fewer=(2, 2, 1))


@entry(
    "relative_attention",
    forward=attention(*_ATTENDED, results=0),
    query_gradient=attention(*_ATTENDED, results=1),
)
def _(d):
    batch, heads, queries, keys = d.size(1, 3), d.size(1, 4), d.size(1, 400), d.size(1, 400)
    chunk = d.choice(*(n for n in range(1, 50) if (keys - queries) % n == 0))
    masks = {
        "query_seq_lengths": d.rng.integers(-1, queries + 2, batch),
        "key_value_seq_lengths": d.rng.integers(-1, keys + 2, batch),
        "key_value_seq_starts": d.rng.integers(-1, keys // 2 + 1, batch),
        "is_causal": True,
        "local_window_size": (d.integer(0, keys), d.integer(0, 150)),
        "chunk_size": chunk,
    }
    options = {name: x for name, x in masks.items() if d.chance(0.3)}
    fewer = [d.choice(1, heads) for _ in range(2)]
    size = d.integer(1, 128 if d.long_axis is None else 8)
    inputs = attention_reference.make_inputs(
        d.dtype(FLOATS[:2]),
        batch,
        queries,
        keys,
        heads,
        size,
        rows=d.size(1, 600),
        fewer=(fewer[0], *fewer),
        seed=d.integer(0, 99),
    )
    return attention(*inputs, results=slice(None), offset=d.integer(-5, queries + 5), **options)


# These follow the last entry, so that they hold them all.
_DIFFERENTIABLE = {name: call for name, call in CALLS.items() if call.differentiable}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
every_differentiable_call = pytest.mark.parametrize(
    "call", _DIFFERENTIABLE.values(), ids=_DIFFERENTIABLE
)
