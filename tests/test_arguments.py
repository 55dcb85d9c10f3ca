"""Arguments that could be read in two ways, or that pass a limit."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_gpuops as ops
from calls import every_call
from support import assert_same_bits

X = np.zeros((3, 3), np.float32)
BY_INDEX = {
    "gather": partial(ops.gather, X),
    "take_along_axis": partial(ops.take_along_axis, X, axis=0),
    "scatter_add": partial(ops.scatter_add, X, updates=1.0),
    "scatter_add_along_axis": partial(ops.scatter_add_along_axis, X, updates=1.0, axis=0),
    "segment_sum": partial(ops.segment_sum, X, num_segments=3),
    "embedding_bag": partial(ops.embedding_bag, X),
}


@pytest.mark.parametrize("name", BY_INDEX)
@pytest.mark.parametrize(
    "indices",
    [
        (np.array([0, 1]), np.array([2, 1])),
        ([0, 1], [2, 1]),
        (jnp.array([0, 1]),),
        (jnp.array(0), 1),
    ],
    ids=["arrays", "lists", "one array", "scalars"],
)
def test_tuple_of_indices_is_not_stacked(name, indices, implementation):
    with pytest.raises(TypeError, match=f"{name}: .* must be one array.*got a tuple"):
        BY_INDEX[name](indices, implementation=implementation)


def test_tuple_of_ints_is_a_list_of_indices(implementation):
    assert ops.gather([5, 6, 7], (2, np.int8(0)), implementation=implementation).tolist() == [7, 5]


@pytest.mark.parametrize(
    "function",
    [ops.embedding_bag, ops.gather, partial(ops.scatter_add, updates=1), ops.segment_sum],
    ids=["embedding_bag", "gather", "scatter_add", "segment_sum"],
)
def test_list_of_tables_is_not_stacked(function, implementation):
    indices = np.array([0, 1, 0])
    with pytest.raises(TypeError, match="must be one array; got a list of 2 arrays"):
        function([X, X], [indices, indices], implementation=implementation)


def test_list_of_rows_is_one_array_where_nothing_else_fits():
    rows = [np.array([1, 2]), np.array([3, 4])]
    assert ops.gather(rows, [1]).tolist() == [[3, 4]]
    assert ops.embedding_bag(np.arange(5), rows).tolist() == [3, 7]


@every_call
def test_masked_array_is_refused(call):
    function = getattr(call.function, "func", None)
    if function is None:  # A wrapper, which JAX's own refusal comes before.
        with pytest.raises((ValueError, TypeError), match=r"(?i)masked"):
            call.function(*map(np.ma.masked_array, call.operands))
        return
    for position, x in enumerate(call.operands):
        for masked in (np.ma.masked_array(x), [[np.ma.masked]]):
            operands = [*call.operands[:position], masked, *call.operands[position + 1 :]]
            with pytest.raises(ValueError, match=f"{function.__name__}: .* NumPy masked array"):
                call.function(*operands)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: ops.nonzero(X, size=2**31), "size is 2147483648, more than int32 can count"),
        (lambda: ops.compress([1], X, size=2**31), "size is 2147483648, more than int32"),
        (lambda: ops.transpose(X, range(10**9)), "axes may have at most 2 entries"),
        (lambda: ops.any(X, range(10**30)), "axis may have at most 2 entries"),
        (lambda: ops.strided_copy(X, range(10**9), ()), "shape may have at most 64 entries"),
        (lambda: ops.strided_copy(X, (2**30,) * 3, (0,) * 3), r"at most 2\^50 bytes"),
    ],
)
def test_limits(use, message):
    with pytest.raises(ValueError, match=message):
        use()


@pytest.mark.parametrize(
    "use",
    [
        lambda n: ops.nonzero(X, size=n),
        lambda n: ops.compress([1], X, size=n),
        lambda n: ops.segment_sum(X, [0, 0, 0], n),
        lambda n: ops.diag_gather(X, 0, n),
    ],
)
def test_result_that_xla_could_not_size(x64, use):
    with pytest.raises(ValueError, match=r"a result may have at most 2\^50 bytes"):
        use(2**62)


def test_weak_infinity_keeps_a_zero_imaginary_part(implementation):
    kw, expected = {"implementation": implementation}, np.complex64([np.inf])
    assert_same_bits(ops.where([True], np.inf, 1j, **kw), expected)
    assert_same_bits(ops.concatenate([np.inf, 1j], None, **kw)[:1], expected)
    assert ops.allclose(np.inf, complex(np.inf, 0), **kw)


@pytest.mark.parametrize("kind", ["threefry2x32", "rbg"])
def test_keys_agree_with_jax_numpy(kind, implementation):
    keys, kw = jax.random.split(jax.random.key(0, impl=kind), 3), {"implementation": implementation}
    for ours, theirs in [
        (ops.gather(keys, [2, 3], mode="fill", **kw), jnp.take(keys, jnp.array([2, 3]))),
        (ops.where([1, 0, 1], keys, keys[0], **kw), jnp.where(jnp.array([1, 0, 1]), keys, keys[0])),
    ]:
        assert ours.dtype == theirs.dtype
        assert_same_bits(jax.random.key_data(ours), jax.random.key_data(theirs))
    with pytest.raises(TypeError, match="x and y must all be PRNG keys of one dtype, or none"):
        ops.where(True, keys, 0)
    with pytest.raises(TypeError, match="a must be numeric"):
        ops.mod(keys, 2)


@pytest.mark.parametrize(
    ("spelling", "ours"),
    [
        ("drop", "fill"),
        ("promise_in_bounds", "fill"),
        (lax.GatherScatterMode.FILL_OR_DROP, "fill"),
        (lax.GatherScatterMode.PROMISE_IN_BOUNDS, "fill"),
        (lax.GatherScatterMode.CLIP, "clip"),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", BY_INDEX)
def test_jaxs_spellings_of_modes(name, spelling, ours, implementation):
    function = partial(BY_INDEX[name], [[0, -1, 9]] * 3, implementation=implementation)
    assert_same_bits(function(mode=spelling), function(mode=ours), any_nan=True)
    with pytest.raises(ValueError, match=f"{name}: mode must be one of"):
        function(mode=lax.GatherScatterMode.ONE_HOT)


def test_positional_arguments_of_jax_numpy():
    x, indices = jnp.arange(6).reshape(2, 3), jnp.array([[5], [0]])
    for name, arguments in [
        ("take_along_axis", (x, indices, 1, "fill", -1)),
        ("count_nonzero", (x, 0, True)),
    ]:
        assert_same_bits(getattr(ops, name)(*arguments), getattr(jnp, name)(*arguments))
