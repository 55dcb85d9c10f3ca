"""Diagnostics, and the messages for an installation that cannot run kernels."""

import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
from jax_gpuops import __main__ as diagnostics
from support import FUNCTIONS, HAS_GPU, needs_cuda_build

ROOT = Path(__file__).parents[1]
LOWER_FOR_CUDA = """
import jax, jax_gpuops
assert jax_gpuops.mod(7, 4, implementation="xla") == 3
jax.jit(jax_gpuops.mod).trace(7, 4).lower(lowering_platforms=("cuda",))
"""


def test_diagnostics(capsys):
    assert diagnostics.main() == 0
    output = capsys.readouterr().out
    assert f"None runs:     {'cuda' if HAS_GPU else 'xla'}, because" in output
    assert output.count(" ok\n") == len(FUNCTIONS)


def test_diagnostics_fail_on_a_mismatch(capsys, monkeypatch):
    monkeypatch.setattr(ops, "mod", jnp.fmod)
    assert diagnostics.main() == 1
    assert "FAILED: the result differs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("extra_file", "message"),
    [
        ("CMakeLists.txt", "shadows any installed jax_gpuops. Start Python in another directory"),
        ("jax_gpuops/_native.so", "the native module failed to load"),
    ],
)
def test_unusable_native_module_is_an_error_on_a_gpu(tmp_path, extra_file, message):
    shutil.copytree(
        ROOT / "jax_gpuops", tmp_path / "jax_gpuops", ignore=shutil.ignore_patterns("*.so")
    )
    (tmp_path / extra_file).touch()
    # -S keeps an editable install's import hook from finding the real module.
    script = f"import sys; sys.path += {sys.path!r}" + LOWER_FOR_CUDA
    run = subprocess.run(
        [sys.executable, "-S", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode != 0
    assert "RuntimeError: mod: " in run.stderr
    assert message in run.stderr


@needs_cuda_build
@pytest.mark.parametrize(
    ("status", "message"),
    [
        (209, "no code for this GPU.*built for.*CUDAARCHS"),
        (35, "driver is too old.*made with 1.*Update the driver"),
        (222, "driver is too old"),
        (2, "cudaErrorMemoryAllocation"),
    ],
)
def test_launch_failures_name_cause_and_cure(status, message):
    from jax_gpuops import _native

    assert re.search(message, _native.explain(status))


@pytest.mark.parametrize("name", ops.__all__)
def test_docstring_example(name):
    (example,) = doctest.DocTestFinder().find(getattr(ops, name), globs={**vars(ops), "np": np})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 0
    assert failed == 0
