"""What XLA's partitioner makes of the kernels' calls, where a wrong split would give wrong values.

The programs are compiled, and not run, for four mock GPUs; without a GPU, for four host devices.
That must be set before JAX starts, so they are compiled in a process of their own.
"""

import json
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest

import jax_gpuops as ops
from call import BATCH
from calls import CALLS
from jax_gpuops._core import native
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
from support import HAS_GPU, needs_cuda_build

pytestmark = [needs_cuda_build, pytest.mark.xdist_group("partitioning")]
# No kernel covers the gradient of attention's gradient.
PROGRAMS = [(name, "result") for name in CALLS] + [
    (name, "gradient")
    for name, call in CALLS.items()
    if call.differentiable and "relative_attention_gradients_v1" not in call.targets
]
SUMS_INTO_TABLES = {"scatter_add_v2", "weighted_row_sums_v2"}


def trace(name, program, mode):
    """With no mode, one shard's program for one device."""
    call = CALLS[name]
    function = in_mode(call, mode)
    function = jax.jit(gradient_of(call, function) if program == "gradient" else function)
    if mode is None:
        pairs = zip(call.operands, call.is_batched, strict=True)
        return function.trace(*(x[: BATCH // 4] if batched else x for x, batched in pairs))
    mesh = make_mesh(mode, jax.devices())
    pairs = zip(call.operands, shardings(mesh, batch_specs(call)), strict=True)
    with jax.set_mesh(mesh):
        return function.trace(
            *(jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=s) for x, s in pairs)
        )


def trace_long_axis(mode):
    mesh = make_mesh(mode, jax.devices())
    (sharding,) = shardings(mesh, [jax.P("x")])
    with jax.set_mesh(mesh):
        return jax.jit(ops.logical_not).trace(
            jax.ShapeDtypeStruct((2**32,), bool, sharding=sharding)
        )


def compile_all():
    for target, stages in native.handlers.items():
        jax.ffi.register_ffi_target(target, stages["execute"], platform="cpu")
    with ThreadPoolExecutor(8) as pool:
        compiled = {
            str((*program, mode)): pool.submit(
                trace(*program, mode).lower(lowering_platforms=("cuda",)).compile
            )
            for program in PROGRAMS
            for mode in (None, *MODES)
        }
        for mode in MODES[:2]:
            lowered = trace_long_axis(mode).lower(lowering_platforms=("cuda",))
            compiled[f"long axis {mode}"] = pool.submit(lowered.compile)
    return {key: future.result().as_text() for key, future in compiled.items()}


@pytest.fixture(scope="module")
def texts():
    script = f"""
import json, sys, jax
sys.path[:] = {sys.path!r}
if {HAS_GPU}:
    jax.config.update("jax_mock_gpu_topology", "1x4x1")
import test_partitioning
print(json.dumps(test_partitioning.compile_all()))
"""
    return json.loads(subprocess.check_output([sys.executable, "-c", script]).splitlines()[-1])


def buffer_sizes(text):
    """For each of our calls: its target, and the elements of its first result and its operands."""

    def sizes(types):
        return [
            math.prod(map(int, re.findall(r"\d+", shape)))
            for shape in re.findall(r"\w\[(.*?)\]", types)
        ]

    pattern = r'= (.*?) custom-call\(.*"jax_gpuops_(\w+)".*operand_layout_constraints=\{(.*?\})\}'
    return sorted(
        (target, sizes(results)[0], sorted(set(sizes(operands))))
        for results, target, operands in re.findall(pattern, text)
    )


@pytest.mark.parametrize(("name", "program"), PROGRAMS)
@pytest.mark.parametrize("mode", MODES)
def test_each_device_runs_one_shard(texts, name, program, mode):
    call, text = CALLS[name], texts[str((name, program, mode))]
    expected = buffer_sizes(texts[str((name, program, None))])
    assert expected
    shared = (
        sum(not call.is_batched[i] for i in call.differentiable) if program == "gradient" else 0
    )
    if mode == "automatic" and shared and SUMS_INTO_TABLES & {target for target, *_ in expected}:
        # The partitioner may gather the terms, and sum them on every device; but into one table.
        largest = max(size for _, size, _ in buffer_sizes(text))
        assert largest <= max(x.size for x in (*call.operands, call.reference(*call.operands)))
        return
    assert buffer_sizes(text) == expected
    assert set(collectives(text)) <= {"all-reduce"}
    assert summed_arrays(text) <= shared


@pytest.mark.parametrize("mode", MODES[:2])
def test_axis_past_int32_is_split(texts, mode):
    text = texts[f"long axis {mode}"]
    assert buffer_sizes(text) == [("to_bool_v1", 2**30, [2**30])]
    assert not collectives(text)
