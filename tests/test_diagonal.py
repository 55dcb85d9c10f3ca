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
)


@pytest.fixture(params=["diag_gather", "diag_scatter"])
def shear(request, implementation):
    """Ours and the reference."""
    ours = partial(getattr(ops, request.param), implementation=implementation)
    return ours, getattr(references, request.param)


def check(shear, x, offset, width):
    ours, reference = shear
    assert_same_bits(ours(x, offset, width), reference(x, offset, width))


@pytest.mark.parametrize(
    ("shape", "offset", "out_len", "expected"),
    [
        ((3, 3), 2, 3, [[3, 0, 0], [5, 6, 0], [7, 8, 9]]),
        ((2, 7), 1, 4, [[2, 3, 4, 5], [8, 9, 10, 11]]),
        ((2, 3), 0, 3, [[1, 2, 3], [0, 4, 5]]),
        ((3, 2), 1, 4, [[2, 0, 0, 0], [3, 4, 0, 0], [0, 5, 6, 0]]),
    ],
)
def test_known_values(implementation, shape, offset, out_len, expected):
    x = np.arange(1, np.prod(shape) + 1).reshape(shape)
    assert ops.diag_gather(x, offset, out_len, implementation=implementation).tolist() == expected


@pytest.mark.parametrize("dtype", [*MOVABLE, np.dtype(jnp.int4)], ids=str)
def test_every_dtype(shear, implementation, x64, dtype):
    if dtype == jnp.int4:
        shear = partial(shear[0], implementation=None), shear[1]
    check(shear, random_array((2, 9, 17), dtype), 8, 9)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_keeps_every_bit(shear, kernel, dtype):
    check(shear, random_bits((3, 40, 79), dtype), 39, 40)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH[:3], ids=str)
@pytest.mark.parametrize("width", [1, 2, 3, 7, 8])
def test_many_short_rows(shear, dtype, width):
    check(shear, random_array((3001, 5, 6), dtype), 3, width)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
def test_rows_around_a_vector_and_arrays_around_a_tile(shear, x64, dtype):
    lanes = 16 // dtype.itemsize
    for width in sorted({1, lanes - 1, lanes, lanes + 1, 2 * lanes + 1} - {0}):
        check(shear, random_array((3, 19, width + 7), dtype), 9, width)
    for width in (1024 * lanes - 1, 1024 * lanes, 1024 * lanes + 1):
        check(shear, random_array((1, width + 2), dtype), 1, width)


@pytest.mark.parametrize(
    ("shape", "offset", "width"),
    [
        ((1, 4, 5), 1, 8),
        ((1, 4, 6), 0, 4),
        ((65536, 2, 3), 1, 2),
        ((65537, 5), 65530, 9),
        ((2, 70001), 1, 70000),
        ((0, 3, 5), 2, 3),
        ((2, 0, 5), 2, 3),
        ((2, 3, 0), 2, 3),
        ((2, 3, 5), 2, 0),
    ],
)
def test_edge_shapes(shear, shape, offset, width):
    check(shear, random_array(shape, np.int16), offset, width)


@pytest.mark.parametrize("offset", [2**31 - 1, -(2**31), 2**32 + 1, -(2**63), 2**64 + 1, -(10**30)])
@pytest.mark.parametrize("enable_x64", [False, True])
def test_host_offset_of_any_size(shear, offset, enable_x64):
    with jax.enable_x64(enable_x64):
        assert not shear[0](np.ones((3, 5), np.float32), offset, 4).any()


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_traced_offset(shear, x64, dtype):
    ours, reference = shear
    x, limits = random_array((2, 6, 11), np.float32), np.iinfo(dtype)
    jitted = jax.jit(ours, static_argnums=2)
    for offset in [limits.min, *range(max(limits.min, -13), 20), limits.max // 2 + 2, limits.max]:
        assert_same_bits(jitted(x, dtype.type(offset), 7), reference(x, offset, 7))


@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 40), st.integers(1, 70)),
    offset=st.integers(-30, 80),
    width=st.integers(1, 70),
    dtype=st.sampled_from(ONE_PER_WIDTH),
)
def test_random_shapes(shear, x64, shape, offset, width, dtype):
    check(shear, random_array(shape, dtype), offset, width)


@pytest.mark.parametrize("in_axes", [(0, None), (1, None), (2, 0), (3, None), (None, 0), (1, 0)])
def test_vmap(shear, in_axes):
    ours, reference = (lambda x, offset, f=f: f(x, offset, 5) for f in shear)
    x = random_array((4, 4, 4, 4), np.float32)
    offset = np.int32(2) if in_axes[1] is None else np.array([3, -1, 0, 9], np.int32)
    expected = map_in_numpy(reference, (x, offset), in_axes)
    assert_same_bits(jax.vmap(ours, in_axes)(x, offset), expected)


def test_nested_vmap_over_x_and_offset_apart(shear):
    ours, reference = shear
    x, offsets = random_array((3, 6, 11), np.int8), np.array([5, 0], np.int32)
    inner = jax.vmap(lambda x, offset: ours(x, offset, 6), (None, 0))
    expected = np.stack([reference(x, offset, 6) for offset in offsets], 1)
    assert_same_bits(jax.jit(jax.vmap(inner, (0, None)))(x, offsets), expected)


def test_gradients_to_second_order(shear, x64):
    x, offsets = jnp.asarray(random_array((2, 4, 7), np.float64)), jnp.array([3, 0, -1])
    check_grads(lambda x: shear[0](x, 3, 5) ** 2, (x,), order=2)
    check_grads(lambda x: jax.vmap(lambda offset: shear[0](x, offset, 5))(offsets), (x,), order=2)


def test_gradient_of_a_shared_x_sums_in_f32(implementation):
    def total(x):
        shift = partial(ops.diag_gather, x, out_len=1, implementation=implementation)
        return jax.vmap(shift)(jnp.zeros(1000, int)).sum()

    assert jax.grad(total)(jnp.ones((1, 2), jnp.bfloat16)).tolist() == [[1000, 0]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, 2], 0, 2), ValueError, r"diag_gather: x must have at least 2 axes; got shape \(2,\)"),
        (([[1]], 0, -1), ValueError, "out_len must be at least 0; got -1"),
        (([[1]], 0, 1.5), TypeError, "out_len must be a static integer; got 1.5"),
        (([[1]], 0.5, 1), TypeError, "offset must have an integer dtype; got float64"),
        (([[1]], [0, 1], 1), ValueError, r"offset must be a scalar; got shape \(2,\)"),
        (([[1]], 0, 2**31), ValueError, "jax_enable_x64"),
        (([[2**40]], 0, 1), ValueError, "x holds 1099511627776"),
        (([[1], [1, 2]], 0, 1), ValueError, "x must be a rectangular array"),
        (("ab", 0, 1), TypeError, "x must be a numeric or bool array; got 'ab'"),
    ],
)
def test_bad_calls(arguments, error, message):
    with pytest.raises(error, match=message):
        ops.diag_gather(*arguments)
