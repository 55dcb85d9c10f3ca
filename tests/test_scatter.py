import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental import checkify
from jax.test_util import check_grads

import jax_gpuops as ops
import references
import strategies
from strategies import PROBLEMS
from support import (
    FLOAT8,
    INTEGERS,
    SUMMABLE,
    assert_rounds,
    assert_same_bits,
    cuda_lowering,
    expecting_capture,
    map_in_numpy,
    needs_cuda_build,
    random_array,
    random_indices,
    skewed_ids,
    spec,
    summable_array,
)

MODES = ["fill", "clip", "wrap"]
PATTERNS = ["uniform", "zipf", "equal", "two"]


@pytest.fixture(params=PROBLEMS)
def problem(request):
    """A problem's name. Its scatters take its strategy, or skip the sort if their ids allow."""
    strategy = PROBLEMS[request.param][-1]
    with strategies.only(*["table"] if strategy == "table" else [strategy, "presorted"]):
        yield request.param


@pytest.fixture
def scatter_add(implementation):
    return partial(ops.scatter_add, implementation=implementation)


@pytest.fixture
def along_axis(implementation):
    return partial(ops.scatter_add_along_axis, implementation=implementation)


@pytest.fixture
def segment_sum(implementation):
    return partial(ops.segment_sum, implementation=implementation)


def inputs(problem, dtype=np.float32, pattern="zipf"):
    size, count, row, _ = PROBLEMS[problem]
    return summable_array((count, *row), dtype), skewed_ids(pattern, count, size), size


@pytest.mark.parametrize(
    ("examples", "size", "width", "count"),
    [
        (1, 1500, 64, 8192),
        (1, 21696, 64, 8192),
        (256, 500, 1, 12000),
        (61, 14200, 5, 16384),
    ],
)
def test_mapped_data_with_shared_ids(segment_sum, examples, size, width, count):
    data, ids = summable_array((examples, count, width), "f4"), skewed_ids("uniform", count, size)
    expected = np.zeros((size, examples, width), "f4")
    np.add.at(expected, ids, data.swapaxes(0, 1))
    sums = jax.vmap(lambda x: segment_sum(x, ids, size))(data)
    assert_same_bits(sums, expected.swapaxes(0, 1))


def test_problems_reach_their_strategies(segment_sum, kernel, problem):
    with strategies.only(PROBLEMS[problem][-1]), strategies.expecting(PROBLEMS[problem][-1]):
        segment_sum(*inputs(problem)).block_until_ready()


