"""Every function under JAX's debugging switches and scoped settings."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
import switches
from call_forms import every_form
from calls import RANDOM_CALLS
from draw import Draw
from meshes import gradient_of
from support import assert_close, assert_same_bits


@every_form
def test_results(call, implementation):
    function = partial(call.function, implementation=implementation)
    for switch in switches.SWITCHES:
        # jax.numpy also needs a transfer to take a Python scalar in an eager call.
        if not (switch is switches.without_transfers and call.takes_host_data):
            result = switch(function, call.operands)
            with jax.enable_x64(switch is switches.with_x64_inside_jit):
                call.check(result)


@every_form
def test_gradients(call):
    gradient = gradient_of(call, call.function)
    if not call.differentiable:
        assert gradient(*call.operands) == {}
        return
    expected = jax.jit(gradient)(*call.operands)
    for switch in (
        switches.without_jit,
        switches.with_strict_promotion,
        switches.closed_over_without_transfers,
        switches.with_index_checks,
    ):
        for position, actual in switch(gradient, call.operands).items():
            assert_close(actual, expected[position], call.tolerance or 1e-5)


@pytest.mark.parametrize("name", sorted(RANDOM_CALLS))
def test_random_64_bit_calls_with_x64_inside_jit(name, implementation):
    for seed in range(3):
        with jax.enable_x64():
            call = RANDOM_CALLS[name](Draw(seed, only_64_bits=True))
        function = partial(call.function, implementation=implementation)
        result = switches.with_x64_inside_jit(function, call.operands)
        with jax.enable_x64():
            call.check(result)


BIG = 2**32 + 1


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda i: ops.mod(jnp.array([BIG]), 7, implementation=i), np.int64([BIG % 7])),
        (
            lambda i: ops.segment_sum(jnp.array([1, 2.0**-40]), [0, 0], 1, implementation=i),
            np.float64([1 + 2.0**-40]),
        ),
        (lambda i: ops.allclose(BIG, 1, implementation=i), np.False_),
        (
            lambda i: ops.gather([0, 1, 2], jnp.array([BIG]), mode="wrap", implementation=i),
            np.int64([BIG % 3]),
        ),
        (
            lambda i: ops.diag_gather(jnp.ones((2, 3), "i1"), jnp.array(BIG), 1, implementation=i),
            np.int8([[0], [0]]),
        ),
    ],
    ids=["mod", "segment_sum", "allclose", "wrap", "diag_gather"],
)
def test_64_bit_values_with_x64_inside_jit(use, expected, implementation):
    assert_same_bits(switches.with_x64_inside_jit(lambda: use(implementation), []), expected)


def test_wide_index_is_reported_with_x64_inside_jit(implementation):
    def read():
        return ops.gather([0, 1], jnp.array([BIG]), mode="raise", implementation=implementation)

    with pytest.raises(jax.errors.JaxRuntimeError, match=f"index {BIG} is out of range"):
        switches.with_x64_inside_jit(read, []).block_until_ready()


def test_gradient_outside_the_block_that_enabled_x64(implementation):
    def read(x):
        with jax.enable_x64():
            return ops.gather(x, jnp.array(BIG), mode="wrap", implementation=implementation)

    assert jax.jit(jax.grad(read))(jnp.zeros(3)).tolist() == np.eye(3)[BIG % 3].tolist()


def test_debug_nans_names_the_nan_of_a_call_with_a_python_scalar(implementation):
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        ops.mod(jnp.ones(2), 0.0, implementation=implementation)


def test_calls_that_read_their_operands_need_no_implicit_transfer(implementation):
    mask, ids, fill, weak = jax.device_put((np.arange(4) == 1, np.int32([0, 2]), np.int32(7), 3))
    bytes_, many = jnp.uint8([5]), jnp.zeros(100_000, int)
    kw = {"implementation": implementation}
    with jax.transfer_guard("disallow"):
        results = [
            ops.nonzero(mask, **kw)[0],
            ops.compress(mask, ids, **kw),
            ops.segment_sum(ids, ids, **kw),
            ops.gather(ids, ids, fill_value=fill, **kw),
            ops.gather(ids, many, **kw),
            ops.mod(bytes_, weak, **kw),
        ]
    expected = [[1], [2], [0, 0, 2], [0, 7], [0] * len(many), [2]]
    assert [x.tolist() for x in results] == expected


ROWS = np.ones((1, 3, 1, 8), jnp.bfloat16)
# Each takes an array and a number from the host.
WITH_A_NUMBER = {
    "scale": lambda x, n, **kw: ops.relative_attention(x, x, x, x[0], scale=n + 0.5, **kw),
    "negative scale": lambda x, n, **kw: ops.relative_attention(x, x, x, x[0], scale=-n, **kw),
    "atol": lambda x, n, **kw: ops.allclose(x, x, atol=n / 8, **kw),
    "rtol beside an array": lambda x, n, **kw: ops.allclose(x, x, n / 8, x, **kw),
    "diag_gather": lambda x, n, **kw: ops.diag_gather(x, n - 2, 3, **kw),
    "diag_scatter": lambda x, n, **kw: ops.diag_scatter(x, np.int16(n), 11, **kw),
    "diag_gather's gradient": lambda x, n, **kw: jax.grad(
        lambda x: ops.diag_gather(x, n, 3, **kw).sum()
    )(x),
}


@pytest.fixture
def compilations():
    """The list grows by one with each program that JAX compiles."""
    events = []

    def record(event, _, **__):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


@pytest.mark.parametrize("use", WITH_A_NUMBER.values(), ids=WITH_A_NUMBER)
@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_new_number_compiles_nothing(use, convert, implementation, compilations):
    jax.clear_caches()
    x = convert(ROWS)
    use(x, 1, implementation=implementation)
    assert compilations
    compilations.clear()
    for number in range(2, 12):
        use(x, number, implementation=implementation)
    assert not compilations


def test_number_outlives_the_deletion_of_all_live_arrays():
    x, before = jnp.eye(2), {id(x) for x in jax.live_arrays()}
    assert ops.diag_gather(x, -12345, 1).tolist() == [[0], [0]]
    for array in jax.live_arrays():
        if id(array) not in before:
            array.delete()
    assert ops.diag_gather(x, -12345, 1).tolist() == [[0], [0]]


def test_number_follows_its_array_to_any_devices():
    cpus = jax.devices("cpu")
    mesh = jax.make_mesh((4,), ("x",), devices=cpus)
    for place in (cpus[1], cpus[2], jax.NamedSharding(mesh, jax.P("x"))):
        x = jax.device_put(np.ones((4, 1, 2), "f4"), place)
        with jax.transfer_guard("disallow"):
            band = ops.diag_gather(x, 1, 2)
        assert band.devices() == x.devices()
        assert band.tolist() == [[[1, 0]]] * 4
