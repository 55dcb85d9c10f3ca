"""Programs that earlier releases exported still run, and are right."""

import zipfile
from pathlib import Path

import jax
import pytest

from checking import run_on_cpu
from exported_programs import PROGRAMS
from support import needs_cuda_build

STORED = [
    pytest.param(program, id=f"{archive.stem}-{program.name}")
    for archive in sorted(Path(__file__).parent.glob("exported/*.zip"))
    for program in zipfile.Path(archive).iterdir()
]
pytestmark = [needs_cuda_build, pytest.mark.parametrize("program", STORED)]


def restore(program):
    return jax.export.deserialize(bytearray(program.read_bytes())).call, PROGRAMS[program.name]


def test_handlers_accept_the_buffers_attributes_and_scratch(program):
    function, call = restore(program)
    run_on_cpu(function, *call.operands)


@pytest.mark.gpu
def test_values(program):
    function, call = restore(program)
    call.check(function(*call.operands))