@pytest.mark.parametrize("dtype", SUMMABLE, ids=str)
def test_every_dtype(segment_sum, x64, problem, dtype):
    data, ids, size = inputs(problem, dtype)
    # Complex rows are twice as wide, which may be too wide for a partition.
    with strategies.only(PROBLEMS[problem][-1], *["sort"] * (dtype.kind == "c")):
        sums = segment_sum(data, ids, size)
    assert_rounds(sums, references.segment_sum(data, ids, size), dtype)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_skewed_and_dropped_ids(segment_sum, scatter_add, problem, pattern):
    data, ids, size = inputs(problem, jnp.bfloat16, pattern)
    ids[::7], ids[3::50] = -1, size
    assert_rounds(segment_sum(data, ids, size), references.segment_sum(data, ids, size), data.dtype)
    operand = summable_array((size, *data.shape[1:]), data.dtype, seed=5)
    assert_rounds(
        scatter_add(operand, ids, data, mode="fill"),
        references.scatter_add(operand, ids, data),
        data.dtype,
    )


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("padding", [-1, 2**31 - 1])
def test_sorted_ids_with_padding(segment_sum, problem, pattern, padding):
    data, ids, size = inputs(problem, np.float16, pattern)
    ids = np.sort(ids)
    ids[:9], ids[-len(ids) // 3 :] = -3, padding
    actual = segment_sum(data, ids, size, indices_are_sorted=True)
    assert_rounds(actual, references.segment_sum(data, ids, size), data.dtype)


def test_untrue_promise_of_order_reaches_no_other_row(segment_sum, problem):
    data, ids, size = inputs(problem, pattern="two")
    sums = np.asarray(segment_sum(data, ids, size, indices_are_sorted=True))
    assert not sums[1:-1].any()
    assert (np.abs(sums) <= np.abs(data).sum()).all()


def test_accuracy_and_the_same_bits_every_run(segment_sum, kernel, problem):
    data, ids, size = inputs(problem)
    data = random_array(data.shape, np.float32)
    on_device = jnp.asarray(data), jnp.asarray(ids)
    first, *others = (segment_sum(*on_device, size) for _ in range(20))
    for other in others:
        assert_same_bits(other, first)
    error = np.abs(np.asarray(first) - references.segment_sum(data, ids, size))
    assert (error <= 1e-6 * references.segment_sum(np.abs(data), ids, size)).all()


def test_infinities_and_nans_stay_in_their_rows(segment_sum, problem):
    data, ids, size = inputs(problem, pattern="uniform")
    data[5], data[-1] = np.inf, np.nan
    expected = (references.segment_sum(data, ids, size) + 0).astype(np.float32)
    assert_same_bits(segment_sum(data, ids, size), expected, any_nan=True)


def test_rows_not_named_keep_their_bits(scatter_add, kernel, problem):
    data, ids, size = inputs(problem, np.float16, "two")
    operand = random_array((size, *data.shape[1:]), np.uint16).view(np.float16)
    donating = jax.jit(scatter_add, donate_argnums=0)
    assert_same_bits(donating(jnp.array(operand), ids, data)[1:-1], operand[1:-1])


@pytest.mark.parametrize("size", [24575, 24576, 24577, 32768, 511 * 2**14, 511 * 2**14 + 1])
def test_sizes_around_the_table_and_a_whole_sort(segment_sum, either_plan, size):
    count = max(size // 3, 30000)
    data, ids = summable_array(count, np.float32), random_indices(count, -9, size + 9)
    assert_rounds(segment_sum(data, ids, size), references.segment_sum(data, ids, size), np.float32)


@pytest.mark.parametrize("width", [2, 4, 5, 8, 127, 128, 129, 256, 264, 1001])
def test_row_widths(segment_sum, either_plan, width):
    data, ids = summable_array((701, width), np.float16), skewed_ids("zipf", 701, 13001)
    assert_rounds(
        segment_sum(data, ids, 13001), references.segment_sum(data, ids, 13001), np.float16
    )


@pytest.mark.parametrize("size", [9, 30011])
@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize(
    ("shape", "index_shape", "update_shape", "axis"),
    [
        ((7, None), (301,), (7, 301), 1),
        ((8, None, 4), (2, 50), (8, 2, 50, 4), 1),
        ((None, 8), (301,), (), 0),
        ((None, 8), (301,), (8,), 0),
        ((None, 8), (301,), (301, 1), 0),
        ((None, 2, 4), (3, 40), (40, 2, 1), 0),
        ((3, None, 2), (), (3, 2), 1),
    ],
    ids=str,
)
def test_axes_and_broadcast_updates(
    scatter_add, either_plan, size, dtype, shape, index_shape, update_shape, axis
):
    operand = summable_array([n or size for n in shape], dtype)
    indices, updates = random_indices(index_shape, -9, 9), summable_array(update_shape, dtype, 2)
    expected = references.scatter_add(operand, indices, updates, axis)
    assert_rounds(scatter_add(operand, indices, updates, axis), expected, dtype)


@given(data=st.data(), dtype=st.sampled_from(SUMMABLE), mode=st.sampled_from(MODES))
def test_random_broadcasts_along_an_axis(along_axis, either_plan, x64, data, dtype, mode):
    terms = data.draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    axis = data.draw(st.integers(0, len(terms) - 1))
    shape, index_shape = ([data.draw(st.sampled_from([n, n, 1])) for n in terms] for _ in range(2))
    shape[axis] = data.draw(st.sampled_from([1, 5, 25013]))
    operand = summable_array(shape, dtype)
    indices = random_indices(index_shape, -7, 7, data.draw(st.sampled_from(INTEGERS)))
    full = references.take_along_axis(operand, indices, axis).shape
    updates = summable_array([data.draw(st.sampled_from([n, n, 1])) for n in full], dtype, seed=2)
    expected = references.scatter_add_along_axis(operand, indices, updates, axis, mode)
    assert_rounds(along_axis(operand, indices, updates, axis, mode=mode), expected, dtype)


@pytest.mark.parametrize("axis", [0, 1])
def test_large_scatter_along_an_axis(along_axis, either_plan, axis):
    operand, updates = summable_array((2, 301, 299), jnp.bfloat16)
    indices = random_indices(operand.shape, 0, 299)
    expected = references.scatter_add_along_axis(operand, indices, updates, axis)
    assert_rounds(along_axis(operand, indices, updates, axis), expected, operand.dtype)


@pytest.mark.parametrize("dtype", ["f4", "i4", "c8"])
@pytest.mark.parametrize(
    ("shape", "index_shape"),
    [
        ((3, 4099, 23), (3, 577, 23)),
        ((2, 30011, 5, 3), (2, 9001, 5, 1)),
        ((1, 7, 4101), (3, 11, 4101)),
        ((1031, 5, 2), (1031, 9, 2)),
        ((7, 501), (1, 9001)),
    ],
    ids=str,
)
def test_tiles_that_end_short(along_axis, dtype, shape, index_shape):
    operand, indices = summable_array(shape, dtype), random_indices(index_shape, -9, shape[1] + 9)
    updates = summable_array(references.take_along_axis(operand, indices, 1).shape, dtype, seed=2)
    expected = references.scatter_add_along_axis(operand, indices, updates, 1)
    assert_rounds(along_axis(operand, indices, updates, 1, mode="fill"), expected, dtype)


@pytest.mark.parametrize("count", [1, 5, 256, 257])
@pytest.mark.parametrize("shape", [(1, 40, 1), (3, 1, 4104), (701, 40, 1), (9, 40, 77)], ids=str)
def test_few_entries_for_many_columns(scatter_add, without_tables, count, shape):
    operand, indices = summable_array(shape, "f2"), random_indices(count, -2, shape[1] + 2)
    updates = summable_array((shape[0], count, shape[2]), "f2", seed=2)
    expected = references.scatter_add(operand, indices, updates, 1)
    assert_rounds(scatter_add(operand, indices, updates, 1, mode="fill"), expected, np.float16)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("examples", "count", "size", "row"),
    [(3, 40009, 2**15, ()), (3, 40009, 50021, ()), (23, 3001, 9001, ()), (7, 5003, 9001, (5,))],
    ids=str,
)
def test_mapped_partitions(segment_sum, without_tables, pattern, examples, count, size, row):
    data = summable_array((examples, count, *row), "f4")
    ids = skewed_ids(pattern, examples * count, size)
    ids[::7], ids[3::50] = -1, size
    operands, mapped = (data, ids.reshape(-1, count)), partial(segment_sum, num_segments=size)
    expected = map_in_numpy(partial(references.segment_sum, num_segments=size), operands, (0, 0))
    assert_rounds(jax.vmap(mapped)(*operands), expected, np.float32)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("count", "size"), [(1024 * 4096 + 1, 100003), (600011, 511 * 2**14 + 1)])
