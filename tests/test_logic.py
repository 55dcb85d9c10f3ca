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
from support import (
    MOVABLE,
    ONE_PER_WIDTH,
    assert_same_bits,
    map_in_numpy,
    random_array,
    random_bits,
    sparse_array,
)

CONNECTIVES = ["logical_and", "logical_or", "logical_xor"]
ROW_PATTERNS = [
    lambda w: ((33, w), (w,)),
    lambda w: ((5, 7, 1), (5, 1, w)),
    lambda w: ((5, 1, w), (7, w)),
]


@pytest.fixture
def where(implementation):
    return partial(ops.where, implementation=implementation)


@pytest.mark.parametrize("name", CONNECTIVES)
@pytest.mark.parametrize("width", [1, 3, 15, 16, 17, 2047, 2048])
def test_connectives_over_broadcast_rows(implementation, name, width):
    for shapes in [((9, width),) * 2, ((9, width), ()), *(f(width) for f in ROW_PATTERNS)]:
        a, b = (random_array(shape, bool, seed) for seed, shape in enumerate(shapes))
        assert_same_bits(
            getattr(ops, name)(a, b, implementation=implementation), getattr(np, name)(a, b)
        )


@pytest.mark.parametrize(
    "shapes",
    [
        ((64, 1, 271), (67, 271)),
        ((61, 77, 1), (301,)),
        ((4099, 307), (307,)),
        ((350003, 3), (350003, 1)),
    ],
    ids=str,
)
def test_large_broadcasts_with_misaligned_rows(implementation, where, shapes):
    a, b = (random_array(shape, bool, seed) for seed, shape in enumerate(shapes))
    assert_same_bits(ops.logical_xor(a, b, implementation=implementation), a ^ b)
    x = random_array(shapes[0], np.float16)
    assert_same_bits(where(b, x, -1.0), np.where(b, x, -1.0))


@pytest.mark.parametrize("dtype", [*MOVABLE, np.dtype(jnp.float8_e4m3fnuz)], ids=str)
def test_every_dtype_to_and_from_bool(implementation, x64, dtype):
    keywords = {"implementation": implementation}
    for size in (1, 17, 8191, 8193):
        x, mask = sparse_array(size, dtype), random_array(size, bool)
        assert_same_bits(ops.astype(x, bool, **keywords), x != 0)
        assert_same_bits(ops.astype(mask, dtype, **keywords), mask.astype(dtype))
    assert_same_bits(ops.logical_not(x, **keywords), x == 0)
    assert_same_bits(ops.logical_and(x, mask, **keywords), (x != 0) & mask)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float8_e4m3fnuz"])
def test_truth_of_every_bit_pattern(kernel, dtype):
    x = np.concatenate(
        [
            random_bits((9999,), dtype),
            np.eye(np.dtype(dtype).itemsize, dtype="u1").view(dtype)[:, 0],
        ]
    )
    with np.errstate(invalid="ignore"):
        assert_same_bits(ops.astype(x, bool, implementation=kernel), x != 0)


def test_any_nonzero_byte_is_true(kernel):
    dirty, clean = np.uint8([2, 255, 0, 4]).view(bool), np.array([True, True, False, False])
    keywords = {"implementation": kernel}
    assert_same_bits(ops.logical_xor(dirty, clean, **keywords), [False, False, False, True])
    assert_same_bits(ops.logical_and(dirty, dirty[::-1], **keywords), [True, False, False, True])
    assert_same_bits(ops.logical_not(dirty, **keywords), [False, False, True, False])
    assert (
        ops.where(dirty, 1, 0, **keywords).tolist()
        == ops.astype(dirty, "f2", **keywords).tolist()
        == [1, 1, 0, 1]
    )
    assert ops.count_nonzero(dirty, **keywords) == 3
    assert ops.allclose(dirty, [True, True, False, True], **keywords)
    assert ops.compress(dirty, [1, 2, 3, 4], **keywords).tolist() == [1, 2, 4]


def test_casts_without_a_bool_go_to_xla():
    assert_same_bits(ops.astype([1.5, -2.5], np.int8), np.int8([1, -2]))
    with pytest.raises(ValueError, match="no kernel for float32 to int8"):
        ops.astype([1.5], np.int8, implementation="cuda")


def test_host_values_are_cast_before_they_are_narrowed():
    assert (
        ops.astype([2**32, 0], bool).tolist()
        == ops.astype([1e-60, 0], bool).tolist()
        == [True, False]
    )
    assert ops.astype([2**40 + 300], np.uint8).tolist() == [44]
    assert ops.astype([2**40], np.float32).tolist() == [2**40]
    with pytest.raises(ValueError, match="x holds 1099511627776"):
        ops.astype([2**40], np.int64)


