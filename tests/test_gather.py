from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

import jax_gpuops as ops
import references
from support import (
    INTEGERS,
    MOVABLE,
    ONE_PER_WIDTH,
    assert_same_bits,
    map_in_numpy,
    random_array,
    random_bits,
    random_indices,
)

MODES = ["fill", "clip", "wrap"]


@pytest.fixture
def gather(implementation):
    return partial(ops.gather, implementation=implementation)


def check(gather, data, indices, axis=0, mode="fill"):
    actual = gather(data, indices, axis, mode=mode, fill_value=7)
    assert_same_bits(actual, references.gather(data, indices, axis, mode, 7))


def check_shape(gather, shape, count, axis, dtype, index_dtype=np.int32):
    size = shape[axis]
    indices = random_indices(count, -size - 1, size + 1, index_dtype)
    check(gather, random_array(shape, dtype), indices, axis)


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_every_dtype_and_its_default_fill(gather, x64, dtype):
    data, indices = random_array((9, 5), dtype), np.array([[0, -1, 9], [4, -10, 4]])
    actual = gather(data, indices, mode="fill")
    assert_same_bits(actual, jnp.take(data, indices, 0), any_nan=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_keeps_every_bit(gather, kernel, dtype):
    for axis in (0, 1):
        check(gather, random_bits((301, 303), dtype), random_indices(300, 0, 300), axis)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
def test_rows_around_a_vector(gather, x64, dtype):
    widths = {max(size // dtype.itemsize, 1) for size in (1, 2, 3, 6, 8, 12, 15, 16, 24, 32, 48)}
    for width in sorted(widths | {17, 33, 301}):
        check_shape(gather, (37, width), 203, 0, dtype)


@pytest.mark.parametrize("count", [1023, 1024, 1025])
@pytest.mark.parametrize("width", [1, 4, 5])
def test_outputs_around_a_tile(gather, width, count):
    check_shape(gather, (50, width), count, 0, np.float32)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH[:4], ids=str)
@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((300, 256), 256),  # Aligned rows, several to a block.
        ((301, 257), 259),  # Rows misaligned on both sides.
        ((2100, 40), 31),  # Too short to stage.
        ((35, 2, 1001), 1002),
        ((9, 9001), 9003),  # A row to a block, which at the widest needs opt-in shared memory.
        ((100,), 70001),  # A lookup table.
        ((3, 240000), 30000),  # Too long to stage.
        ((700, 5000), 100),  # Too sparse to stage.
    ],
    ids=str,
)
def test_last_axis(gather, x64, dtype, shape, count):
    check_shape(gather, shape, count, -1, dtype)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH[:3], ids=str)
@pytest.mark.parametrize("outer", [3, 4, 6, 9, 61, 4099])
def test_narrow_rows_that_share_their_indices(gather, outer, dtype):
    check_shape(gather, (outer, 23, 3), 2**18 // outer + 1, 1, dtype)


@pytest.mark.parametrize("index_dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_extreme_indices_in_every_strategy(gather, x64, index_dtype, mode):
    limits = np.iinfo(index_dtype)
    indices = random_indices(1003, -100, 100, index_dtype)
    extremes = [limits.min, limits.max, limits.max // 2 + 2, limits.min + 1, 2**32 + 1, -(2**32)]
    extremes = [i for i in [*extremes, 100, -101] if limits.min <= i <= limits.max]
    indices[5 : 5 + 40 * len(extremes) : 40] = np.array(extremes, index_dtype)
    for shape, axis in [((100,), 0), ((100, 9), 0), ((35, 100), 1)]:
        check(gather, random_array(shape, np.int16), indices, axis, mode)


@given(data=st.data(), dtype=st.sampled_from(ONE_PER_WIDTH), mode=st.sampled_from(MODES))
def test_random_shapes(gather, x64, data, dtype, mode):
    shape = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=4))
    index_shape = data.draw(st.lists(st.integers(0, 9), max_size=3))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    indices = random_indices(index_shape, -30, 30, data.draw(st.sampled_from(INTEGERS)))
    check(gather, random_array(shape, dtype), indices, axis, mode)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
@pytest.mark.parametrize(
    ("shape", "index_shape", "axis"),
    [
        ((5, 7), (5, 9), 1),
        ((5, 7), (3, 7), 0),
        ((1, 7, 4), (5, 3, 1), 1),
        ((4, 1, 7), (1, 5, 2), -1),
        ((300, 256), (300, 256), 1),  # Staged.
        ((75, 1001), (75, 999), 1),
        ((2, 40000, 259), (2, 50, 259), 1),  # In strips.
        ((0, 3), (0, 2), 1),
    ],
    ids=str,
)
def test_take_along_axis(implementation, x64, dtype, shape, index_shape, axis):
    data = random_array(shape, dtype)
    for index_dtype in (np.int32, np.int64):
        indices = random_indices(index_shape, -shape[axis] - 1, shape[axis] + 1, index_dtype)
        actual = ops.take_along_axis(
            data, indices, axis, fill_value=7, implementation=implementation
        )
        assert_same_bits(actual, references.take_along_axis(data, indices, axis, "fill", 7))


@pytest.mark.parametrize("index_dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("dtype", ONE_PER_WIDTH[:4], ids=str)
def test_staged_lookups_for_each_pair_of_widths(gather, x64, dtype, index_dtype):
    check(gather, random_array((67, 300), dtype), random_indices(1001, 0, 300, index_dtype), 1)


def test_take_along_axis_known_values(implementation):
    take = partial(ops.take_along_axis, implementation=implementation)
    assert take([[10, 11, 12], [20, 21, 22]], [[-1], [-3]], 1).tolist() == [[12], [20]]
    assert take([10, 20, 30], [-1, -9, 9], mode="clip").tolist() == [30, 10, 30]
    assert take([[1, 2], [3, 4]], [3, 0], None).tolist() == [4, 1]
    with pytest.raises(IndexError, match="take_along_axis: index 3 is out of range"):
        take([10, 20, 30], [3])
    for indices in ([0], np.zeros((3, 1), int)):
        with pytest.raises(ValueError, match=r"indices must have the rank of data \(2, 2\)"):
            take([[1, 2], [3, 4]], indices)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(3, 4, 2), (1, 4, 2), (3, 4, 1)], ids=str)