def test_partitions_of_many_tiles_or_buckets(segment_sum, kernel, pattern, count, size):
    data, ids = summable_array(count, "f2"), skewed_ids(pattern, count, size)
    ids[::7] = -1
    assert_rounds(segment_sum(data, ids, size), references.segment_sum(data, ids, size), "f2")


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("count", "size"),
    [
        (4096, 511),  # One tile, and one pass.
        (4097, 512),
        (9 * 4096, 2**18),
        (700001, 1024),  # Several tiles to a block.
        (2**21, 1024),
        (2**21 + 1, 1024),  # CUB's.
    ],
)
def test_counts_around_the_sorts(segment_sum, without_tables, pattern, count, size):
    data, ids = summable_array((count, 9), "f2"), skewed_ids(pattern, count, size)
    ids[::7] = -1
    assert_rounds(segment_sum(data, ids, size), references.segment_sum(data, ids, size), "f2")


def test_replay_in_a_cuda_graph(segment_sum, kernel, problem):
    data, ids, size = inputs(problem)
    options = {"xla_gpu_graph_min_graph_size": 1}
    replayed = jax.jit(partial(segment_sum, num_segments=size), compiler_options=options)
    with expecting_capture():
        for shift in range(4):
            ids = np.roll(ids, shift)
            assert_rounds(replayed(data, ids), references.segment_sum(data, ids, size), data.dtype)


