"""The scatter kernels' other reductions: maximum, minimum and last write."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import strategies
from checking import check_calls
from jax_gpuops._core.implementation import choose
from jax_gpuops._ops.indexing.primitives import scatter_into
from meshes import collectives, make_mesh
from strategies import PROBLEMS
from support import (
    FLOAT8,
    FLOATS,
    INTEGERS,
    assert_same_bits,
    needs_cuda_build,
    random_array,
    skewed_ids,
)

pytestmark = pytest.mark.parametrize("reduction", ["max", "min", "last"])


def scatter(updates, ids, *operand, size, reduction, implementation=None, **params):
    """Along the first axes, which `ids` spans."""
    return scatter_into(
        (*[1] * (ids.ndim - 1), size, *updates.shape[ids.ndim :]),
        jnp.asarray(updates),
        jnp.expand_dims(ids, range(ids.ndim, updates.ndim)),
        *map(jnp.asarray, operand),
        axis=ids.ndim - 1,
        mode="drop",
        reduction=reduction,
        choice=choose("scatter", implementation),
        **params,
    )


def reference(updates, ids, operand, reduction):
    result, is_kept = operand.copy(), (ids >= 0) & (ids < len(operand))
    if reduction == "last":
        result[ids[is_kept]] = updates[is_kept]
    else:
        with np.errstate(invalid="ignore"):
            ufunc = np.maximum if reduction == "max" else np.minimum
            ufunc.at(result, ids[is_kept], updates[is_kept])
    return result


def make_inputs(name, dtype, pattern="zipf"):
    size, count, row, _ = PROBLEMS[name]
    updates, ids = random_array((count, *row), dtype), skewed_ids(pattern, count, size)
    ids[::7], ids[3::50] = -1, size
    if dtype in FLOATS:
        updates[[1, 2, 4, -2]] = np.reshape(
            [np.inf, -np.inf, np.nan, -np.nan], (4, *[1] * len(row))
        )
    return updates, ids, random_array((size, *row), dtype, seed=5)


def check(implementation, reduction, strategy, updates, ids, operand, **params):
    options = {"size": len(operand), "reduction": reduction, "implementation": implementation}
    ran = [strategy] if implementation == "cuda" else []
    with strategies.only(strategy), strategies.expecting(*ran):
        actual = scatter(updates, ids, operand, **options, **params).block_until_ready()
    expected = reference(updates, ids, operand, reduction)
    assert_same_bits(actual, expected, any_nan=True)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(("dtype", "pattern"), [("f4", "zipf"), ("f2", "two"), ("i1", "uniform")])
def test_every_strategy(implementation, reduction, name, dtype, pattern):
    check(implementation, reduction, PROBLEMS[name][-1], *make_inputs(name, dtype, pattern))


@pytest.mark.parametrize("name", ["partition", "odd rows", "wide rows"])
def test_sorted_ids(implementation, reduction, name):
    updates, ids, operand = make_inputs(name, "f4")
    inputs = updates, np.sort(ids), operand
    check(implementation, reduction, "presorted", *inputs, indices_are_sorted=True)
    if reduction == "last":
        check(implementation, reduction, "direct", *inputs, indices_are_sorted=True)


@pytest.mark.parametrize("name", ["table in chunks", "partition of rows", "aligned rows"])
@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS, *FLOATS], ids=str)
def test_every_dtype(implementation, x64, reduction, name, dtype):
    check(implementation, reduction, PROBLEMS[name][-1], *make_inputs(name, dtype))


@pytest.mark.parametrize("strategy", ["table", "partition", "sort"])
def test_several_lists_of_ids_meet_in_row_major_order(implementation, reduction, strategy):
    updates, ids = random_array((7, 3001), "f4"), skewed_ids("zipf", 7 * 3001, 50).reshape(7, -1)
    operand = random_array(50, "f4")
    options = {"size": 50, "reduction": reduction, "implementation": implementation}
    with strategies.only(strategy):
        actual = scatter(updates, ids, operand[None], **options)[0]
    assert_same_bits(actual, reference(updates, ids, operand, reduction))


@pytest.mark.parametrize(
    ("dtype", "lowest", "highest"),
    [("f2", -np.inf, np.inf), ("i1", -128, 127), ("u4", 0, 2**32 - 1)],
)
@pytest.mark.parametrize("count", [0, 1])
def test_element_without_updates(implementation, reduction, dtype, lowest, highest, count):
    options = {"size": 2, "reduction": reduction, "implementation": implementation}
    actual = scatter(np.ones(count, dtype), np.zeros(count, "i4"), **options)
    assert actual[1].item() == {"max": lowest, "min": highest, "last": 0}[reduction]


def test_float8_without_infinities(reduction):
    actual = scatter(np.ones(1, FLOAT8[0]), np.zeros(1, "i4"), size=2, reduction=reduction)
    assert actual.tolist() == [1, {"max": -448, "min": 448, "last": 0}[reduction]]


def test_vmap(implementation, reduction):
    updates, ids, operand = make_inputs("table", "i4")
    mapped = jax.vmap(
        partial(scatter, size=50, reduction=reduction, implementation=implementation), (0, 0, None)
    )
    examples = updates.reshape(3, -1), ids.reshape(3, -1)
    expected = [reference(*pair, operand, reduction) for pair in zip(*examples, strict=True)]
    assert_same_bits(mapped(*examples, operand), np.stack(expected))


@needs_cuda_build
def test_handler_accepts_the_reduction(reduction):
    check_calls(partial(scatter, size=50, reduction=reduction), *make_inputs("table", "f4"))


@pytest.mark.parametrize("mode", ["automatic", "explicit"])
@pytest.mark.parametrize("dtype", ["f4", "f2", "i4"])
@pytest.mark.parametrize("has_operand", [False, True])
def test_sharded_terms_get_the_matching_collective(reduction, mode, dtype, has_operand):
    updates, ids = np.arange(1, 9).astype(dtype), np.zeros(8, "i4")
    operand = [np.array([5], dtype)] * has_operand
    function = jax.jit(partial(scatter, size=1, reduction=reduction))
    with jax.set_mesh(make_mesh(mode, jax.devices("cpu"))):
        operands = *jax.device_put((updates, ids), jax.P("x")), *operand
        assert function(*operands).tolist() == [1 if reduction == "min" else 8]
        if mode == "explicit":
            used = set(collectives(function.lower(*operands).compile().as_text()))
            assert used == {"all-gather" if reduction == "last" else "all-reduce"}


@pytest.mark.parametrize("at", [0, 3, 7])
def test_nan_survives_the_collective(reduction, at):
    updates, ids = np.where(np.arange(8) == at, np.nan, 1).astype("f4"), np.zeros(8, "i4")
    with jax.set_mesh(make_mesh("explicit", jax.devices("cpu"))):
        actual = scatter(*jax.device_put((updates, ids), jax.P("x")), size=1, reduction=reduction)
    assert_same_bits(actual, reference(updates, ids, np.ones(1, "f4"), reduction), any_nan=True)
