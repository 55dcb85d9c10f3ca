"""Values and collectives on four host devices. test_partitioning.py covers the kernels' calls."""

import itertools
import re
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_gpuops as ops
from call_forms import FORMS, every_form
from calls import every_call, every_differentiable_call
from meshes import (
    MODES,
    batch_specs,
    collectives,
    gradient_of,
    in_mode,
    make_mesh,
    shardings,
    summed_arrays,
)
from support import assert_close

every_mode = pytest.mark.parametrize("mode", MODES)


def host_mesh(mode, shape=(4,)):
    return make_mesh(mode, jax.devices("cpu"), shape)


def run_sharded(function, operands, mesh, specs):
    """The result, and the compiled program."""
    with jax.set_mesh(mesh):
        placed = jax.device_put(tuple(operands), shardings(mesh, specs))
        compiled = jax.jit(function).lower(*placed).compile()
        return compiled(*placed), compiled.as_text()


def assert_same_gradients(call, actual, function):
    expected = jax.jit(gradient_of(call, function))(*call.operands)
    for position in call.differentiable:
        assert_close(actual[position], expected[position], call.tolerance or 1e-5)


@every_call
@every_mode
def test_batch_axis_stays_sharded(call, mode):
    result, text = run_sharded(
        in_mode(call, mode), call.operands, host_mesh(mode), batch_specs(call)
    )
    call.check(result)
    assert result.sharding.spec[0] == "x"
    assert not collectives(text)


@every_differentiable_call
@every_mode
def test_each_shared_gradient_takes_one_all_reduce(call, mode):
    function = gradient_of(call, in_mode(call, mode))
    gradients, text = run_sharded(function, call.operands, host_mesh(mode), batch_specs(call))
    assert_same_gradients(call, gradients, call.function)
    if mode != "automatic":
        assert set(collectives(text)) <= {"all-reduce"}
        assert summed_arrays(text) <= sum(not call.is_batched[i] for i in call.differentiable)


@every_form
@pytest.mark.parametrize(
    ("mode", "seed"),
    [("automatic", 0), ("automatic", 1), *(("explicit", seed) for seed in (0, 1, 2, None))],
)
def test_any_other_sharding(call, mode, seed):
    """With no seed, everything is replicated."""
    rng = np.random.default_rng(seed)

    def random_spec(x):
        even = [axis for axis, size in enumerate(x.shape) if size % 2 == 0]
        # The last axis of uint32 operands holds the words of a PRNG key, which stay together.
        even = even[:-1] if x.dtype == np.uint32 and x.ndim > 1 else even
        names = dict(zip(rng.permutation(even), rng.permutation(["x", "y"]).tolist(), strict=False))
        return jax.P(*(names.get(axis) for axis in range(x.ndim)))

    def function(*operands):
        return call.function(*operands), call.differentiable and gradient_of(call, call.function)(
            *operands
        )

    specs = [jax.P() if seed is None else random_spec(x) for x in call.operands]
    (result, gradients), _ = run_sharded(function, call.operands, host_mesh(mode, (2, 2)), specs)
    call.check(result)
    if call.differentiable:
        assert_same_gradients(call, gradients, call.function)


@every_differentiable_call
def test_gradient_under_a_partly_manual_mesh(call):
    # XLA's CPU back end aborts on any bf16 gradient here.
    call = replace(
        call, operands=[x.astype("f2") if x.dtype == jnp.bfloat16 else x for x in call.operands]
    )
    mapped = jax.shard_map(
        call.function, in_specs=batch_specs(call), out_specs=jax.P("x"), axis_names={"x"}
    )
    mesh = host_mesh("explicit", (2, 2))
    gradients, _ = run_sharded(gradient_of(call, mapped), call.operands, mesh, batch_specs(call))
    assert_same_gradients(call, gradients, call.function)


@every_call
def test_scan_carry_stays_varying(call):
    def per_shard(*operands):
        return lax.scan(
            lambda *_: (call.function(*operands), None), call.function(*operands), length=2
        )[0]

    mapped = jax.shard_map(per_shard, in_specs=batch_specs(call), out_specs=jax.P("x"))
    call.check(run_sharded(mapped, call.operands, host_mesh("shard_map"), batch_specs(call))[0])


@pytest.mark.parametrize("name", [name for name in FORMS if re.search("flat|of a matrix", name)])
def test_flattening_gathers_an_inner_axis(name):
    call = FORMS[name]
    specs = [jax.P(*[None] * (x.ndim - 1), "x") for x in call.operands]
    result, text = run_sharded(call.function, call.operands, host_mesh("explicit", (2,)), specs)
    call.check(result)
    assert set(collectives(text)) == {"all-gather"}


def test_only_a_checked_mode_adds_communication():
    def found(mode):
        operands, specs = (np.ones((3, 2)), np.zeros(8, int)), (jax.P(), jax.P("x"))
        function = partial(ops.gather, mode=mode)
        return set(collectives(run_sharded(function, operands, host_mesh("explicit"), specs)[1]))

    assert not found("fill")
    assert found("raise") == {"all-reduce"}


def table_gradient(read):
    return lambda terms, ids: jax.vjp(lambda t: read(t, ids), jnp.zeros((3, 2), terms.dtype))[1](
        terms
    )[0]


SUMS = {
    "segment_sum": (lambda terms, ids: ops.segment_sum(terms, ids, 3), 0),
    "scatter_add": (
        lambda terms, ids: ops.scatter_add(jnp.full((3, 2), 8, terms.dtype), ids, terms),
        8,
    ),
    "gather": (table_gradient(ops.gather), 0),
    "embedding_bag": (
        table_gradient(lambda table, ids: ops.embedding_bag(table, ids[..., None])),
        0,
    ),
}


@pytest.mark.parametrize(("function", "start"), SUMS.values(), ids=SUMS)
@pytest.mark.parametrize("shape", [(1024,), (4, 256)])
def test_sum_of_sharded_terms_is_rounded_once(function, start, shape):
    # Three shards sum to 257, which bf16 would round to 256, and the last to -768.
    terms = np.ones((4, 256, 2), jnp.bfloat16)
    terms[:3, 0], terms[3] = 2, -3
    operands = terms.reshape(*shape, 2), np.ones(shape, np.int32)
    result, text = run_sharded(function, operands, host_mesh("explicit"), [jax.P("x")] * 2)
    assert result.tolist() == [[start] * 2, [start + 3] * 2, [start] * 2]
    assert collectives(text) == ["all-reduce"]


@every_mode
def test_each_shard_has_its_own_dropout(mode):
    def attend(value, key):
        # Under shard_map, only the values vary.
        zeros = jnp.zeros(value.shape)
        positions = jnp.zeros(value.shape[1:])
        return ops.relative_attention(
            zeros, zeros, value, positions, dropout_rate=0.5, dropout_key=key
        )

    specs = jax.P("x"), jax.P()
    function = (
        jax.shard_map(attend, in_specs=specs, out_specs=specs[0]) if mode == "shard_map" else attend
    )
    value = np.broadcast_to(np.eye(16, dtype=np.float32)[:, None], (8, 16, 2, 16))
    weights, text = run_sharded(function, (value, jax.random.key(0)), host_mesh(mode), specs)
    masks = np.asarray(weights).swapaxes(1, 2).reshape(16, -1) != 0
    assert all((a != b).mean() > 0.3 for a, b in itertools.combinations(masks, 2))
    assert not collectives(text)