def test_many_tables_of_a_few_terms(along_axis):
    operand, updates = summable_array((5003, 7), np.float32), summable_array((5003, 2), np.float32)
    indices = random_indices(updates.shape, 0, 7)
    assert_rounds(
        along_axis(operand, indices, updates),
        references.scatter_add_along_axis(operand, indices, updates),
        np.float32,
    )


def test_known_values(scatter_add, segment_sum):
    assert scatter_add(np.zeros(3), [0, -1], [1, 2]).tolist() == [1, 0, 2]
    assert segment_sum([1, 2], [0, -1], 3).tolist() == [1, 0, 0]
    assert scatter_add(np.zeros(3, np.float16), [2], [1]).tolist() == [0, 0, 1]
    ones, zeros = jnp.ones(1000, jnp.bfloat16), np.zeros(1000, int)
    assert (
        segment_sum(ones, zeros, 1).tolist()
        == scatter_add(ones[:1] * 0, zeros, ones).tolist()
        == [1000]
    )
    assert segment_sum(jnp.ones(64, FLOAT8[0]), zeros[:64], 1).tolist() == [64]
    assert segment_sum([[1, 2], [3, 4]], [[0, 1], [1, 1]], 2).tolist() == [1, 9]


@pytest.mark.parametrize("enable_x64", [False, True])
def test_index_past_32_bits_is_out_of_range(scatter_add, segment_sum, enable_x64):
    with jax.enable_x64(enable_x64):
        index = np.array([2**32 + 1])
        assert not scatter_add(np.zeros(3), index, 1, mode="fill").any()
        assert not segment_sum([1], index, 3).any()
        with pytest.raises(IndexError, match="scatter_add: index 4294967297"):
            scatter_add(np.zeros(3), index, 1)


@pytest.mark.parametrize("function", [ops.scatter_add, ops.scatter_add_along_axis])
@pytest.mark.parametrize("weak", [int, jnp.asarray, partial(jnp.full, 1)])
def test_weak_updates_are_not_wrapped(function, weak):
    assert_same_bits(function(np.uint8([0]), [0], weak(255)), np.uint8([255]))
    for value in (300, -1):
        with pytest.raises(ValueError, match=f"updates holds {value}, .* of uint8"):
            function(np.uint8([0]), [0], weak(value))


