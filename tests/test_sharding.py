"""With the first axis sharded over four host devices, the values are right and nothing moves."""

from functools import partial

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding

import support
from calls import CALLS
from support import assert_same_bits

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
DIFFERENTIABLE = {
    name: c
    for name, c in CALLS.items()
    if c.operands[0].dtype == c.reference(*c.operands).dtype == np.float32
}
# Host devices have no kernels.
IMPLEMENTATION = "xla" if support.HAS_GPU else support.IMPLEMENTATIONS[-1]


def make_mesh(axis_type):
    return jax.make_mesh((4,), ("x",), (axis_type,), devices=jax.devices("cpu"))


def specs_of(call):
    return tuple(jax.P("x") if x.shape[:1] == (8,) else jax.P() for x in call.operands)


def place(call, mesh):
    return jax.device_put(call.operands, tuple(NamedSharding(mesh, s) for s in specs_of(call)))


def function_of(call):
    return partial(call.function, implementation=IMPLEMENTATION)


@every_call
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_batch_axis_stays_sharded(call, axis_type):
    mesh = make_mesh(axis_type)
    with jax.set_mesh(mesh):
        operands = place(call, mesh)
        compiled = jax.jit(function_of(call)).lower(*operands).compile()
        result = compiled(*operands)
    assert_same_bits(result, call.reference(*call.operands))
    assert result.sharding.spec[0] == "x"
    assert "all-gather" not in compiled.as_text()


@pytest.mark.parametrize("call", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit, AxisType.Manual])
def test_gradient_matches_one_device(call, axis_type):
    def gradient(function, *operands):
        return jax.jit(jax.grad(lambda *xs: (function(*xs) ** 2).sum()))(*operands)

    function = function_of(call)
    expected = gradient(function, *call.operands)
    mesh = make_mesh(AxisType.Auto if axis_type == AxisType.Auto else AxisType.Explicit)
    if axis_type == AxisType.Manual:
        function = jax.shard_map(function, in_specs=specs_of(call), out_specs=jax.P("x"))
    with jax.set_mesh(mesh):
        np.testing.assert_allclose(gradient(function, *place(call, mesh)), expected, rtol=1e-5)


@every_call
def test_scan_carry_stays_varying(call):
    def per_shard(*operands):
        step = partial(function_of(call), *operands)
        return lax.scan(lambda *_: (step(), None), step(), length=2)[0]

    mesh = make_mesh(AxisType.Explicit)
    mapped = jax.shard_map(per_shard, mesh=mesh, in_specs=specs_of(call), out_specs=jax.P("x"))
    assert_same_bits(jax.jit(mapped)(*place(call, mesh)), call.reference(*call.operands))
