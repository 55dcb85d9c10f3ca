import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.test_util import check_grads

import jax_gpuops as ops
import references
from support import (
    FLOATS,
    INTEGERS,
    SUMMABLE,
    assert_rounds,
    assert_same_bits,
    map_in_numpy,
    random_array,
    random_indices,
    skewed_ids,
    summable_array,
)

# Padding before and after the bags, empty bags, and one huge bag among small ones.
OFFSETS = np.array([5, 5, 8, 9, 9, 2900, 2901, 2950, 2950])


@pytest.fixture
def bag(implementation):
    return partial(ops.embedding_bag, implementation=implementation)


def check(bag, table, indices, **keywords):
    expected = references.embedding_bag(table, indices, **keywords)
    assert_rounds(bag(table, indices, **keywords), expected, table.dtype)


@pytest.mark.parametrize("dtype", SUMMABLE, ids=str)
@pytest.mark.parametrize("row", [(), (3,), (16,), (37,), (77,), (2, 136)], ids=str)
def test_dtypes_and_widths(bag, x64, dtype, row):
    table, indices = summable_array((50, *row), dtype), random_indices(3000, -50, 50)
    weights = random_indices(3000, 0, 4, seed=2)
    check(bag, table, indices.reshape(4, 25, 30))
    check(bag, table, indices, offsets=OFFSETS, weights=weights, padding_index=-1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("offsets", [None, OFFSETS], ids=["dense", "ragged"])
def test_weighted_mean_leaves_padding_out(bag, x64, dtype, offsets):
    table = random_array((9, 24), dtype)
    indices = random_indices((1000, 3) if offsets is None else 3000, -1, 3)
    keywords = {
        "offsets": offsets,
        "weights": random_array(indices.shape, dtype, 2),
        "combiner": "mean",
        "padding_index": -1,
    }
    expected = references.embedding_bag(table, indices, **keywords)
    actual = np.asarray(bag(table, indices, **keywords)).astype(np.float64)
    epsilon = float(jnp.finfo(dtype).eps)
    np.testing.assert_allclose(actual, expected, rtol=epsilon, atol=min(8 * epsilon, 1e-6))


@pytest.mark.parametrize("length", [1, 5, 9, 17, 33, 64, 65, 3001])
@pytest.mark.parametrize("width", [1, 2, 4, 5, 8, 12, 88, 101, 160, 301])
def test_bag_lengths(bag, length, width):
    table, indices = summable_array((97, width), np.float32), random_indices((67, length), 0, 97)
    assert_rounds(bag(table, indices), table[indices].sum(1, np.float64), np.float32)


@pytest.mark.parametrize("length", [4, 40])
@pytest.mark.parametrize("width", [1301, 1304])
def test_many_bags_of_wide_rows(bag, length, width):
    table, indices = summable_array((97, width), "f4"), random_indices((2501, length), 0, 97)
    counts = (indices[..., None] == np.arange(97)).sum(1)
    assert_rounds(bag(table, indices), counts @ table.astype(np.float64), np.float32)


def test_gradient_of_many_tables_with_shared_indices(bag):
    tables, indices = summable_array((9, 6007, 8), "f4"), random_indices((20011, 2), 0, 6007)
    cotangent = summable_array((9, 20011, 8), "f4")
    expected = np.zeros((6007, 9, 8))
    np.add.at(expected, indices, cotangent.swapaxes(0, 1)[:, None])
    (gradient,) = jax.vjp(jax.vmap(lambda table: bag(table, indices)), tables)[1](cotangent)
    assert_rounds(gradient, expected.swapaxes(0, 1), np.float32)


def test_mean_of_equal_values_is_exact(bag):
    for dtype in (jnp.bfloat16, np.float32):
        assert bag(
            jnp.full((1, 1), 7, dtype), np.zeros((1, 1001), int), combiner="mean"
        ).tolist() == [[7]]


@pytest.mark.parametrize("mode", ["fill", "clip", "wrap"])
@pytest.mark.parametrize("width", [3, 5, 8])
def test_modes(bag, mode, width):
    table, indices = summable_array((9, width), "f4"), random_indices((40, 6), -14, 14)
    check(
        bag,
        table,
        indices,
        weights=summable_array((40, 6), "f4"),
        mode=mode,
        fill_value=2,
        padding_index=13,
    )


@pytest.mark.parametrize("convert", [np.array, jnp.array])
@pytest.mark.parametrize("convert_offsets", [np.array, jnp.array])
def test_only_entries_that_count_are_checked(bag, convert, convert_offsets):
    table, offsets = jnp.array([1.0, 2, np.nan]), convert_offsets([1, 4])
    call = partial(bag, table, padding_index=77)
    for run in (lambda f: f(), lambda f: jax.jit(f)()):
        assert run(partial(call, convert([99, 0, 77, 1, 2]), offsets=offsets)).tolist() == [3]
        with pytest.raises(IndexError, match="embedding_bag: index 3 is out of range"):
            run(partial(call, convert([99, 3, 77, 1, 2]), offsets=offsets))
    traced = jax.jit(partial(call, convert([99, 0, 77, 1, 2]), mode="raise"))
    assert traced(offsets=offsets).tolist() == [3]


@pytest.mark.parametrize("convert", [np.array, jnp.array])
def test_known_indices_are_checked_under_traced_offsets(bag, convert):
    indices = convert([0, 1, 9, 7])

    def call(offsets, **keywords):
        return bag([1.0, 2, 4], indices, offsets=offsets, padding_index=9, **keywords)

    good, bad = jnp.array([0, 3]), jnp.array([0, 4])
    message = "embedding_bag: index 7 is out of range for an axis of size 3"
    with pytest.raises(IndexError, match=message):
        jax.vmap(call)(bad[None])
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(call)(bad).block_until_ready()
    assert jax.jit(call)(good).tolist() == [3]
    checked = jax.jit(checkify.checkify(partial(call, mode="check")))
    assert checked(good)[0].get() is None
    assert message in checked(bad)[0].get()
    indices = indices[:3]
    assert "callback" not in jax.jit(lambda offsets: call(offsets)).lower(good).as_text()


@pytest.mark.parametrize("index", [2**32 + 1, -(2**32), 2**70])
def test_wide_host_index_wraps_under_traced_offsets(bag, index):
    table = [1.0, 2, 4]
    call = jax.jit(partial(bag, table, [index], mode="wrap"))
    assert call(offsets=jnp.array([0, 1])).tolist() == [table[index % 3]]


@pytest.mark.parametrize("mode", [None, "raise", "clip", "wrap"])
def test_empty_table_is_an_error_only_when_read(bag, mode):
    call = partial(bag, np.zeros((0, 2)), mode=mode)
    padded, message = partial(call, padding_index=-1), "out of range for an axis of size 0"
    for read in (call, padded):
        for indices in ([[0]], jnp.array([[0]])):
            with pytest.raises(IndexError, match=message):
                read(indices)
        with pytest.raises((IndexError, jax.errors.JaxRuntimeError), match=message):
            jax.jit(read)(jnp.array([[0]])).block_until_ready()
    assert padded([[-1]]).tolist() == jax.jit(padded)(jnp.array([[-1]])).tolist() == [[0, 0]]
    ragged = jax.jit(partial(call, [0]))
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        ragged(offsets=jnp.array([0, 1])).block_until_ready()
    assert ragged(offsets=jnp.array([1, 1])).tolist() == [[0, 0]]


def test_empty_table_with_a_fill_or_checkify(bag):
    call = partial(bag, np.zeros((0, 1)), padding_index=-1)
    assert jax.jit(partial(call, fill_value=3))(jnp.array([[0], [-1]])).tolist() == [[3], [0]]
    checked = jax.jit(checkify.checkify(partial(call, mode="check")))
    assert checked(jnp.array([[-1]]))[0].get() is None
    assert "an axis of size 0" in checked(jnp.array([[0]]))[0].get()


def test_traced_index_out_of_range_fills_its_bag_alone(bag):
    sums = jax.jit(bag)(jnp.array([1.0, 2]), jnp.array([[0, 2], [0, 1]]))
    np.testing.assert_array_equal(sums, [np.nan, 3])


def test_padding_is_compared_at_full_width(bag):
    table = np.arange(256.0)
    assert bag(table, jnp.uint8([[255, 1]]), padding_index=-1).tolist() == [256]
    assert bag(table, [[2**40, 1, 2**41]], padding_index=2**40, mode="clip").tolist() == [256]


def test_empty_arrays(bag):
    table = np.ones((3, 2))
    assert bag(table, np.zeros((2, 0), int), combiner="mean").tolist() == [[0, 0], [0, 0]]
    assert bag(table, np.zeros((0, 2), int)).shape == (0, 2)
    assert bag(table, [], offsets=[0, 0]).tolist() == [[0, 0]]
    assert bag(table.astype("f2"), [1], offsets=[0], combiner="mean").shape == (0, 2)
    assert bag(table, [0, 2]).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("offsets", "expected", "message"),
    [
        ([-1, 2, 4], [11, 1100], r"offsets must lie in \[0, 4\]; got -1"),
        ([0, 2, 4, -1, -1], [11, 1100, 0, 0], r"offsets must lie in \[0, 4\]; got -1"),
        ([1, 9, 9], [1110, 0], r"offsets must lie in \[0, 4\]; got 9"),
        ([0, 3, 1, 4], [111, 0, 1000], "offsets must not decrease"),
    ],
    ids=str,
)
def test_traced_offsets_are_cut_to_the_list(bag, offsets, expected, message):
    def call(offsets, mode=None):
        return bag([1.0, 10, 100, 1000], np.arange(4), offsets=offsets, mode=mode)

    offsets = jnp.array(offsets)
    assert jax.jit(call)(offsets).tolist() == expected
    with pytest.raises(ValueError, match=message):
        jax.vmap(partial(call, mode="raise"))(offsets[None])
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(partial(call, mode="raise"))(offsets).block_until_ready()
    error, sums = jax.jit(checkify.checkify(partial(call, mode="check")))(offsets)
    assert re.search(message, error.get())
    assert sums.tolist() == expected


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("combiner", ["sum", "mean"])
def test_any_traced_offsets(bag, x64, dtype, combiner):
    table, indices = summable_array((9, 4), "f8"), random_indices(100, 0, 9)
    offsets = np.sort(random_indices(40, -9, 110, dtype)) - random_indices(40, 0, 9, dtype, 2)
    offsets[[0, 35]] = np.iinfo(dtype).min, np.iinfo(dtype).max
    meant = np.maximum.accumulate([min(max(int(x), 0), 100) for x in offsets])

    def with_gradient(offsets):
        sums, pull_back = jax.vjp(
            partial(bag, indices=indices, offsets=offsets, combiner=combiner), table
        )
        return sums, pull_back(sums)[0]

    sums, gradient = jax.jit(with_gradient)(offsets)
    np.testing.assert_allclose(
        sums, references.embedding_bag(table, indices, meant, None, combiner)
    )
    np.testing.assert_allclose(gradient, with_gradient(meant)[1])