@pytest.mark.parametrize(
    ("dtype", "updates", "expected"),
    [
        (jnp.bfloat16, np.float32([1001, -1000]), 1),
        (jnp.bfloat16, np.float16([1001, -1000]), 1),
        (jnp.bfloat16, [1001, -1000], 1),
        (jnp.bfloat16, jnp.int16([1001, -1000]), 1),
        (np.float16, np.float32([1e5, -1e5]), 0),
        (np.float16, np.array([1e5, -1e5], jnp.bfloat16), 0),
        (FLOAT8[0], np.float32([1001, -1000]), 1),
        (np.float32, np.float64([2**30 + 1, -(2**30)]), 1),
        (np.complex64, np.float64([2**30 + 1, -(2**30)]), 1),
    ],
    ids=str,
)
def test_updates_are_not_rounded_before_their_sum(
    scatter_add, along_axis, x64, dtype, updates, expected
):
    for function in (scatter_add, along_axis):
        assert_same_bits(function(np.zeros(1, dtype), [0, 0], updates), np.array([expected], dtype))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
@pytest.mark.parametrize("count", [None, 99])
def test_f32_updates_to_a_half_precision_operand(scatter_add, problem, dtype, count):
    data, ids, size = inputs(problem)
    # Exact in f32, and too fine for either half dtype.
    data, ids = data[:count] + 2.0**-9, ids[:count]
    data[np.bincount(ids)[ids] > 2000] = 0.25
    operand = summable_array((size, *data.shape[1:]), dtype, seed=5)
    sums, pull_back = jax.vjp(lambda u: scatter_add(operand, ids, u), data)
    assert_rounds(sums, references.scatter_add(operand, ids, data), dtype)
    assert_same_bits(pull_back(operand)[0], np.float32(operand[ids]))


@needs_cuda_build
def test_f32_updates_need_no_f32_copy_of_the_operand():
    operands = spec((99999, 8), jnp.bfloat16), spec((3,), "i4"), spec((3, 8))
    assert not re.search(r"99999x\S*f32", cuda_lowering(ops.scatter_add, *operands))


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ((), {}),
        ((4, True), {}),
        ((4, False, True), {}),
        ((), {"num_segments": 2, "unique_indices": True}),
        ((2,), {"mode": "drop"}),
        ((2,), {"mode": "clip"}),
        ((2, False, False, None, "clip"), {}),
    ],
    ids=str,
)
def test_calls_written_for_jax_ops(segment_sum, arguments, keywords):
    data, ids = jnp.array([1, 10, 100, 1000]), jnp.array([-1, 0, 1, 3])
    expected = jax.ops.segment_sum(data, ids, *arguments, **keywords)
    assert_same_bits(segment_sum(data, ids, *arguments, **keywords), expected)


def test_segments_are_counted_from_known_ids(segment_sum):
    assert segment_sum(np.zeros((0, 2)), []).shape == (0, 2)
    assert segment_sum([1], [-4]).shape == (0,)
    ids = jnp.arange(100_000) % 7
    assert jax.jit(lambda x: segment_sum(x, ids))(ids).shape == (7,)


@pytest.mark.parametrize("bad", [-1, 2])
def test_checked_segment_ids(segment_sum, bad):
    call, message = partial(segment_sum, [1, 2], num_segments=2), f"id {bad} is out of range"
    assert call([1, 1], mode="raise").tolist() == [0, 3]
    with pytest.raises(IndexError, match=message):
        call([0, bad], mode="raise")
    error, _ = jax.jit(checkify.checkify(partial(call, mode="check")))(jnp.array([0, bad]))
    assert message in error.get()


def test_empty_arrays(scatter_add, segment_sum):
    assert segment_sum(np.zeros((0, 2)), [], 2).tolist() == [[0, 0], [0, 0]]
    assert segment_sum([1, 2], [0, 1], 0).shape == (0,)
    assert scatter_add([1, 2], [], 5).tolist() == [1, 2]
    dropped = jax.grad(lambda u: scatter_add(jnp.zeros(0), [0], u, mode="fill").sum())
    assert dropped(jnp.ones(1)).tolist() == [0]


