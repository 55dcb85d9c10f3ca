import itertools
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
    MOVABLE,
    ONE_PER_WIDTH,
    assert_same_bits,
    map_in_numpy,
    random_array,
    sparse_array,
    summable_array,
)

TILE = 16368


@pytest.fixture
def nonzero(implementation):
    return partial(ops.nonzero, implementation=implementation)


@pytest.fixture
def compress(implementation):
    return partial(ops.compress, implementation=implementation)


def resized(x, size, fill, axis=0):
    shape = list(x.shape)
    shape[axis] = size
    return np.concatenate([x, np.full(shape, fill, x.dtype)], axis).take(np.arange(size), axis)


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_every_dtype(nonzero, compress, x64, dtype):
    x = sparse_array(TILE + 99, dtype)
    assert_same_bits(nonzero(x)[0], np.flatnonzero(x != 0))
    assert_same_bits(compress(x, x), x[x != 0])


@pytest.mark.parametrize("length", [0, 1, 33, TILE - 1, TILE, TILE + 1, 70 * TILE + 5])
@pytest.mark.parametrize("density", [0, 0.01, 0.5, 1])
def test_lengths_densities_and_sizes(nonzero, compress, length, density):
    mask, values = np.random.default_rng(0).random(length) < density, random_array(length, np.int16)
    for size in (0, int(mask.sum()) // 2 + 1, int(mask.sum()) + 40000):
        positions = resized(np.int32(np.flatnonzero(mask)), size, -7)
        assert_same_bits(nonzero(mask, size=size, fill_value=-7)[0], positions)
        assert_same_bits(
            compress(mask, values, size=size, fill_value=9), resized(values[mask], size, 9)
        )


@pytest.mark.parametrize(
    ("length", "dtype"),
    [
        *itertools.product([1, 33, TILE, TILE + 1], ["float8_e5m2", "f2", "f4", "f8", "c16"]),
        (70 * TILE + 5, "f4"),
    ],
)
def test_gradient_lengths_and_sizes(compress, x64, length, dtype):
    mask, x = random_array(length, bool), jnp.zeros(length, dtype)
    for size in (0, int(mask.sum()) // 2 + 1, length + 9):
        cotangent = random_array(size, x.dtype)
        (gradient,) = jax.vjp(partial(compress, mask, size=size), x)[1](cotangent)
        assert_same_bits(gradient, references.compress_gradient(mask, cotangent))


@given(data=st.data(), dtype=st.sampled_from(ONE_PER_WIDTH))
def test_random_shapes(nonzero, compress, x64, data, dtype):
    shape = data.draw(st.lists(st.integers(0, 9), min_size=1, max_size=3))
    x, axis = sparse_array(shape, dtype), data.draw(st.integers(-len(shape), len(shape) - 1))
    for actual, expected in zip(nonzero(x), x.nonzero(), strict=True):
        assert_same_bits(actual, expected)
    mask = random_array(data.draw(st.integers(0, shape[axis])), bool)
    assert_same_bits(compress(mask, x, axis), np.compress(mask, x, axis))
    assert_same_bits(
        compress(mask, x, axis, size=11, fill_value=3),
        resized(np.compress(mask, x, axis), 11, 3, axis),
    )


def test_known_values(nonzero, compress):
    assert [x.tolist() for x in nonzero([[0, 1]], size=2, fill_value=(5, 6))] == [[0, 5], [1, 6]]
    assert compress([0, 1, 1], [[1, 2], [3, 4]]).tolist() == [2, 3]
    assert compress([False, True, False], [1, 2]).tolist() == [2]
    assert jax.jit(lambda x: compress(np.array([True, False]), x))(jnp.array([1, 2])).tolist() == [
        1
    ]


@pytest.mark.parametrize("length", [37, TILE + 3])
@pytest.mark.parametrize("in_axes", [(0, 0), (1, 0), (0, None), (None, 0)], ids=str)
def test_vmap(compress, length, in_axes):
    shapes = {0: (3, length), 1: (length, 3), None: (length,)}
    operands = random_array(shapes[in_axes[0]], bool), random_array(shapes[in_axes[1]], "f4")
    expected = map_in_numpy(lambda c, x: resized(x[c], length // 2, 0), operands, in_axes)
    assert_same_bits(jax.vmap(partial(compress, size=length // 2), in_axes)(*operands), expected)


@pytest.mark.parametrize("length", [37, 3 * TILE + 5])
@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 0)], ids=str)
@pytest.mark.parametrize("row", [(), (3,)], ids=str)
def test_gradient_of_vmap(compress, length, in_axes, row):
    size, batches = length // 3, [(4,) * (axis == 0) for axis in in_axes]
    condition, x = (
        random_array((*batches[0], length - 2), bool),
        jnp.zeros((*batches[1], length, *row)),
    )
    cotangent = summable_array((4, size, *row), "f4")
    reference = partial(references.compress_gradient, length=length)
    expected = map_in_numpy(reference, (condition, cotangent), (in_axes[0], 0))
    mapped = jax.vmap(partial(compress, axis=0, size=size), in_axes)
    (gradient,) = jax.vjp(partial(mapped, condition), x)[1](cotangent)
    assert_same_bits(gradient, expected if batches[1] else expected.sum(0))


@pytest.mark.parametrize(("shape", "axis"), [((9,), None), ((2, 9), 1)])
@pytest.mark.parametrize("size", [2, 8])
def test_gradients_to_second_order(compress, x64, shape, axis, size):
    select = partial(compress, random_array(9, bool), axis=axis, size=size, fill_value=3)
    check_grads(lambda x: select(x) ** 2, (jnp.asarray(random_array(shape, "f8")),), order=2)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (
            jax.jit(ops.nonzero),
            (np.ones(2),),
            TypeError,
            "size must be a static integer when a is traced",
        ),
        (ops.nonzero, (1,), ValueError, "a must have at least one axis"),
        (partial(ops.nonzero, size=-1), ([1],), ValueError, "size must be at least 0; got -1"),
        (partial(ops.nonzero, fill_value=(1, 2)), ([1],), ValueError, "a tuple of 1"),
        (ops.compress, ([[True]], [1]), ValueError, r"condition must be flat; got shape \(1, 1\)"),
        (ops.compress, ([True, True], [1]), ValueError, "condition must be false past"),
        (ops.compress, ([True], [1], 1), ValueError, "compress: axis must be in"),
    ],
)
def test_bad_calls(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