@pytest.mark.parametrize("value", [1e-60, 1e-60j, 2**32, 2**70])
def test_host_values_are_tested_before_they_are_narrowed(value):
    x = [value, 0]
    assert ops.astype(x, bool).tolist() == [True, False]
    assert ops.logical_not(x).tolist() == [False, True]
    assert ops.logical_and(x, value).tolist() == [True, False]
    assert ops.logical_or(0, x).tolist() == ops.logical_xor(x, 0).tolist() == [True, False]
    assert ops.where(x, 5, 6).tolist() == [5, 6]
    assert [ops.all(value), ops.any(x), ops.count_nonzero(x)] == [True, True, 1]
    assert ops.nonzero(x)[0].tolist() == [0]
    assert ops.compress(x, [5, 6]).tolist() == [5]


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.complex64])
def test_python_int_past_64_bits_becomes_a_float(dtype):
    expected = np.array([2.0**70]).astype(dtype)
    assert_same_bits(ops.astype([2**70], dtype), expected)
    assert_same_bits(ops.gather(np.zeros(1, dtype), [1], fill_value=2**70), expected)
    assert_same_bits(ops.scatter_add(np.zeros(1, dtype), [0], 2**70), expected)


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_where_for_every_dtype(where, x64, dtype):
    mask, (x, y) = random_array((3, 1001), bool), random_array((2, 3, 1001), dtype)
    for operands in [(mask, x, y), (mask, x, y[0, 0]), (mask, x[0, 0], y), (mask[0], x, y[:, :1])]:
        assert_same_bits(where(*operands), np.where(*operands))


@given(
    shapes=mutually_broadcastable_shapes(num_shapes=3, max_dims=5, min_side=0, max_side=7),
    dtype=st.sampled_from(ONE_PER_WIDTH),
)
def test_where_over_random_broadcasts(where, x64, shapes, dtype):
    dtypes = [bool, dtype, dtype]
    operands = [
        random_array(*pair, seed)
        for seed, pair in enumerate(zip(shapes.input_shapes, dtypes, strict=True))
    ]
    assert_same_bits(where(*operands), np.where(*operands))


def test_where_keeps_signed_zeros(where):
    assert_same_bits(where([True, False], [-0.0, np.nan], [np.inf, -0.0]), np.float32([-0.0, -0.0]))


def test_where_promotes_as_jax_numpy():
    arrays = [jnp.ones(2, t) for t in (bool, "u1", "i4", "bfloat16", "f4")]
    for x, y in itertools.product([*arrays, 3, 2.5, True, 1j], repeat=2):
        ours, theirs = (
            jax.make_jaxpr(partial(f, arrays[0], x, y))().out_avals for f in (ops.where, jnp.where)
        )
        assert ours == theirs, (x, y)


@pytest.mark.parametrize("in_axes", [(0, None, None), (None, 1, None), (1, 0, 1)], ids=str)
def test_vmap(where, in_axes):
    operands = random_array((4, 4), bool), *random_array((2, 4, 4), "f4")
    assert_same_bits(jax.vmap(where, in_axes)(*operands), map_in_numpy(np.where, operands, in_axes))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("mask_shape", [(37, 1001), (1001,), (37, 1), ()], ids=str)
def test_gradients_of_both_branches(where, x64, dtype, mask_shape):
    mask, cotangent = random_array(mask_shape, bool), random_array((37, 1001), dtype)
    cotangent[3, :9] = np.inf
    gradients = jax.vjp(partial(where, mask), cotangent, cotangent)[1](cotangent)
    for gradient, taken in zip(gradients, (mask, ~mask), strict=True):
        assert_same_bits(gradient, np.where(taken, cotangent, 0))


def test_gradients(where, implementation, x64):
    mask = random_array((3, 4), bool)
    operands = jnp.asarray(random_array((2, 3, 4), "f8")), jnp.asarray(random_array(4, "f8"))
    check_grads(lambda x, y: where(mask, x, y) ** 2, operands, order=2)
    check_grads(lambda x: where(mask, *x) ** 2, operands[:1], order=2)
    check_grads(lambda y: where(mask, 2.0, y) ** 2, operands[1:], order=2)
    keywords = {"implementation": implementation}
    gate = jax.grad(
        lambda x: (x * ops.astype(ops.astype(x, bool, **keywords), x.dtype, **keywords)).sum()
    )
    assert gate(jnp.array([0.0, 3])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (
            ops.logical_or,
            ([1, 0], [1, 0, 1]),
            ValueError,
            r"logical_or: the shapes of a \(2,\) and b \(3,\)",
        ),
        (ops.where, ([True] * 2, [1, 2, 3], 0), ValueError, r"condition \(2,\) and x \(3,\)"),
        (ops.where, (True, np.uint8(1), 300), ValueError, "where: y holds 300"),
        (ops.where, (True, np.uint32(1), np.int32(1)), TypeError, "x is uint32 and y is int32"),
        (ops.astype, ([2**70], np.int8), ValueError, f"astype: x holds {2**70}, .* of int8"),
        (ops.astype, ([2**1024], np.float32), ValueError, "x holds an integer of 1025 bits"),
        (ops.where, (True, 1.0, 2**1024), ValueError, "y holds an integer of 1025 bits"),
        (ops.astype, ([1], "text"), TypeError, "dtype must be a numeric dtype or bool; got 'text'"),
        (ops.astype, ([1], str), TypeError, "dtype must be a numeric dtype or bool"),
    ],
)
def test_bad_calls(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
