"""Every function under JAX's transformations, on the default device."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_gpuops as ops
from call import BATCH
from calls import CALLS, every_call, every_differentiable_call
from jax_gpuops._core import native
from support import assert_close, custom_calls, expecting_capture, needs_cuda_build, spec


def rolled(call, shift):
    return [
        np.roll(x, shift, 0) if batched else x
        for x, batched in zip(call.operands, call.is_batched, strict=True)
    ]


@every_call
def test_control_flow(call):
    steps = [rolled(call, shift) for shift in range(3)]

    @jax.jit
    def run(stacked, count):
        def at(step):
            return call.function(*(x[step] for x in stacked))

        scanned = lax.scan(lambda _, xs: (None, call.function(*xs)), None, stacked)[1]
        start = 0, jnp.zeros_like(scanned[0])
        looped = lax.while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, at(s[0])), start)[1]
        return [*scanned, looped, lax.cond(count == 2, lambda: at(2), lambda: start[1])]

    results = run([np.stack(xs) for xs in zip(*steps, strict=True)], 2)
    for result, step in zip(results, [0, 1, 2, 1, 2], strict=True):
        call.check(result, steps[step])


@every_call
@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
def test_donation(call):
    operands = [jnp.array(x) for x in call.operands]
    call.check(jax.jit(call.function, donate_argnums=range(len(operands)))(*operands))


@every_call
def test_operands_outlive_a_call(call):
    operands = [jnp.array(x) for x in call.operands]
    call.check(call.function(*operands))
    for operand, original in zip(operands, call.operands, strict=True):
        np.testing.assert_array_equal(operand, original)


@every_call
def test_x64(call, x64):
    call.check(call.function(*call.operands))


@every_differentiable_call
def test_jacobians_agree_with_differences(call):
    """Along a direction in each float operand, and for two weighted sums of the result."""
    rng, positions = np.random.default_rng(0), call.differentiable
    directions = {i: rng.choice([-1.0, 1.0], call.operands[i].shape) for i in positions}
    weights = rng.standard_normal((2, call.reference(*call.operands).size))

    def sums(function, cast, steps):
        operands = list(call.operands)
        for i, step in zip(positions, steps, strict=True):
            operands[i] = cast(operands[i] + step * directions[i], operands[i].dtype)
        return (weights * function(*operands).ravel()).sum(1)

    ours, origin = partial(sums, call.function, jnp.asarray), jnp.zeros(len(positions))
    exact = partial(sums, call.reference, lambda x, _: np.asarray(x, np.float64))
    steps = 1e-7 * np.eye(len(positions))
    expected = np.stack([(exact(step) - exact(-step)) / 2e-7 for step in steps], 1)
    for jacobian in (jax.jacfwd(ours), jax.jacrev(ours), jax.jacrev(jax.checkpoint(ours))):
        assert_close(jax.jit(jacobian)(origin), np.float32(expected), call.tolerance or 1e-4)


def test_calls_from_several_threads():
    def run(shift):
        for call in CALLS.values():
            operands = rolled(call, shift)
            call.check(call.function(*operands), operands)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(BATCH)))


@every_call
@pytest.mark.gpu
def test_replay_in_a_cuda_graph_with_new_inputs(call):
    replayed = jax.jit(call.function, compiler_options={"xla_gpu_graph_min_graph_size": 1})
    with expecting_capture():
        for shift in range(4):
            operands = rolled(call, shift)
            call.check(replayed(*operands), operands)


@every_call
def test_call_after_a_refused_one(call):
    with pytest.raises(ValueError, match="implementation must be"):
        call.function(*call.operands, implementation="tpu")
    with pytest.raises((TypeError, ValueError)):
        call.function(*["text"] * len(call.operands))
    strict = jax.jit(partial(ops.gather, mode="raise"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="index 3 is out of range"):
        strict(np.zeros(3), np.array([3])).block_until_ready()
    call.check(call.function(*call.operands))


@every_call
@needs_cuda_build
def test_export_with_a_symbolic_batch(call):
    (batch,) = jax.export.symbolic_shape("b")
    specs = [
        spec((batch, *x.shape[1:]) if batched else x.shape, x.dtype)
        for x, batched in zip(call.operands, call.is_batched, strict=True)
    ]
    allowed = [jax.export.DisabledSafetyCheck.custom_call(target) for target in native.handlers]
    export = jax.export.export(
        jax.jit(call.function), platforms=("cpu", "cuda"), disabled_checks=allowed
    )
    exported = export(*specs)
    assert set(custom_calls(exported.mlir_module())) >= set(call.targets)
    for size in (BATCH, 1):
        operands = [
            x[:size] if batched else x
            for x, batched in zip(call.operands, call.is_batched, strict=True)
        ]
        call.check(exported.call(*operands), operands)


RUN_EVERY_CALL = """
import jax, calls
jax.monitoring.register_event_listener(lambda event, **_: print(event))
every = list(calls.CALLS.values())
run = jax.jit(lambda operands: [call.function(*xs) for call, xs in zip(every, operands)])
for call, result in zip(every, run([call.operands for call in every])):
    call.check(result)
"""


def test_persistent_compilation_cache(tmp_path):
    environment = {
        **os.environ,
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    script = f"import sys; sys.path[:] = {sys.path!r}" + RUN_EVERY_CALL
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        for _ in range(2)
    )
    assert "cache_misses" in first
    assert "cache_hits" in second
    assert "cache_misses" not in second