@pytest.mark.parametrize("size", [9, 9001])
@pytest.mark.parametrize(
    "in_axes",
    [(0, 0, 0), (None, None, 0), (None, 0, None), (0, None, None), (1, None, 2), (2, 1, 1)],
    ids=str,
)
def test_vmap(scatter_add, either_plan, size, in_axes):
    shapes = [[size, 4], [33], [33, 4]]
    for shape, axis in zip(shapes, in_axes, strict=True):
        if axis is not None:
            shape.insert(axis, 6)
    operands = (
        summable_array(shapes[0], "f4"),
        random_indices(shapes[1], -9, 9),
        summable_array(shapes[2], "f4", 2),
    )
    expected = map_in_numpy(references.scatter_add, operands, in_axes)
    assert_rounds(jax.vmap(scatter_add, in_axes)(*operands), expected, np.float32)


@pytest.mark.parametrize("size", [50, 30011])
@pytest.mark.parametrize("in_axes", [(0, None), (0, 0), (1, 1)], ids=str)
def test_vmap_of_sorted_segments(segment_sum, either_plan, size, in_axes):
    data, ids = summable_array((7, 9001), "f4"), np.sort(random_indices((7, 9001), -2, 52))
    operands = {(0, None): (data, ids[0]), (0, 0): (data, ids), (1, 1): (data.T, ids.T)}[in_axes]
    expected = map_in_numpy(partial(references.segment_sum, num_segments=size), operands, in_axes)
    mapped = jax.vmap(lambda x, i: segment_sum(x, i, size, indices_are_sorted=True), in_axes)
    assert_rounds(mapped(*operands), expected, np.float32)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("update_shape", [(5, 3), (3,)], ids=str)
def test_gradients_to_second_order(scatter_add, along_axis, x64, mode, update_shape):
    operands = tuple(jnp.asarray(random_array(shape, "f8")) for shape in ((4, 3), update_shape))
    indices = random_indices((5, 3), -6, 6)
    check_grads(lambda x, u: scatter_add(x, indices[:, 0], u, mode=mode) ** 2, operands, order=2)
    check_grads(lambda x, u: along_axis(x, indices, u, 0, mode=mode) ** 2, operands, order=2)


def test_segment_sum_gradient_drops_negative_ids(segment_sum):
    gradient = jax.grad(lambda x: segment_sum(x, [1, -1, 2, 0], 2) @ jnp.array([3.0, 5]))
    assert gradient(jnp.ones(4)).tolist() == [5, 0, 0, 3]


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (
            ops.scatter_add,
            ([1, 2], [0], [1, 2]),
            ValueError,
            r"updates must broadcast to \(1,\); got shape \(2,\)",
        ),
        (ops.scatter_add, ([1, 2], [0], 0.5), TypeError, "updates must be castable to int32"),
        (ops.scatter_add, ([1.0], [0], 1j), TypeError, "updates must be castable to float32"),
        (ops.scatter_add, (np.uint8([1]), [0], 300), ValueError, "updates holds 300"),
        (
            ops.scatter_add,
            ([True], [0], True),
            TypeError,
            "operand must have a numeric dtype; got bool",
        ),
        (
            ops.scatter_add_along_axis,
            ([[1]], [0], 1),
            ValueError,
            "indices must have the rank of operand",
        ),
        (ops.segment_sum, ([1, 2], [0], 1), ValueError, r"first axes of data \(2,\); got \(1,\)"),
        (ops.segment_sum, ([1], [0], -1), ValueError, "num_segments must be at least 0; got -1"),
        (jax.jit(ops.segment_sum), ([1], [0]), TypeError, "num_segments must be a static integer"),
        (ops.segment_sum, ([1], [0], 1, False, False, 8), ValueError, "bucket_size must be None"),
        (partial(ops.segment_sum, mode="wrap"), ([1], [0]), ValueError, "mode='wrap' would count"),
        (ops.segment_sum, ([1], [0.0], 1), TypeError, "segment_ids must have an integer dtype"),
    ],
)
def test_bad_calls(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
