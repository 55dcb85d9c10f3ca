"""segment_mean, segment_max, segment_min and segment_softmax."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
import references
from checking import check_calls
from graphs import assert_same_derivatives, make_edges, nonzero_terms, plain_segment
from support import (
    FLOAT8,
    FLOATS,
    assert_close,
    assert_same_bits,
    cuda_lowering,
    custom_calls,
    needs_cuda_build,
    random_array,
)

KINDS = ["mean", "max", "min", "softmax"]
ROWS = [(), (3,), (8,), (37,), (2, 132)]


def ours(kind):
    return getattr(ops, f"segment_{kind}")


def check(kind, actual, data, ids, size):
    expected = getattr(references, f"segment_{kind}")(data, ids, size)
    if kind in ("max", "min"):
        assert_same_bits(actual, expected, any_nan=True)
        return
    limits = jnp.finfo(data.dtype)
    assert actual.dtype == data.dtype
    error = max(float(limits.eps), 3e-5 if data.dtype.itemsize < 8 else 1e-12)
    floor = float(limits.smallest_subnormal) if kind == "softmax" else error / 50
    np.testing.assert_allclose(np.asarray(actual, "f8"), expected, error, floor)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values(x64, kind, row, dtype):
    count = 5003 if len(row) > 1 else 30_011
    data = random_array((count, *row), dtype)
    is_sorted = dtype in FLOATS[1:3]
    for pattern in ("zipf", "equal", "uniform"):
        _, ids = make_edges(count, 1, 4001, pattern, is_sorted=is_sorted)
        check(kind, ours(kind)(data, ids, 4001, is_sorted), data, ids, 4001)


@pytest.mark.parametrize("kind", [*KINDS, "sum"])
@pytest.mark.parametrize("row", ROWS[:4], ids=str)
@pytest.mark.parametrize("known", ["nothing", "sorted", "grouped"])
def test_two_orders_of_derivatives(kind, row, known):
    _, ids = make_edges(3001, 1, 211, is_sorted=known == "sorted")
    given = ops.group_ids(ids, 211) if known == "grouped" else ids
    data = nonzero_terms((3001, *row), "f4")
    # Cubed, so that the second derivatives are not zero.
    assert_same_derivatives(
        lambda x: ours(kind)(x**3 / 8, given, 211, known == "sorted"),
        lambda x: plain_segment(kind, x**3 / 8, ids, 211),
        data,
        order=2,
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", [(), (16,), (11,)], ids=str)
def test_derivatives_in_half_precision(kind, row):
    _, ids = make_edges(3001, 1, 211, is_sorted=True)
    function = partial(ours(kind), segment_ids=ids, num_segments=211, indices_are_sorted=True)
    plain = partial(plain_segment, kind, ids=ids, size=211)
    assert_same_derivatives(function, plain, nonzero_terms((3001, *row), jnp.bfloat16))


SPECIAL = np.float32(
    [1, np.nan, 2, np.inf, 0, -np.inf, -np.inf, -np.inf, 3, -3.4028235e38, np.nan, np.inf, np.inf]
)
SPECIAL_IDS = np.int32([0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 9, 7, 7])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1, 4, 9])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_nan_and_infinities(implementation, kind, width, is_sorted):
    data = np.tile(SPECIAL[:, None], width)
    function = partial(
        ours(kind),
        segment_ids=SPECIAL_IDS,
        num_segments=8,
        indices_are_sorted=is_sorted,
        implementation=implementation,
    )
    result, pull_back = jax.vjp(function, data)
    with np.errstate(invalid="ignore"):
        check(kind, result, data, SPECIAL_IDS, 8)
    assert_same_bits(function(data), result, any_nan=True)
    (gradient,) = pull_back(jnp.ones_like(result))
    if kind == "softmax":
        assert not gradient[np.r_[4:11]].any()
    else:
        expected = jax.grad(lambda x: plain_segment(kind, x, SPECIAL_IDS, 8).sum())(data)
        np.testing.assert_allclose(gradient, expected, 1e-6)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("width", [1, 16])
def test_half_precision_mean_of_one_huge_segment(implementation, is_sorted, width):
    data, ids = np.full((300_001, width), 3, "f2"), np.zeros(300_001, "i4")
    mean = partial(
        ops.segment_mean,
        segment_ids=ids,
        num_segments=1,
        indices_are_sorted=is_sorted,
        implementation=implementation,
    )
    for result in jax.jvp(mean, [data], [data]):
        assert_same_bits(result, data[:1])


def test_mean_counts_past_the_integers_of_f32(implementation):
    count = 2**24 + 2**22
    ids = jnp.zeros(count, "i4")
    gradient = jax.grad(
        lambda x: ops.segment_mean(x, ids, 1, True, implementation=implementation)[0]
    )(jnp.zeros(count))
    assert gradient[-1] == pytest.approx(1 / count, rel=1e-6)


def test_softmax_of_large_logits(implementation):
    logits, ids = 1e4 + random_array((999, 4), "f4"), make_edges(999, 1, 20)[1]
    actual = ops.segment_softmax(logits, ids, 20, implementation=implementation)
    check("softmax", actual, logits, ids, 20)


@pytest.mark.parametrize("kind", [*KINDS, "sum"])
@pytest.mark.parametrize("row", [(), (3,), (64,)], ids=str)
def test_untrue_sortedness_spoils_only_the_segments_named(kernel, kind, row):
    data, ids = random_array((50_021, *row), "f4"), make_edges(50_021, 1, 300)[1] * 2
    result = np.asarray(ours(kind)(data, ids, 600, True, implementation=kernel))
    if kind == "softmax":
        assert not result[(ids < 0) | (ids >= 600)].any()
    else:
        assert (result[1::2] == {"max": -np.inf, "min": np.inf}.get(kind, 0)).all()


def test_other_dtypes():
    ids = [0, 0, 2]
    assert ops.segment_mean([1, 2, 3], ids).tolist() == [1.5, 0, 3]
    assert ops.segment_mean([1j, 2, 3], ids, 3, True).tolist() == [1 + 0.5j, 0, 3]
    assert ops.segment_max([True, False, False], ids).tolist() == [True, False, False]
    assert ops.segment_max(np.int8([1, 2, 3]), ids).tolist() == [2, -128, 3]
    assert ops.segment_max(np.ones(3, FLOAT8[0]), ids).tolist() == [1, -448, 1]
    assert ops.segment_softmax([4, 4, 0], ids).tolist() == [0.5, 0.5, 1]
    with pytest.raises(TypeError, match="segment_max: data must be real"):
        ops.segment_max([1j, 2, 3], ids)


@pytest.mark.parametrize("kind", KINDS)
def test_modes_and_several_axes_of_ids(kind):
    data, ids = nonzero_terms((4, 5, 16), "f4"), make_edges(20, 1, 3)[1].reshape(4, 5)
    check(kind, ours(kind)(data, ids, 3), data, ids, 3)
    assert_close(ours(kind)(data, ids, 3, mode="clip"), ours(kind)(data, ids.clip(0, 2), 3), 1e-6)
    with pytest.raises(IndexError, match=f"segment_{kind}: id -1 is out of range"):
        ours(kind)(data, ids, 3, mode="raise")


@needs_cuda_build
@pytest.mark.parametrize("kind", ["max", "min"])
def test_extremum_without_a_gradient_counts_no_ties(kind):
    function = partial(ours(kind), num_segments=50, indices_are_sorted=True)
    operands = np.zeros((9001, 24), "f4"), np.zeros(9001, "i4")
    assert set(custom_calls(cuda_lowering(function, *operands))) == {"scatter_add_v2"}
    check_calls(function, *operands)
