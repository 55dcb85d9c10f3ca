"""What `implementation=None` runs: by the user's default, and on machines too old for kernels."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import pytest

import jax_gpuops as ops
from calls import CALLS, every_call
from jax_gpuops import __main__ as diagnostics
from jax_gpuops._core import machine, native
from jax_gpuops._core.machine import Gpu
from support import cuda_lowering, custom_calls, needs_cuda_build, spec

pytestmark = needs_cuda_build
T4, A100 = Gpu("Tesla T4", (7, 5)), Gpu("A100", (8, 0))


def calls_a_kernel(function):
    return bool(custom_calls(cuda_lowering(function, spec((3,)), spec((3,)))))


@every_call
def test_default_reaches_every_function(call):
    with ops.default_implementation("xla"):
        assert not custom_calls(cuda_lowering(call.function, *call.operands))


def test_default_is_part_of_the_key_of_jit():
    function = jax.jit(lambda a, b: ops.mod(a, b))
    assert calls_a_kernel(function)
    with ops.default_implementation("xla"):
        assert not calls_a_kernel(function)
        assert calls_a_kernel(partial(ops.mod, implementation="cuda"))
        with ops.default_implementation(None):
            assert calls_a_kernel(function)
        with ThreadPoolExecutor() as other_thread:
            assert other_thread.submit(calls_a_kernel, function).result()
    assert calls_a_kernel(function)

    on_cpu = jax.device_put(jnp.ones(3), jax.devices("cpu")[0])
    function(on_cpu, on_cpu)
    with ops.default_implementation("cuda"), pytest.raises(ValueError, match="NVIDIA GPU"):
        function(on_cpu, on_cpu)


def test_unknown_default_is_refused():
    with pytest.raises(ValueError, match="default_implementation: implementation must be None"):
        ops.default_implementation("gpu")


@pytest.mark.parametrize(
    ("value", "output"),
    [("xla", "False"), ("", "True"), ("gpu", "JAX_GPUOPS_IMPLEMENTATION must be None, 'cuda'")],
)
def test_environment_variable(value, output):
    script = f"""
import sys; sys.path[:] = {sys.path!r}
import jax, jax_gpuops
lowered = jax.jit(jax_gpuops.mod).trace(7, 4).lower(lowering_platforms=("cuda",))
print("jax_gpuops_mod" in lowered.as_text())
"""
    environment = {**os.environ, "JAX_GPUOPS_IMPLEMENTATION": value}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert output in (run.stderr if run.returncode else run.stdout)


@pytest.fixture
def pretend(monkeypatch):
    """Makes this machine seem to have these GPUs, and a driver for this version of CUDA."""

    def set_up(gpus, driver):
        monkeypatch.setattr(machine, "local_gpus", lambda: gpus)
        monkeypatch.setattr(native.module, "driver_version", lambda: driver)

    jax.clear_caches()
    machine.warn_once.cache_clear()
    yield set_up
    jax.clear_caches()


@pytest.mark.parametrize(
    ("gpus", "driver", "cause"),
    [
        ([T4], 13000, "compute capability 8.0 or more, and the Tesla T4 has 7.5"),
        ([A100, T4], 13000, "Hide it with CUDA_VISIBLE_DEVICES"),
        ([A100], 12000, "driver is too old: it supports CUDA 12.0"),
    ],
    ids=["old GPU", "mixed GPUs", "old driver"],
)
def test_old_machine_runs_through_xla_and_warns_once(pretend, capsys, gpus, driver, cause):
    pretend(gpus, driver)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in CALLS.values():
            assert not custom_calls(cuda_lowering(call.function, *call.operands))
        assert diagnostics.main() == 0
    (warning,) = caught
    assert cause in str(warning.message)
    (line,) = [x for x in capsys.readouterr().out.splitlines() if x.startswith("None runs")]
    assert "xla, because" in line
    assert cause in line
    with pytest.raises(RuntimeError, match=f"mod: implementation='cuda' cannot run.*{cause}"):
        calls_a_kernel(partial(ops.mod, implementation="cuda"))


def test_driver_for_cuda_12_runs_what_cuda_12_built():
    problem = native.module.driver_problem
    assert not problem(13000)
    is_built_with_12 = "made with 12." in problem(11080)
    assert not problem(12020) if is_built_with_12 else "`make wheel`" in problem(12020)


def test_broken_module_is_an_error_only_where_kernels_could_run(pretend, monkeypatch):
    monkeypatch.setattr(native, "problem", "the native module failed to load")
    pretend([A100], 13000)
    with pytest.raises(RuntimeError, match="failed to load"):
        calls_a_kernel(ops.mod)
    pretend([T4], 13000)
    with pytest.warns(RuntimeWarning, match="Tesla T4"):
        assert not calls_a_kernel(ops.mod)


@pytest.mark.gpu
def test_this_gpu_is_found():
    (gpu, *_) = machine.local_gpus()
    assert gpu.name == jax.devices()[0].device_kind
    assert gpu.compute_capability >= (8, 0)
    assert native.module.driver_version() >= 12010