@pytest.mark.parametrize(
    "in_axes", [(None, 0, 0), (0, None, None), (0, 0, None), (2, 1, 0), (None, None, 0)], ids=str
)
def test_vmap(bag, in_axes):
    table = summable_array((4, 4, 4) if in_axes[0] is not None else (4, 4), "f4")
    indices = random_indices((4, 4, 4) if in_axes[1] is not None else (4, 4), -4, 4)
    weights = summable_array((4, 4, 4) if in_axes[2] is not None else (4, 4), "f4", seed=2)
    ours, reference = (
        lambda t, i, w, f=f: f(t, i, weights=w) for f in (bag, references.embedding_bag)
    )
    expected = map_in_numpy(reference, (table, indices, weights), in_axes)
    assert_rounds(jax.vmap(ours, in_axes)(table, indices, weights), expected, np.float32)


def test_vmap_over_offsets(bag):
    table, indices = summable_array((9, 4), "f4"), random_indices(10, 0, 9)
    offsets = np.array([[0, 3, 10], [2, 2, 7], [1, 9, 9]], np.int32)
    expected = np.stack([references.embedding_bag(table, indices, o) for o in offsets])
    assert_rounds(jax.vmap(lambda o: bag(table, indices, offsets=o))(offsets), expected, np.float32)


