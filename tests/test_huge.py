"""Offsets past 2^31 and 2^32. Inputs are made and results are checked on the device."""

import itertools

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import jax_gpuops as ops
from calls import CALLS

pytestmark = [pytest.mark.huge, pytest.mark.xdist_group("huge"), pytest.mark.usefixtures("x64")]

ROWS = 2**17 + 3
BUDGET_BYTES = 24 << 30


def pattern(row, column):
    return ((row * 7 + column * 3 + (row >> 8)) % 251).astype(jnp.uint8)


def make(shape, value=pattern):
    """A matrix of value(row, column)."""
    return jax.jit(lambda: value(*(lax.broadcasted_iota("i8", shape, axis) for axis in (0, 1))))()


def assert_is(actual, value):
    assert jax.jit(lambda x: (x == make(x.shape, value)).all())(actual)


# The sort's kernel takes fewer than 2^31 ids, as the manual says.
UNLIMITED = {
    name: call for name, call in CALLS.items() if name.split()[0] not in ("group_ids", "unique")
}


@pytest.mark.parametrize("call", UNLIMITED.values(), ids=UNLIMITED)
def test_batch_repeated_past_2_to_the_32(call):
    """Every batched array passes 2^32 elements where all fit the budget, and the largest always."""
    # Seven examples, so that an offset which wraps at a power of two lands on another one.
    examples = [
        x[:7] if batched else x for x, batched in zip(call.operands, call.is_batched, strict=True)
    ]
    examples = [
        x.astype({"float32": "f2", "int32": "i1"}.get(x.dtype.name, x.dtype)) for x in examples
    ]
    expected = call.function(*examples)
    repeated = [expected, *itertools.compress(examples, call.is_batched)]
    sizes = [x.size for x in repeated]
    affordable = BUDGET_BYTES // sum(x.nbytes for x in repeated)
    repeats = max(min(2**32 // min(sizes), affordable), 2**32 // max(sizes)) + 1

    @jax.jit
    def repeat(x):
        return jnp.broadcast_to(x, (repeats, *x.shape)).reshape(-1, *x.shape[1:])

    operands = [
        repeat(x) if batched else x for x, batched in zip(examples, call.is_batched, strict=True)
    ]
    result = jax.jit(call.function)(*operands)
    assert jax.jit(lambda x: (x.reshape(repeats, *expected.shape) == expected).all())(result)


def test_compaction_writes_past_2_to_the_32():
    x = make((1, 2**32 + 99)).ravel()
    is_kept = make((1, x.size), lambda r, c: c >= 5).ravel()
    assert_is(ops.compress(is_kept, x, size=2**32 + 94)[None], lambda r, c: pattern(r, c + 5))
    del x
    (found,) = ops.nonzero(is_kept, size=2**31 + 9)
    assert jax.jit(lambda x: (x == jnp.arange(5, 2**31 + 14)).all())(found)


def test_last_row_at_offset_2_to_the_31():
    assert_is(ops.gather(make((65537, 32768)), [65536]), lambda r, c: pattern(r + 65536, c))


@pytest.mark.parametrize("width", [32768, 32771])
def test_gather_reverses_rows_and_columns(width):
    data = make((ROWS, width))
    assert_is(ops.gather(data, ~jnp.arange(ROWS)), lambda r, c: pattern(ROWS - 1 - r, c))
    assert_is(ops.gather(data, ~jnp.arange(width), 1), lambda r, c: pattern(r, width - 1 - c))


def test_gather_elements_of_an_axis_past_2_to_the_32():
    flat = make((1, 2**32 + 9))
    assert_is(ops.gather(flat, 2**32 + jnp.arange(9), 1), lambda r, c: pattern(r, c + 2**32))


def test_diagonals():
    def sheared(shift):
        return lambda r, c: jnp.where(
            (c + shift(r) >= 0) & (c + shift(r) < 32771), pattern(r, c + shift(r)), 0
        )

    x = make((ROWS, 32771))
    assert_is(ops.diag_gather(x, ROWS - 9, 32769), sheared(lambda r: ROWS - 9 - r))
    assert_is(ops.diag_scatter(x, ROWS - 9, 32769), sheared(lambda r: r - ROWS + 9))


def test_scatter_rows_past_2_to_the_32():
    data, ids = make((ROWS, 32771)), ~jnp.arange(ROWS) % ROWS
    assert_is(ops.segment_sum(data, ids, ROWS), lambda r, c: pattern(ROWS - 1 - r, c))
    assert_is(ops.embedding_bag(data, ids[:, None]), lambda r, c: pattern(ROWS - 1 - r, c))


def test_scatter_to_an_axis_past_2_to_the_32():
    ids = jnp.array([2**32 + 5, 7, 2**32 + 5])
    sums = ops.segment_sum(jnp.uint8([[1], [2], [3]]), ids, 2**32 + 9)
    assert_is(sums, lambda r, c: (r == 7) * 2 + (r == 2**32 + 5) * 4)


@pytest.mark.parametrize("indices_are_sorted", [False, True])
def test_scatter_of_more_than_2_to_the_32_terms(indices_are_sorted):
    ids = make((1, 2**32 + 3), lambda r, c: (c >> 32).astype(jnp.int8)).ravel()
    assert ops.scatter_add(jnp.zeros(2, int), ids, 1, mode="fill").tolist() == [2**32, 3]
    assert ops.segment_sum(ids, ids, 2, indices_are_sorted=indices_are_sorted).tolist() == [0, 3]


def test_concatenate_past_2_to_the_32():
    joined = ops.concatenate([jnp.zeros(2**32, jnp.uint8), jnp.uint8([5, 6])])
    assert joined[-3:].tolist() == [0, 5, 6]
    del joined
    x = make((ROWS, 16387))
    assert_is(ops.concatenate([x, x], 1), lambda r, c: pattern(r, c % 16387))


@pytest.mark.parametrize("size", [2**31 + 1, 2**32 + 1])
def test_only_the_last_is_true(size):
    x = make((1, size), lambda r, c: c == size - 1).ravel()
    assert ops.any(x)
    assert ops.count_nonzero(x) == 1
    assert ops.count_nonzero(ops.logical_not(x)) == size - 1
    assert not ops.allclose(x, False)
    assert ops.nonzero(x, size=2)[0].tolist() == [size - 1, 0]
    assert ops.compress(x, x, size=2).tolist() == [True, False]


@pytest.mark.parametrize("width", [32768, 32771])
def test_broadcasts_in_slices(width):
    rows, columns = make((ROWS, 1)), make((1, width))
    assert_is(
        ops.where(rows > 99, rows, columns),
        lambda r, c: jnp.where(pattern(r, 0) > 99, pattern(r, 0), pattern(0, c)),
    )


def test_count_down_columns():
    x = make((ROWS, 32771), lambda r, c: r < 4 * c)
    assert_is(ops.count_nonzero(x, 0, keepdims=True), lambda r, c: jnp.minimum(4 * c, ROWS))


def test_strided_copies():
    x = make((ROWS, 32771))
    assert_is(ops.transpose(x), lambda r, c: pattern(c, r))
    flipped = ops.strided_copy(x, x.shape, (-32771, 1), (ROWS - 1) * 32771)
    assert_is(flipped, lambda r, c: pattern(ROWS - 1 - r, c))


def test_mod():
    a = make((ROWS, 32771))
    assert_is(ops.mod(a, 7), lambda r, c: pattern(r, c) % 7)
    divisors = make((1, 32771), lambda r, c: pattern(r, c) + 1)
    assert_is(ops.mod(a, divisors), lambda r, c: pattern(r, c) % (pattern(0, c) + 1))
