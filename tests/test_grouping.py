"""group_ids, the sharing of sorts, and unique."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
import references
from graphs import make_edges, nonzero_terms
from support import (
    INTEGERS,
    assert_close,
    assert_same_bits,
    cuda_lowering,
    custom_calls,
    needs_cuda_build,
    random_array,
    skewed_ids,
    spec,
)


@pytest.mark.parametrize("count", [1, 4097, 300_007, 2**21 + 9, 2**22 + 9])
@pytest.mark.parametrize("size", [1, 300, 169_343, 2**31 - 1])
def test_sort_is_stable(kernel, count, size):
    _, ids = make_edges(count, 1, size)
    groups = ops.group_ids(ids, size, implementation=kernel)
    order = references.sorted_order(ids, size)
    assert_same_bits(groups.order, order)
    assert_same_bits(groups.sorted_ids, np.where(ids < size, ids, -1)[order])


@pytest.mark.parametrize("size", [7, 2**31 - 1])
def test_each_example_is_sorted_apart(implementation, size):
    ids = make_edges(30_000, 1, size)[1].reshape(3, -1)
    groups = jax.vmap(partial(ops.group_ids, num_segments=size, implementation=implementation))(ids)
    order = np.stack([references.sorted_order(x, size) for x in ids])
    assert_same_bits(groups.order, order)
    assert_same_bits(groups.sorted_ids, np.take_along_axis(np.where(ids < size, ids, -1), order, 1))


def layers(x, weights, senders, receivers):
    """A loss with several uses of each list of ids."""
    for combiner in ("sum", "max", "mean"):
        scores = ops.segment_softmax(
            ops.edge_dot(x, x, senders, receivers) + weights, receivers, len(x)
        )
        x = jnp.tanh(ops.propagate(x, senders, receivers, weights=scores, combiner=combiner))
    return ops.segment_sum(weights[:, None] * x[0], receivers, len(x)).var() + x.var()


STEP = jax.grad(layers, (0, 1))


def test_groups_give_the_same_values():
    operands, edges = (
        (random_array((97, 16), "f4"), random_array(3001, "f4")),
        make_edges(3001, 97, 97),
    )
    groups = [ops.group_ids(ids, 97) for ids in edges]
    jax.tree.map(
        partial(assert_close, tolerance=1e-5),
        jax.jit(STEP)(*operands, *groups),
        jax.jit(STEP)(*operands, *edges),
    )


BIG = spec((50_000, 64)), spec((400_000,)), *[spec((400_000,), "i4")] * 2


@needs_cuda_build
def test_no_call_sorts_grouped_ids():
    groups = jax.eval_shape(partial(ops.group_ids, num_segments=50_000), BIG[2])
    assert "group_ids_v1" in custom_calls(cuda_lowering(STEP, *BIG))
    assert set(custom_calls(cuda_lowering(STEP, *BIG[:2], groups, groups))) == {
        "aggregate_v1",
        "edge_dots_v1",
        "map_edges_v1",
    }


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i4", "u2"])
def test_one_step_sorts_each_list_once(dtype):
    text = jax.jit(STEP).lower(*BIG[:2], *[spec((400_000,), dtype)] * 2).compile().as_text()
    assert text.count('custom_call_target="jax_gpuops_group_ids_v1"') == 2


@pytest.mark.gpu
def test_gradients_of_two_lookups_share_a_sort():
    def loss(tables, tokens):
        return (ops.gather(tables[0], tokens) * ops.gather(tables[1], tokens)).sum()

    text = jax.jit(jax.grad(loss)).lower([BIG[0]] * 2, spec((64, 512), "i4")).compile().as_text()
    assert text.count('custom_call_target="jax_gpuops_group_ids_v1"') == 1


@pytest.mark.parametrize("name", ["segment_sum", "segment_max"])
@pytest.mark.parametrize("dtype", ["i2", "f2"])
def test_groups_of_a_matrix_of_ids(implementation, name, dtype):
    data, ids = nonzero_terms((30, 70, 3), dtype), make_edges(2100, 1, 50)[1].reshape(30, 70)
    actual = getattr(ops, name)(data, ops.group_ids(ids, 50), implementation=implementation)
    assert_same_bits(actual, getattr(references, name)(data, ids, 50).astype(dtype))


def test_damaged_groups_touch_no_other_memory(kernel):
    groups = ops.group_ids(skewed_ids("zipf", 9001, 50), 50)
    noise = jnp.asarray(random_array(9001, "i4"))
    x = np.ones((9001, 16), "f4")
    assert ops.segment_sum(x, replace(groups, order=noise), implementation=kernel).sum() == x.size
    assert not ops.segment_sum(x, replace(groups, sorted_ids=noise), implementation=kernel).any()


def test_groups_keep_their_number_of_segments():
    groups = ops.group_ids([0, 1], 4)
    assert ops.segment_max([1.0, 2.0], groups).shape == (4,)
    assert ops.propagate([1.0, 2.0], [1, 0], groups).tolist() == [2, 1, 0, 0]
    with pytest.raises(
        ValueError, match="segment_sum: num_segments must be the 4 that segment_ids"
    ):
        ops.segment_sum([1.0, 2.0], groups, 3)
    with pytest.raises(ValueError, match="clip them before grouping"):
        ops.segment_sum([1.0, 2.0], groups, mode="clip")


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
@pytest.mark.parametrize("size", [None, 10, 9000])
def test_unique(implementation, x64, dtype, size):
    values = random_array(700, dtype)
    if dtype.kind != "b":
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = values[skewed_ids("zipf", 6000, 700)].reshape(3, -1)
    actual = ops.unique(a, True, True, True, size=size, implementation=implementation)
    jax.tree.map(assert_same_bits, actual, references.unique(a, size or len(np.unique(a))))


@pytest.mark.parametrize(
    "options", [{"size": 6}, {"size": 6, "fill_value": -1}, {"size": 2}, {"size": 0}]
)
def test_unique_is_that_of_jax_numpy(options):
    a = np.int32([[5, -3, 5], [9, 5, -3]])
    ours, theirs = (
        jax.jit(lambda a, f=f: f(a, True, True, True, **options))(a)
        for f in (ops.unique, jnp.unique)
    )
    jax.tree.map(assert_same_bits, ours, theirs)


def test_unique_of_nothing_and_of_a_scalar():
    assert ops.unique([]).shape == (0,)
    assert ops.unique([], size=2, fill_value=7).tolist() == [7, 7]
    assert ops.unique(3).tolist() == [3]
    with pytest.raises(ValueError, match="pass fill_value"):
        ops.unique([], size=2)


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda: ops.unique([1.5]), TypeError, "a must have an integer dtype"),
        (lambda: jax.jit(ops.unique)(np.int32([1])), TypeError, "size must be a static integer"),
        (lambda: ops.unique([1], axis=0), ValueError, "axis must be None"),
        (lambda: ops.unique(np.uint8([1]), size=2, fill_value=-1), ValueError, "outside the range"),
    ],
)
def test_bad_calls_of_unique(use, error, message):
    with pytest.raises(error, match=f"^unique: .*{message}"):
        use()
