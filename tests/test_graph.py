"""propagate and edge_dot. Where there is a GPU, the default implementation is the kernels."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
import references
from graphs import (
    assert_same_derivatives,
    make_edges,
    nonzero_terms,
    plain_edge_dot,
    plain_propagate,
)
from support import (
    FLOAT8,
    FLOATS,
    assert_close,
    assert_rounds,
    assert_same_bits,
    cuda_lowering,
    needs_cuda_build,
    random_array,
    spec,
    summable_array,
)

COMBINERS = ["sum", "mean", "max", "min"]
# A node's features, and how many of their axes the weights have: one for each kind of kernel.
LAYOUTS = {
    "scalars": ((), 0),
    "odd rows": ((37,), 0),
    "vectors": ((40,), 0),
    "unweighted": ((12,), None),
    "short rows": ((6,), 0),
    "heads": ((3, 8), 1),
    "odd heads": ((2, 5), 1),
    "channels": ((2, 8), 2),
    "few channels": ((4,), 1),
    "odd channels": ((11,), 1),
}


def make_inputs(layout, dtype, count=3001, nodes=97):
    row, weighted_axes = LAYOUTS[layout]
    weights = (
        [] if weighted_axes is None else [nonzero_terms((count, *row[:weighted_axes]), dtype, 1)]
    )
    return nonzero_terms((nodes, *row), dtype), *weights


def bound(function, senders, receivers, size, **options):
    return lambda x, weights=None: function(x, senders, receivers, size, weights=weights, **options)


@pytest.mark.parametrize("combiner", ["sum", "mean", "max"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values(x64, combiner, layout, dtype):
    operands = make_inputs(layout, dtype, count=40_009)
    for pattern in ("zipf", "equal", "uniform"):
        edges = make_edges(40_009, 97, 5003, pattern)
        actual = bound(ops.propagate, *edges, 5003, combiner=combiner)(*operands)
        expected = bound(references.propagate, *edges, 5003, combiner=combiner)(*operands)
        if combiner == "mean":
            assert_close(actual, expected.astype(dtype), jnp.finfo(dtype).eps)
        else:
            assert_rounds(actual, expected, dtype)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_orders_of_derivatives(combiner, layout):
    edges = make_edges(3001, 97, 211, is_sorted=combiner in ("mean", "min"))
    ours = bound(
        ops.propagate,
        *edges,
        211,
        combiner=combiner,
        indices_are_sorted=combiner in ("mean", "min"),
    )
    plain = bound(plain_propagate, *edges, 211, combiner=combiner)
    assert_same_derivatives(ours, plain, *make_inputs(layout, np.float32), order=2)


@pytest.mark.parametrize("layout", ["scalars", "vectors", "heads", "odd heads", "channels"])
@pytest.mark.parametrize("dtype", [FLOATS[0], FLOATS[3]], ids=str)
def test_ties_in_other_dtypes(x64, layout, dtype):
    edges = make_edges(3001, 97, 211)
    ours, plain = (bound(f, *edges, 211, combiner="max") for f in (ops.propagate, plain_propagate))
    assert_same_derivatives(ours, plain, *make_inputs(layout, dtype))


def test_rounded_messages_find_their_maximum(implementation):
    x, weights = random_array((97, 16), jnp.bfloat16), random_array(3001, jnp.bfloat16, 1)
    senders, receivers = make_edges(3001, 97, 50, "uniform")
    function = bound(
        ops.propagate, senders, receivers, 50, combiner="max", implementation=implementation
    )
    # A maximum is proportional to x, so this holds only if each found the edges that made it.
    result, tangent = jax.jvp(lambda x: function(x, weights), [x], [x])
    assert_close(tangent, result, 0.01)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("layout", ["scalars", "vectors", "heads", "channels"])
def test_padding_reaches_nothing(implementation, combiner, layout):
    x, weights = make_inputs(layout, np.float32, count=5, nodes=2)
    x[1], weights[1:] = np.inf, np.nan
    senders, receivers = np.int32([0, -1, 2, 1, 1]), np.int32([0, 0, 0, -1, 1])
    options = {"combiner": combiner, "implementation": implementation}
    result, pull_back = jax.vjp(bound(ops.propagate, senders, receivers, 1, **options), x, weights)
    to_x, to_weights = pull_back(jnp.ones_like(result))
    assert_same_bits(
        result, references.propagate(x, senders[:1], receivers[:1], 1, weights[:1]).astype("f4")
    )
    assert np.all(to_x[0] != 0)
    assert np.isfinite(to_weights[0]).all()
    assert not to_x[1].any()
    assert not to_weights[1:].any()


@pytest.mark.parametrize("row", [(1,), (3,), (64,), (4, 8), (3, 5), (2, 3, 4), (1030,)], ids=str)
@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
def test_edge_dot(row, dtype):
    senders, receivers = make_edges(1009, 97, 211)
    x, y = summable_array((97, *row), dtype), summable_array((211, *row), dtype, 1)
    assert_rounds(
        ops.edge_dot(x, y, senders, receivers) + 0,
        references.edge_dot(x, y, senders, receivers),
        dtype,
    )
    ours, plain = (
        partial(f, senders=senders, receivers=receivers) for f in (ops.edge_dot, plain_edge_dot)
    )
    assert_same_derivatives(ours, plain, x, y, order=1 + (dtype == np.float32))


@pytest.mark.parametrize("combiner", ["sum", "max"])
@pytest.mark.parametrize(
    "in_axes", [(0, None, None), (None, 0, None), (None, None, 0), (None, 0, 0), (0, 0, 0)], ids=str
)
@pytest.mark.parametrize("groups", [False, True])
def test_gradients_through_vmap(combiner, in_axes, groups):
    x, weights = make_inputs("heads", np.float32, count=303, nodes=33)
    edges = np.stack(make_edges(303, 11, 11))
    x, weights, edges = (
        x.reshape(3, 11, 3, 8),
        weights.reshape(3, 101, 3),
        edges.reshape(2, 3, 101).swapaxes(0, 1),
    )
    x, weights, edges = (
        a if axis == 0 else a[0] for a, axis in zip((x, weights, edges), in_axes, strict=True)
    )

    def one(x, weights, edges):
        ends = [ops.group_ids(ids, 11) if groups else ids for ids in edges]
        return ops.propagate(x, *ends, weights=weights, combiner=combiner)

    def plain(x, weights):
        examples = [
            [
                a if axis is None else a[i]
                for a, axis in zip((x, weights, edges), in_axes, strict=True)
            ]
            for i in range(3)
        ]
        return jnp.stack(
            [plain_propagate(x, *e, 11, weights=w, combiner=combiner) for x, w, e in examples]
        )

    assert_same_derivatives(lambda x, w: jax.vmap(one, in_axes)(x, w, edges), plain, x, weights)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("row", "weighted_axes"), [((200,), 0), ((6, 32), 1), ((2, 160), 1), ((150,), 0)]
)
def test_table_that_is_read_in_several_passes(row, weighted_axes):
    nodes, count = 150_001, 700_001
    senders, receivers = make_edges(count, nodes, nodes, is_sorted=True)
    x, weights = (
        summable_array((nodes, *row), "f4"),
        summable_array((count, *row[:weighted_axes]), "f4"),
    )

    @partial(jax.jit, static_argnums=0)
    def run(implementation, x, weights, senders, receivers):
        options = {"indices_are_sorted": True, "implementation": implementation}
        result, pull_back = jax.vjp(
            bound(ops.propagate, senders, receivers, nodes, **options), x, weights
        )
        return result + 0, *(g + 0 for g in pull_back(x))

    for ours, xla in zip(
        *(run(name, x, weights, senders, receivers) for name in ("cuda", "xla")), strict=True
    ):
        assert jnp.array_equal(ours, xla)


@pytest.mark.gpu
@pytest.mark.parametrize("combiner", COMBINERS)
def test_messages_are_never_written(combiner):
    nodes, count, row = 1000, 200_000, (4, 64)

    def forces(x, weights, senders, receivers):
        def energy(x, weights):
            out = ops.propagate(x, senders, receivers, weights=weights, combiner=combiner)
            return ops.edge_dot(out, x, senders, receivers).sum()

        return (jax.grad(energy)(x, weights) ** 2).sum()

    shapes = [((nodes, *row), "f4"), ((count, 4), "f4"), ((count,), "i4"), ((count,), "i4")]
    compiled = (
        jax.jit(jax.grad(forces, (0, 1)))
        .lower(*(jax.ShapeDtypeStruct(*x) for x in shapes))
        .compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < count * 4 * 64 * 4 / 2


@needs_cuda_build
@pytest.mark.parametrize(
    "loss",
    [
        lambda table, ids: ops.embedding_bag(table, ids, combiner="max").sum(),
        lambda table, ids: jax.vmap(lambda i: ops.edge_dot(table, table, i, i[::-1]))(ids).sum(),
    ],
    ids=["bags", "edge_dot"],
)
def test_many_examples_share_one_table_on_the_kernels(loss):
    text = cuda_lowering(jax.value_and_grad(loss), spec((10**6, 8)), spec((9000, 5), "i4"))
    assert "aggregate_v1" in text
    assert "stablehlo.scatter" not in text
    assert "9000x1000000" not in text


def test_gradient_of_tables_that_examples_share():
    x, y = (nonzero_terms((11, 8), "f4", seed) for seed in (0, 1))
    edges = make_edges(300, 11, 11)
    mapped = jax.vmap(ops.edge_dot, (None, None, 0, 0))
    assert_same_derivatives(
        lambda x, y: mapped(x, y, *(ids.reshape(3, -1) for ids in edges)).ravel(),
        lambda x, y: plain_edge_dot(x, y, *edges),
        x,
        y,
    )


@pytest.mark.parametrize("dtype", ["i1", "u4", "c8", FLOAT8[0]], ids=str)
def test_other_dtypes(dtype):
    x, weights = (summable_array(shape, dtype) for shape in [(7, 3), 20])
    edges = make_edges(20, 7, 7)
    assert_rounds(
        ops.propagate(x, *edges, weights=weights),
        references.propagate(x, *edges, weights=weights),
        dtype,
    )
    np.testing.assert_array_equal(
        ops.edge_dot(x, x, *edges), references.edge_dot(x, x, *edges).astype(dtype)
    )


def test_dtypes_promote_as_in_jax_numpy():
    x, ids = jnp.ones((2, 3), jnp.bfloat16), [0, 1]
    assert ops.propagate(x, ids, ids, weights=np.ones(2, "f4")).dtype == np.float32
    assert ops.propagate(x, ids, ids, weights=np.ones(2, "i4")).dtype == jnp.bfloat16
    assert ops.propagate([1, 2], ids, [0, 0], combiner="mean").tolist() == [1.5, 0]
    assert ops.propagate([1, 2], ids, [0, 0], combiner="min").tolist() == [1, 2**31 - 1]


def test_weights_may_have_axes_of_size_one():
    x, weights = nonzero_terms((7, 2, 4), "f4"), nonzero_terms((20, 2, 4), "f4")
    edges = make_edges(20, 7, 7)
    for part in (weights[:, :, :1], weights[:, :1], weights[:, :1, :1]):
        assert_rounds(
            ops.propagate(x, *edges, weights=part),
            references.propagate(x, *edges, weights=part),
            "f4",
        )


@pytest.mark.parametrize("combiner", ["sum", "max"])
@pytest.mark.parametrize(
    ("nodes", "count", "size", "width"), [(0, 3, 2, 4), (2, 0, 2, 4), (2, 3, 0, 4), (2, 3, 2, 0)]
)
def test_empty_arrays(implementation, combiner, nodes, count, size, width):
    x, weights, ids = np.ones((nodes, width), "f4"), np.ones(count, "f4"), np.zeros(count, "i4")
    function = bound(
        ops.propagate, ids, ids, size, combiner=combiner, implementation=implementation
    )
    result, pull_back = jax.vjp(function, x, weights)
    assert_same_bits(result, np.full((size, width), 0 if combiner == "sum" else -np.inf, "f4"))
    assert not any(gradient.any() for gradient in pull_back(jnp.ones_like(result)))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (
            lambda x, i: ops.propagate(x, i, i, combiner="prod"),
            ValueError,
            "combiner must be one of",
        ),
        (lambda x, i: ops.propagate(x, i, i[:1]), ValueError, "flat and of one length"),
        (
            lambda x, i: ops.propagate(x, i, i, weights=x.T),
            ValueError,
            "first axes of the messages",
        ),
        (lambda x, i: ops.propagate(x + 1j, i, i, combiner="max"), TypeError, "x must be real"),
        (lambda x, i: ops.propagate(1.0, i, i), ValueError, "at least one axis"),
        (lambda x, i: ops.propagate(x, x[0], i), TypeError, "senders must have an integer dtype"),
        (
            lambda x, i: ops.propagate(x, ops.group_ids(i, 5), i),
            ValueError,
            r"len\(x\) must be the 5",
        ),
        (lambda x, i: ops.propagate(x, i, i, axis_name="x"), ValueError, "surrounding shard_map"),
        (lambda x, i: ops.edge_dot(x[0], x[0], i, i), ValueError, "at least 2 axes"),
        (lambda x, i: ops.edge_dot(x, x.T, i, i), ValueError, "first axis alone"),
    ],
)
def test_bad_calls(use, error, message):
    with pytest.raises(error, match=f"^(propagate|edge_dot): .*{message}"):
        use(np.ones((2, 3), "f4"), np.int32([0, 1]))


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
def test_maximum_of_bags(is_ragged, dtype):
    table, weights = nonzero_terms((97, 24), dtype), nonzero_terms((60, 5), dtype, 1)
    indices = make_edges(300, 96, 1)[0].reshape(60, 5)
    indices[4] = -1

    def ours(table, weights):
        lists = [x.ravel() if is_ragged else x for x in (indices, weights)]
        offsets = np.arange(61) * 5 if is_ragged else None
        return ops.embedding_bag(
            table, lists[0], offsets=offsets, weights=lists[1], combiner="max", padding_index=-1
        )

    def plain(table, weights):
        maxima = plain_propagate(
            table, indices.ravel(), np.arange(300) // 5, 60, weights=weights.ravel(), combiner="max"
        )
        return jnp.where(maxima == -np.inf, 0, maxima)

    assert_same_derivatives(ours, plain, table, weights)


@pytest.mark.parametrize(
    ("fill", "expected"), [(None, [np.nan, np.nan]), (3, [3, 4]), (-9, [1, 4])]
)
def test_maximum_of_a_bag_with_an_index_out_of_range(implementation, fill, expected):
    options = {
        "combiner": "max",
        "mode": "fill",
        "fill_value": fill,
        "implementation": implementation,
    }
    result = ops.embedding_bag([[1.0, 4.0], [-1.0, -2.0]], [[0, 7], [-1, 1]], **options)
    np.testing.assert_array_equal(result, [expected, [-1, -2]])
