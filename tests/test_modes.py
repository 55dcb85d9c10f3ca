"""How an index out of range is reported, and that none is narrowed on its way in."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jax_gpuops as ops
from support import spec

DATA = np.array([10, 20, 30], np.float32)
MESSAGE = "gather: index -4 is out of range for an axis of size 3"


@pytest.fixture
def take(implementation):
    return partial(ops.gather, DATA, implementation=implementation)


@pytest.mark.parametrize("mode", [None, "raise"])
@pytest.mark.parametrize("count", [2, 100_000])
@pytest.mark.parametrize("convert", [list, np.array, jnp.array])
def test_concrete_indices_raise(take, mode, count, convert):
    indices = convert([0] * count + [-4])
    with pytest.raises(IndexError, match=MESSAGE):
        take(indices, mode=mode)
    with pytest.raises(IndexError, match=MESSAGE):
        jax.jit(lambda: take(indices, mode=mode))()


def test_default_mode_fills_for_a_tracer_or_a_fill_value(take):
    np.testing.assert_array_equal(jax.jit(take)(jnp.array([3, 2])), [np.nan, 30])
    assert take([3, 2], fill_value=-1).tolist() == [-1, 30]


def test_raise_under_transformations(take):
    strict = partial(take, mode="raise")
    good, bad = jnp.array([[2], [-3]]), jnp.array([[2], [-4]])
    with pytest.raises(IndexError, match=MESSAGE):
        jax.vmap(strict)(bad)
    for call in (jax.jit(strict), jax.jit(jax.vmap(strict))):
        with pytest.raises(jax.errors.JaxRuntimeError, match=MESSAGE):
            call(bad).block_until_ready()
        assert call(good).tolist() == [[30], [10]]


@pytest.mark.parametrize("shape", [(0, 2), (2, 0)])
def test_no_indices_under_vmap(take, shape):
    indices = jnp.zeros(shape, int)
    strict = jax.vmap(partial(take, mode="raise"))
    assert strict(indices).shape == jax.jit(strict)(indices).shape == shape


def test_raise_guards_a_gradient_too(implementation):
    def total(x, indices):
        return ops.gather(x, indices, mode="raise", implementation=implementation).sum()

    gradient = jax.jit(jax.grad(total))
    with pytest.raises(jax.errors.JaxRuntimeError, match=MESSAGE):
        gradient(DATA, jnp.array([-4])).block_until_ready()
    assert gradient(DATA, jnp.array([-1])).tolist() == [0, 0, 1]


def test_check_reports_through_checkify(take):
    checked = jax.jit(checkify.checkify(jax.vmap(partial(take, mode="check"))))
    error, values = checked(jnp.array([[2], [-3]]))
    assert error.get() is None
    assert values.tolist() == [[30], [10]]
    assert MESSAGE in checked(jnp.array([[2], [-4]]))[0].get()
    assert "index 200 " in checked(jnp.array([[2], [200]], jnp.uint8))[0].get()


@pytest.mark.parametrize("enable_x64", [False, True])
@pytest.mark.parametrize("index", [np.int64(2**32 + 1), np.uint64(2**63), -(2**32) + 1, 2**70])
def test_wide_host_index_is_compared_at_full_width(take, enable_x64, index):
    with jax.enable_x64(enable_x64):
        for mode, error in [(None, IndexError), ("check", checkify.JaxRuntimeError)]:
            with pytest.raises(error, match=f"index {index} "):
                take([index], mode=mode)
        assert take([index], fill_value=0).tolist() == [0]
        assert take([index], mode="clip").tolist() == [30 if index > 0 else 10]
        assert take([index], mode="wrap").tolist() == [DATA[int(index) % 3]]


def test_axis_past_int32_needs_x64():
    with pytest.raises(ValueError, match=r"2147483649.*jax_enable_x64"):
        jax.eval_shape(lambda x: ops.gather(x, [-1]), spec((2**31 + 1,), np.uint8))
