"""scatter_set, scatter_max and scatter_min, the scatters' hints, and indices on several axes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
import references
import strategies
from graphs import assert_same_derivatives, nonzero_terms
from support import assert_same_bits, random_array, random_bits, random_indices, skewed_ids

KINDS = ["add", "set", "max", "min"]


def ours(kind):
    return getattr(ops, f"scatter_{kind}")


def expected(kind, operand, *others, **options):
    return getattr(references, f"scatter_{kind}")(operand, *others, **options).astype(operand.dtype)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((9001,), 0), ((9001, 3), 0), ((9001, 40), 0), ((3, 9001, 8), 1), ((99, 2100), 0)],
)
@pytest.mark.parametrize("dtype", ["f2", "i8"])
def test_unique_indices(implementation, x64, kind, shape, axis, dtype):
    size = shape[axis]
    indices = np.random.default_rng(0).permutation(size + 9)[: size // 2]
    indices[::3] -= size * (indices[::3] < size)
    operand = nonzero_terms(shape, dtype)
    updates = nonzero_terms((*shape[:axis], len(indices), *shape[axis + 1 :]), dtype, 1)
    options = {"mode": "fill", "unique_indices": True, "implementation": implementation}
    with strategies.expecting(*["direct"] * (implementation == "cuda")):
        actual = ours(kind)(operand, indices, updates, axis, **options).block_until_ready()
    assert_same_bits(actual, expected(kind, operand, indices, updates, axis))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", [(), (37,), (64,)], ids=str)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_duplicates(implementation, kind, row, is_sorted):
    indices = skewed_ids("zipf", 40_000, 30_011)
    indices = np.sort(indices) if is_sorted else (indices - 20).reshape(200, 200)
    operand, updates = (
        nonzero_terms((30_011, *row), "f4"),
        nonzero_terms((*indices.shape, *row), "f4", 1),
    )
    actual = ours(kind)(
        operand, indices, updates, indices_are_sorted=is_sorted, implementation=implementation
    )
    assert_same_bits(actual, expected(kind, operand, indices, updates))


@pytest.mark.parametrize("strategy", ["winners", "sort"])
@pytest.mark.parametrize("row", [(), (3,), (24,)], ids=str)
def test_last_write_wins_at_any_skew(kernel, strategy, row):
    operand, updates = random_array((50_021, *row), "f4"), random_array((700, 300, *row), "f4", 1)
    # A sort of its own is followed by the direct strategy.
    with (
        strategies.only(strategy, "direct"),
        strategies.expecting(strategy.replace("sort", "direct")),
    ):
        for pattern in ("uniform", "zipf", "equal", "two"):
            indices = skewed_ids(pattern, 210_000, 50_030).reshape(700, 300) - 5
            actual = ops.scatter_set(operand, indices, updates, mode="fill", implementation=kernel)
            assert_same_bits(actual, references.scatter_set(operand, indices, updates))


@pytest.mark.parametrize("hint", ["indices_are_sorted", "unique_indices"])
def test_untrue_hints_spoil_only_the_rows_named(kernel, hint):
    indices, operand = 2 * skewed_ids("zipf", 40_000, 600), random_array((1000, 24), "f4")
    for kind in KINDS:
        result = ours(kind)(
            operand, indices, 1.0, mode="fill", implementation=kernel, **{hint: True}
        )
        assert_same_bits(result[1::2], operand[1::2])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
def test_set_moves_every_bit(implementation, x64, dtype):
    operand, updates = random_bits((30_011, 10), dtype), random_bits((40_000, 10), dtype, 1)
    indices = skewed_ids("uniform", 40_000, 30_011)
    actual = ops.scatter_set(operand, indices, updates, implementation=implementation)
    assert_same_bits(actual, references.scatter_set(operand, indices, updates))


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("updates_shape", [(6, 5, 3), (5, 1), ()], ids=str)
def test_two_orders_of_derivatives(kind, updates_shape):
    indices = random_indices((6, 5), -9, 12)

    def plain(operand, updates):
        updates = jnp.broadcast_to(updates, (6, 5, 3))
        if kind != "set":
            return getattr(operand.at[indices], kind)(updates) ** 2
        for index, row in zip(indices.flat, updates.reshape(-1, 3), strict=True):
            operand = operand.at[index].set(row)
        return operand**2

    operands = nonzero_terms((9, 3), "f4"), nonzero_terms(updates_shape, "f4", 1)
    assert_same_derivatives(
        lambda x, u: ours(kind)(x, indices, u, mode="fill") ** 2, plain, *operands, order=2
    )


def test_gradient_of_a_unique_set():
    function = partial(ops.scatter_set, indices=[2, 0], unique_indices=True)
    _, pull_back = jax.vjp(lambda x, u: function(x, updates=u), jnp.zeros(3), jnp.zeros(2))
    assert [x.tolist() for x in pull_back(jnp.float32([1, 2, 3]))] == [[0, 2, 0], [3, 1]]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_donated_operand_is_updated_in_place(kind):
    def update(x, i):
        return ours(kind)(x, (i, i), 1.0, (0, 1))

    x, indices = jnp.zeros((3000, 50, 64)), jnp.arange(9000) % 50
    address = x.unsafe_buffer_pointer()
    compiled = jax.jit(update, donate_argnums=0).lower(x, indices).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes / 4
    assert compiled(x, indices).unsafe_buffer_pointer() == address


SHAPE = (4, 5, 3, 6)


@pytest.mark.parametrize("axes", [(0, 1), (2, 1), (1, 3), (3, 0), (0, 2, 3), (-1,)], ids=str)
def test_several_axes_are_numpys(implementation, axes):
    x = nonzero_terms(SHAPE, "f4")
    shapes = [(7, 1), (2,), ()]
    indices = tuple(
        random_indices(s, -SHAPE[a], SHAPE[a], seed=i)
        for i, (a, s) in enumerate(zip(axes, shapes, strict=False))
    )
    where = [slice(None)] * 4
    for axis, index in zip(axes, indices, strict=True):
        where[axis] = index
    where, options = tuple(where), {"implementation": implementation}
    assert_same_bits(ops.gather(x, indices, axes, **options), x[where])
    updates, added, written = nonzero_terms(x[where].shape, "f4", 1), x.copy(), x.copy()
    np.add.at(added, where, updates)
    written[where] = updates
    assert_same_bits(ops.scatter_add(x, indices, updates, axes, **options), added)
    assert_same_bits(ops.scatter_set(x, indices, updates, axes, **options), written)
    assert_same_derivatives(lambda x: ops.gather(x, indices, axes), lambda x: x[where], x)


def test_each_index_is_checked_against_its_own_axis():
    x, indices = np.arange(6).reshape(2, 3), ([0, 0, 1], [3, -4, -1])
    read = partial(ops.gather, x, indices, (0, 1))
    assert read(fill_value=-1).tolist() == [-1, -1, 5]
    assert read(mode="clip").tolist() == [2, 0, 5]
    assert read(mode="wrap").tolist() == [0, 2, 5]
    assert ops.scatter_set(x, indices, 9, (0, 1), mode="drop").tolist() == [[0, 1, 2], [3, 4, 9]]
    with pytest.raises(IndexError, match="index 3 is out of range for an axis of size 3"):
        read()


def test_tuple_of_integers_means_what_its_axis_says():
    x = np.arange(6).reshape(2, 3)
    assert ops.gather(x, (1, 0)).tolist() == [[3, 4, 5], [0, 1, 2]]
    assert ops.gather(x, (1, 0), (0, 1)).tolist() == 3


@pytest.mark.parametrize(
    ("indices", "axis", "error", "message"),
    [
        (np.int32([0, 1]), (0, 1), TypeError, "a tuple of one array for each axis"),
        ((0,), (0, 1), TypeError, "got a tuple of 1"),
        ((0, 0), (1, -1), ValueError, "must not repeat an axis"),
        (([0, 1], [0, 1, 2]), (0, 1), ValueError, "must broadcast together"),
    ],
)
def test_bad_indices_on_several_axes(indices, axis, error, message):
    with pytest.raises(error, match=f"^gather: .*{message}"):
        ops.gather(np.zeros((2, 3)), indices, axis)
