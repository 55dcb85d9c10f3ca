import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from jax.test_util import check_grads

import jax_gpuops as ops
import references
from support import (
    FLOAT8,
    FLOATS,
    INTEGERS,
    assert_same_bits,
    map_in_numpy,
    random_array,
    random_bits,
)

ONE_PER_WIDTH = [np.dtype(t) for t in ("i1", "f2", "i4", "i8")]
both_modes = pytest.mark.parametrize("fmod", [False, True])


@pytest.fixture
def mod(implementation):
    return partial(ops.mod, implementation=implementation)


def check(mod, a, b, fmod=False):
    assert_same_bits(mod(a, b, fmod=fmod), references.mod(a, b, fmod), any_nan=True)


def special_values(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = {
            sign * 2**bit + step
            for bit in (1, 7, 15, 24, 31, 32, 53, 63)
            for sign in (1, -1)
            for step in (-1, 0, 1)
        }
        values |= {0, 7, -7, 10, 1000003, limits.max, limits.max - 1}
        return np.array(sorted(v for v in values if limits.min <= v <= limits.max), dtype)
    values = [0, 1, 1.3, 2, 3, 5, 6, 7, 100.5, 1e-3, 60000, jnp.finfo(dtype).max, np.inf, np.nan]
    return np.array(values + [-v for v in values], np.float64).astype(dtype)


@both_modes
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_special_values_by_array_and_by_scalar(mod, x64, dtype, fmod):
    values = special_values(dtype)
    check(mod, values[:, None], values, fmod)
    dividends = np.concatenate([values, random_array(999, dtype)])
    for divisor in values:
        check(mod, dividends, divisor, fmod)


@both_modes
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_of_every_magnitude(mod, x64, dtype, fmod):
    shifts = random_array((2, 100_003), np.uint8, seed=2) % (8 * dtype.itemsize)
    a, b = random_array(shifts.shape, dtype) >> shifts.astype(dtype)
    check(mod, a, b, fmod)


@both_modes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_of_every_bit_pattern(mod, kernel, x64, dtype, fmod):
    check(mod, *random_bits((2, 100_003), dtype), fmod)


@both_modes
@pytest.mark.parametrize("dtype", FLOATS + FLOAT8, ids=str)
def test_floats_near_a_multiple_of_the_divisor(mod, x64, dtype, fmod):
    b = (random_array(20_001, np.float64) * 4).astype(dtype)
    quotients = np.round(random_array(b.shape, np.float64, seed=3) * 5)
    check(mod, (b.astype(np.float64) * quotients).astype(dtype), b, fmod)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
def test_sizes_around_a_vector_and_a_tile(mod, x64, dtype):
    lanes = 16 // dtype.itemsize
    for size, step in itertools.product((lanes, 1024 * lanes), (-1, 0, 1)):
        a, b = random_array((2, size + step), dtype)
        check(mod, a, b)
    check(mod, a, b[0])
    check(mod, a[0], b)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
@pytest.mark.parametrize("width", [2, 3, 15, 16, 17, 26, 2047])
def test_broadcast_rows_of_any_width(mod, x64, dtype, width):
    for shapes in [((33, width), (width,)), ((5, 7, 1), (width,)), ((5, 1, width), (7, width))]:
        check(mod, random_array(shapes[0], dtype), random_array(shapes[1], dtype, seed=1))


@given(
    shapes=mutually_broadcastable_shapes(num_shapes=2, max_dims=6, min_side=0, max_side=6),
    dtype=st.sampled_from(INTEGERS + FLOATS),
    fmod=st.booleans(),
)
def test_random_broadcasts(mod, x64, shapes, dtype, fmod):
    a, b = (random_array(shape, dtype, seed) for seed, shape in enumerate(shapes.input_shapes))
    check(mod, a, b, fmod)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (np.float32([-6, 6, 0, -0.0]), np.float32([3, -3, -5, 5]), np.float32([0, -0.0, -0.0, 0])),
        (np.float32([2, -2, 2]), np.float32([1, 1, -1]) * np.inf, np.float32([2, np.inf, -np.inf])),
        (np.float16(-100.5), 1.3, np.float16(0.884765625)),
        (np.float32(2.0**40), 7.0, np.float32(2)),
        (np.float32(-1e-10), 1.0, np.float32(1)),
        (np.int32(2**24 + 1), 2, np.int32(1)),
        (np.int64(2**53 + 1), 2, np.int64(1)),
        (np.uint64(2**64 - 1), 10, np.uint64(5)),
        (2**64 - 1, np.uint64(10), np.uint64(5)),
        (np.int32(100000), np.int16(7), np.int32(5)),
        (np.int32(-60000), 70000, np.int32(10000)),
        (np.uint32(0x9E3779B9), np.int32(1000003), np.int64(0x9E3779B9 % 1000003)),
    ],
)
def test_known_values(mod, x64, a, b, expected):
    assert_same_bits(mod(a, b), expected)