def test_take_along_axis_gradients(implementation, x64, mode, shape):
    indices = random_indices((3, 5, 2), -6, 6)
    take = partial(ops.take_along_axis, indices=indices, axis=1, mode=mode, fill_value=2)
    check_grads(
        lambda x: take(x, implementation=implementation) ** 2,
        (jnp.asarray(random_array(shape, "f8")),),
        order=2,
    )


def test_known_values(gather):
    assert gather([10, 20, 30], [3, -4, 1], mode="fill", fill_value=0).tolist() == [0, 0, 20]
    assert gather([10, 20, 30], [-1, -9, 9], mode="clip").tolist() == [30, 10, 30]
    assert gather(np.arange(300), np.uint8([128, 255])).tolist() == [128, 255]
    assert gather(np.arange(300), np.int8([-1])).tolist() == [299]
    assert gather(np.zeros((1, 3, 2)), 2, axis=1).shape == (1, 2)
    assert gather([10, 20], jnp.array([1, -2], jnp.int4)).tolist() == [20, 10]


def test_empty_arrays(gather):
    assert gather(np.zeros((0, 4)), []).shape == (0, 4)
    assert gather(np.zeros((3, 0)), [1, 2]).shape == (2, 0)
    assert gather(np.zeros((0, 4)), [0], fill_value=3).tolist() == [[3] * 4]
    assert gather(np.zeros((0, 1)), [0], fill_value=3).tolist() == [[3]]
    for call in (gather, jax.jit(gather), partial(gather, mode="wrap")):
        with pytest.raises(IndexError, match="axis of size 0"):
            call(np.zeros((0, 4)), np.array([0]))


def test_keeps_a_weak_type(gather):
    assert gather(jnp.full(3, 1.0), [0]).weak_type


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    "in_axes",
    [(0, None), (2, None), (3, None), (None, 0), (None, 2), (0, 0), (1, 2), (3, 1)],
    ids=str,
)
def test_vmap(gather, in_axes, axis):
    data, indices = random_array((5, 5, 5, 5), np.float32), random_indices((5, 5, 5), -5, 5)
    expected = map_in_numpy(partial(np.take, axis=axis), (data, indices), in_axes)
    assert_same_bits(jax.vmap(partial(gather, axis=axis), in_axes)(data, indices), expected)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH[:3], ids=str)
def test_nested_vmap_of_long_rows(gather, dtype):
    data, indices = random_array((7, 11, 333), dtype), random_indices((7, 1001), -333, 333)
    expected = map_in_numpy(partial(np.take, axis=1), (data, indices), (0, 0))
    assert_same_bits(jax.vmap(jax.vmap(gather, (0, None)))(data, indices), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("axis", [0, 1])
def test_gradients_to_second_order(gather, x64, mode, axis):
    data, indices = jnp.asarray(random_array((4, 3), np.float64)), random_indices((2, 5), -6, 6)
    take = partial(gather, axis=axis, mode=mode, fill_value=2)
    check_grads(lambda x: take(x, indices) ** 2, (data,), order=2)
    check_grads(lambda x: jax.vmap(take, (None, 0))(x, indices), (data,), order=1)


@pytest.mark.parametrize(
    ("mode", "expected"), [("fill", [0, 1, 0]), ("clip", [1, 1, 1]), ("wrap", [1, 1, 1])]
)
def test_gradient_goes_where_the_read_went(gather, mode, expected):
    gradient = jax.grad(lambda x: gather(x, [3, -4, 1], mode=mode, fill_value=0).sum())
    assert gradient(jnp.array([10.0, 20, 30])).tolist() == expected


def test_gradient_sums_in_f32(gather):
    gradient = jax.grad(lambda x: gather(x, np.zeros(1000, int)).sum())
    assert gradient(jnp.ones(2, jnp.bfloat16)).tolist() == [1000, 0]


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        (([1], [0.0]), {}, TypeError, "gather: indices must have an integer dtype; got float64"),
        (([1], [True]), {}, TypeError, "indices must have an integer dtype; got bool"),
        (([1], [0], 1), {}, ValueError, r"axis must be in \[-1, 1\) .* rank 1; got 1"),
        ((1, [0]), {}, ValueError, "rank 0"),
        (([1], [0], None), {}, TypeError, "axis must be a static integer; got None"),
        (([1], [0]), {"mode": "edge"}, ValueError, "mode must be one of .*'wrap'.*; got 'edge'"),
        (([1], [0]), {"implementation": "gpu"}, ValueError, "implementation must be .*; got 'gpu'"),
        ((np.uint8([1]), [0]), {"fill_value": 256}, ValueError, "a value of uint8; got 256"),
        (([1], [0]), {"fill_value": np.nan}, ValueError, "a value of int32; got nan"),
        (([1.0], [0]), {"fill_value": 1j}, ValueError, "a value of float32; got 1j"),
        (([1], [0]), {"fill_value": [1, 2]}, TypeError, "fill_value must be a static scalar"),
        ((np.array([2**31]), [0]), {}, ValueError, "data holds 2147483648.*jax_enable_x64"),
    ],
)
def test_bad_calls(arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        ops.gather(*arguments, **keywords)
