"""Which architectures a source build chooses, on machines that a fake nvidia-smi describes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "cmake/architectures.cmake"
FULL_LIST = "80-real;90;100-real;120-real"


@pytest.fixture
def configure(tmp_path):
    def run(capabilities, driver="13.0", nvcc="13.2.51", release=False):
        fake = tmp_path / "nvidia-smi"
        listed, summary = (
            "\\n".join(capabilities),
            f"| Driver Version: 1   CUDA Version: {driver} |",
        )
        body = f'[ $# = 0 ] && echo "{summary}" || printf "{listed}"' if capabilities else "exit 9"
        fake.write_text(f"#!/bin/sh\n{body}\n")
        fake.chmod(0o755)
        (tmp_path / "main.cmake").write_text(f"""
            cmake_minimum_required(VERSION 3.20)
            set(JAX_GPUOPS_RELEASE {release})
            include({SCRIPT})
            check_driver({nvcc})
            message("${{CMAKE_CUDA_ARCHITECTURES}}")
        """)
        environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = [cmake, "-P", tmp_path / "main.cmake"]
        return subprocess.run(
            command, env=environment, capture_output=True, text=True
        ).stderr.strip()

    cmake = shutil.which("cmake", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return run


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        ([], FULL_LIST),
        (["9.0", "9.0"], "90-real"),
        (["8.9", "7.5", "12.0"], "89-real;120-real"),
        (["7.5"], ""),
    ],
    ids=str,
)
def test_architectures_are_those_of_the_machine(configure, capabilities, expected):
    assert configure(capabilities) == expected


def test_release_takes_the_full_list_anywhere(configure):
    assert configure(["9.0"], driver="12.2", release=True) == FULL_LIST


def test_driver_too_old_for_nvcc_stops_the_build(configure):
    assert "Run `make wheel`" in configure(["8.0"], driver="12.4")
    assert configure(["8.0"], driver="12.4", nvcc="12.9.86") == "80-real"


def test_quick_build_settings_reach_no_other_target():
    """They would make the release wheel's kernels a hundred times slower."""
    probe = ["--eval", "probe: ; @env", "probe", "CUDA="]
    names = ("CUDAARCHS", "CUDAFLAGS", "SKBUILD_CMAKE_BUILD_TYPE")
    clean = {name: value for name, value in os.environ.items() if name not in names}
    seen = subprocess.check_output(["make", *probe], cwd=SCRIPT.parents[1], env=clean, text=True)
    assert not [line for line in seen.splitlines() if line.startswith(names)]