@pytest.mark.parametrize("mode", ["fill", "clip", "wrap"])
@pytest.mark.parametrize(
    ("shape", "keywords"),
    [((2, 2, 3), {}), ((12,), {"offsets": [1, 4, 4, 11], "combiner": "mean"})],
    ids=["dense", "ragged"],
)
def test_gradients_to_second_order(bag, either_plan, x64, mode, shape, keywords):
    indices = random_indices(shape, -6, 6)
    operands = jnp.asarray(random_array((4, 3), "f8")), jnp.asarray(random_array(shape, "f8"))
    call = partial(
        bag,
        indices=indices,
        mode=mode,
        fill_value=2,
        padding_index=int(indices.flat[2]),
        **keywords,
    )
    check_grads(jax.jit(lambda t, w: call(t, weights=w) ** 2), operands, order=2)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32])
@pytest.mark.parametrize("width", [1, 37, 64, 1032])
def test_gradients_are_exact_sums(bag, either_plan, dtype, width):
    table, indices = (
        summable_array((300, width), dtype),
        skewed_ids("zipf", 2000, 300).reshape(250, 8),
    )
    weights, cotangent = (
        summable_array(indices.shape, dtype, 2),
        summable_array((250, width), dtype, 3),
    )
    to_table, to_weights = jax.vjp(lambda t, w: bag(t, indices, weights=w), table, weights)[1](
        jnp.asarray(cotangent)
    )
    per_entry = cotangent.astype("f8")[:, None]
    terms = weights.astype("f8")[..., None] * per_entry
    assert_rounds(to_table, references.scatter_add(np.zeros(table.shape), indices, terms), dtype)
    dots = (table.astype("f8")[indices] * per_entry).sum(-1).astype(dtype)
    assert to_weights.tolist() == dots.tolist()


