"""Builds and runs the C++ tests of the kernels' arithmetic on the host."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
FLAGS = [
    "-std=c++20",
    "-O1",
    "-fno-strict-aliasing",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]


# libcu++, from the test extra or else from a system's toolkit.
CCCL = [Path(sysconfig.get_path("purelib"), "nvidia/cu13"), Path("/usr/local/cuda")]
FLAGS += [f"-isystem{root}/include/cccl" for root in CCCL]

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="the kernels are built on Linux alone"
)


@pytest.mark.parametrize("source", sorted(TESTS.glob("native/*_test.cc")), ids=lambda p: p.stem)
def test_core(source, tmp_path):
    compiler, program = os.environ.get("CXX", "c++"), tmp_path / "test"
    subprocess.run(
        [compiler, *FLAGS, "-I", TESTS.parent / "csrc", source, "-o", program], check=True
    )
    run = subprocess.run([program], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
