from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jax_gpuops as ops
from support import (
    FLOAT8,
    MOVABLE,
    ONE_PER_WIDTH,
    assert_same_bits,
    map_in_numpy,
    random_array,
    sparse_array,
    spec,
)


@pytest.fixture
def allclose(implementation):
    return partial(ops.allclose, implementation=implementation)


def check(implementation, x, axis, keepdims=False):
    """Counts `x`; `any` and `all` get data in which a single element decides."""
    keywords = {"axis": axis, "keepdims": keepdims}
    counts = np.asarray(np.count_nonzero(x != 0, **keywords), jax.dtypes.canonicalize_dtype(int))
    assert_same_bits(ops.count_nonzero(x, **keywords, implementation=implementation), counts)
    rare = np.random.default_rng(0).random(x.shape) < 0.7 * counts.size / max(x.size, 1)
    assert_same_bits(
        ops.any(rare.astype(x.dtype), **keywords, implementation=implementation),
        rare.any(**keywords),
    )
    assert_same_bits(
        ops.all((~rare).astype(x.dtype), **keywords, implementation=implementation),
        (~rare).all(**keywords),
    )


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_every_dtype(implementation, x64, dtype):
    check(implementation, sparse_array((41, 67), dtype), None)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((9001, 3), 1),  # Tiles of short rows.
        ((700, 33), 1),
        ((37, 1024), 1),
        ((37, 1025), 1),  # A warp to a row.
        ((3, 20011), 1),  # A block to a row.
        ((3, 100003), 1),  # Rows in pieces.
        ((300, 7, 5), 1),  # Tiles of small slabs.
        ((100003, 3), 0),  # Narrow columns, folded.
        ((3, 301, 1000), 1),
        ((70, 4099), 0),  # Strips of columns.
        ((2, 5003), 0),  # A thread to a vector of results.
        ((41, 5, 37), 1),
        ((7, 16, 64), 1),
        ((11, 5, 1301), (0, 2)),  # Counts that meet in the output.
        ((1301, 5, 3), (0, 2)),
        ((40, 601, 11), (0, 2)),
    ],
    ids=str,
)
def test_strategies(implementation, x64, dtype, shape, axis):
    check(implementation, sparse_array(shape, dtype), axis)


@pytest.mark.gpu
def test_column_counts_past_what_a_byte_holds():
    assert (ops.count_nonzero(jnp.ones((1200, 300, 2049), bool), 1) == 300).all()


@given(data=st.data(), dtype=st.sampled_from(ONE_PER_WIDTH[:3]), keepdims=st.booleans())
def test_random_axes(implementation, data, dtype, keepdims):
    shape = data.draw(st.lists(st.sampled_from([0, 1, 2, 3, 7, 16, 17]), max_size=4))
    axis = tuple(a - len(shape) for a in range(len(shape)) if data.draw(st.booleans()))
    check(implementation, sparse_array(shape, dtype), axis, keepdims)


def test_empty_axis(implementation):
    x = np.zeros((2, 0), bool)
    assert ops.all(x, 1, implementation=implementation).tolist() == [True, True]
    assert ops.any(x, 1, implementation=implementation).tolist() == [False, False]


@pytest.mark.parametrize("in_axis", [0, 1, 2])
def test_vmap(implementation, in_axis):
    x = random_array((4, 5, 6), bool)
    mapped = jax.vmap(partial(ops.count_nonzero, axis=-1, implementation=implementation), in_axis)
    assert_same_bits(mapped(x), np.int32(map_in_numpy(partial(np.sum, axis=-1), [x], [in_axis])))


def test_count_past_int32_needs_x64():
    with pytest.raises(ValueError, match=r"count_nonzero: .* 2147483648.*jax_enable_x64"):
        jax.eval_shape(ops.count_nonzero, spec((2**16, 2**15), bool))


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
@pytest.mark.parametrize("size", [5, 20011])
def test_allclose_finds_one_difference(allclose, x64, dtype, size):
    a = np.ones(size, dtype)
    assert_same_bits(allclose(a, a), np.True_)
    for position in (0, size // 2, size - 1):
        b = a.copy()
        b[position] = 0
        assert not allclose(a, b)
        assert allclose(a, b, atol=1)
        assert not allclose(a, b, rtol=2)
        assert allclose(b, a, rtol=1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", FLOAT8[1]], ids=str)
def test_allclose_of_special_values(allclose, dtype):
    values = np.array([np.inf, -np.inf, np.nan, 1, 0]).astype(dtype)
    for a in values:
        for b in values:
            for equal_nan in (False, True):
                with np.errstate(invalid="ignore"):
                    expected = np.allclose(np.complex64(a), np.complex64(b), equal_nan=equal_nan)
                assert allclose(a, b, equal_nan=equal_nan) == expected, (a, b)


def test_allclose_rounds_a_python_scalar_to_the_dtype(allclose):
    assert allclose(np.float16(1.3), 1.3, 0, 0)


def test_allclose_of_integers_is_exact(allclose):
    assert not allclose(np.int32(2**24 + 1), np.int32(2**24), 0, 0)
    assert not allclose(np.int32(2**31 - 1), np.int32(-(2**31)), 0, 5)
    assert allclose(np.uint8(3), np.uint8(5), 0, 2)
    assert allclose(2**30 + 2**24 + 1, 2**30, 0, 2**24 + 1)
    assert not allclose(2**30 + 2**24 + 1, 2**30, 0, 2**24)


def test_allclose_of_integers_is_exact_with_array_tolerances(allclose):
    close = partial(allclose, 2**30 + 2**24 + 1, 2**30)
    limits = np.int32([2**24, 2**24 + 1])
    assert jax.vmap(partial(close, 0))(limits).tolist() == [False, True]
    for atol, expected in zip(limits.tolist(), [False, True], strict=True):
        assert jax.jit(close)(0, atol) == close(0, [atol]) == expected
        assert jax.jit(partial(close, atol=atol))(0.0) == expected
    assert not jax.jit(close)(0.0, 2.0**24)
    assert not jax.jit(close)(2.0**-6, 0.0)


def test_allclose_broadcasts_and_maps(allclose):
    row = random_array(37, np.float16)
    a = np.tile(row, (5, 41, 1))
    a[3, 40, 36] += 1
    assert allclose(a[:3], row)
    assert not allclose(row, a)
    assert allclose(np.zeros((0, 37)), row)
    assert jax.vmap(allclose, (0, None))(a, row).tolist() == [True, True, True, False, True]
    assert jax.vmap(allclose, (2, 0))(a, row).tolist() == [True] * 36 + [False]


def test_allclose_with_traced_tolerances(allclose):
    by_atol = jax.vmap(lambda atol: allclose([1.0, 2.0], [1.0, 2.5], atol=atol))
    assert by_atol(jnp.array([0.1, 0.6])).tolist() == [False, True]


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (
            ops.any,
            ([[1]], (0, -2)),
            ValueError,
            r"any: axis must not repeat an axis; got \(0, -2\)",
        ),
        (ops.all, ([[1]], 2), ValueError, r"all: axis must be in \[-2, 2\)"),
        (ops.count_nonzero, ([1], 0.0), TypeError, "axis must be a static integer"),
        (ops.allclose, ([1, 2], [1, 2, 3]), ValueError, "allclose: the shapes of a"),
        (ops.allclose, (1, 2, 0, [2**32]), ValueError, "atol holds 4294967296"),
        (ops.allclose, (1, 1, 1j), TypeError, "rtol must be real"),
    ],
)
def test_bad_calls(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