@pytest.mark.parametrize("enable_x64", [False, True])
def test_dtypes_and_weak_types_follow_jax_numpy(enable_x64):
    with jax.enable_x64(enable_x64):
        arrays = [jnp.ones(2, t) for t in (bool, "u1", "i1", "i4", "bfloat16", "f2", "f4")]
        for a, b in itertools.product([*arrays, 3, 2.5, True, jnp.full(2, 3)], repeat=2):
            ours, theirs = (
                jax.make_jaxpr(partial(f, a, b))().out_avals for f in (ops.mod, jnp.mod)
            )
            assert ours == theirs, (a, b)


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (np.uint32(0x9E3779B9), np.int32(1000003), TypeError, "a is uint32 and b is int32.*x64"),
        (np.int64(2**40 + 12345), 1000003, ValueError, "a holds 1099511640121.*jax_enable_x64"),
        (2**40, 7, ValueError, "a holds 1099511627776"),
        (np.uint8(5), 300, ValueError, r"b holds 300, outside the range \[0, 255\] of uint8"),
        (np.uint8(5), -3, ValueError, "b holds -3"),
        (np.uint8(5), jnp.asarray(300), ValueError, "b holds 300"),
        (1j, 2, TypeError, "mod: a and b must be real"),
        ([1, 2], [1, 2, 3], ValueError, r"a \(2,\) and b \(3,\) must broadcast"),
        (None, 1, TypeError, "a must be a numeric or bool array; got None"),
    ],
)
def test_bad_calls(a, b, error, message):
    with pytest.raises(error, match=message):
        ops.mod(a, b)


def test_no_dtype_holds_uint64_and_int64(x64):
    with pytest.raises(TypeError, match="a is uint64 and b is int64"):
        ops.mod(np.uint64(1), np.int64(1))


def test_python_int_past_int32_with_uint32(mod):
    assert mod(np.uint32([2**32 - 1]), 2**31 + 5).tolist() == [2**31 - 6]


def test_python_int_that_jit_traced_is_not_wrapped(mod):
    jitted = jax.jit(mod, static_argnames="fmod")
    assert_same_bits(jitted(np.uint8([250, 3]), 7), np.uint8([5, 3]))
    assert_same_bits(jitted(np.uint8([250, 3]), 300), np.uint8([250, 3]))
    assert_same_bits(jitted(np.int8([-100, 3]), 200), np.int8([100, 3]))
    assert_same_bits(jitted(np.uint32([2**32 - 1]), -10, fmod=True), np.uint32([5]))
    assert_same_bits(jitted(-1000, np.uint8([7, 0])), np.uint8([1, 0]))


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0), (2, 1), (1, None)], ids=str)
def test_vmap(mod, in_axes):
    a, b = random_array((4, 4, 4), np.int32), random_array((4, 4), np.int16)
    assert_same_bits(jax.vmap(mod, in_axes)(a, b), map_in_numpy(np.mod, (a, b), in_axes))


def test_nested_vmap(mod):
    outer = jax.vmap(jax.vmap(mod, (0, None)), (None, 0))
    assert outer(jnp.array([7, 8, 9]), jnp.array([2, 3])).tolist() == [[1, 0, 1], [1, 2, 0]]


@both_modes
def test_gradients_to_second_order(mod, x64, fmod):
    a, b = jnp.array([[7.3], [-4.1], [0.4]]), jnp.array([2.0, -1.7])
    check_grads(lambda a, b: mod(a, b, fmod=fmod) ** 2, (a, b), order=2)


def test_divisor_gradient_is_the_quotient_that_was_used(mod):
    a, b = jnp.array([1.0, 2, -2, -1e-10]), jnp.array([0.1, np.inf, np.inf, 1])
    assert jax.grad(lambda b: mod(a, b).sum())(b).tolist() == [-9, 0, 1, 1]


@pytest.mark.parametrize("argument", [0, 1])
def test_gradient_of_a_broadcast_operand_sums_in_f32(mod, argument):
    operands = [jnp.full(1000, 3, jnp.bfloat16), jnp.full(1000, 2, jnp.bfloat16)]
    operands[argument] = operands[argument][0]
    gradient = jax.grad(lambda a, b: mod(a, b).sum(), argument)(*operands)
    assert gradient == [1000, -1000][argument]