def test_gradient_has_the_same_bits_every_run(bag, either_plan, kernel):
    table, indices = (
        jnp.asarray(random_array((99, 40), "f4")),
        skewed_ids("zipf", 4000, 99).reshape(-1, 20),
    )
    gradient = jax.jit(jax.grad(lambda t: (bag(t, indices) ** 2).sum()))
    first, *others = (gradient(table) for _ in range(20))
    for other in others:
        assert_same_bits(other, first)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"offsets": [0, 2, 1]}, ValueError, "offsets must not decrease; got 2 and then 1"),
        ({"offsets": jnp.array([0, 4])}, ValueError, r"offsets must lie in \[0, 3\]; got 4"),
        ({"offsets": [-1, 2]}, ValueError, "offsets must lie in .*; got -1"),
        ({"offsets": []}, ValueError, r"offsets of shape \(bags \+ 1,\)"),
        ({"indices": [[0]], "offsets": [0, 1]}, ValueError, "indices must be flat"),
        ({"indices": 0}, ValueError, "indices must have at least one axis"),
        ({"weights": [1.0]}, ValueError, r"weights must be shaped like indices \(3,\); got \(1,\)"),
        ({"weights": [1j] * 3}, TypeError, "weights must be castable to float32"),
        ({"combiner": "min"}, ValueError, "combiner must be 'sum', 'mean' or 'max'; got 'min'"),
        (
            {"table": [1, 2], "combiner": "mean"},
            TypeError,
            "needs a floating-point table; got int32",
        ),
        ({"padding_index": 0.5}, TypeError, "padding_index must be a static integer"),
    ],
)
def test_bad_calls(keywords, error, message):
    with pytest.raises(error, match=message):
        ops.embedding_bag(**{"table": [1.0, 2.0], "indices": [0, 1, 0], **keywords})
