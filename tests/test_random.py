"""Random calls of every function against NumPy. `--random-cases` sets how many."""

from functools import partial

import jax
import numpy as np
import pytest

from call import under_vmap
from calls import RANDOM_CALLS
from draw import Draw
from support import FUNCTIONS

NAMES = sorted(RANDOM_CALLS)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--random-cases")))


def test_every_function_has_an_entry():
    assert FUNCTIONS == NAMES


def maybe_mapped(draw, call):
    """Sometimes, the call under vmap: some operands get shuffled copies, on any axis."""
    axes = [draw.integer(0, x.ndim) if draw.chance() else None for x in call.operands]
    if draw.chance(0.75) or all(axis is None for axis in axes):
        return call
    operands = [
        x if axis is None else np.stack([np.roll(x, shift) for shift in range(3)], axis)
        for x, axis in zip(call.operands, axes, strict=True)
    ]
    return under_vmap(call, operands, axes)


def test_random_call(request, seed):
    draw = Draw(seed)
    if draw.chance():
        request.getfixturevalue("without_tables")
    with jax.enable_x64(draw.chance()):
        call = maybe_mapped(draw, RANDOM_CALLS[NAMES[seed % len(NAMES)]](draw))
        call.check((jax.jit(call.function) if draw.chance() else call.function)(*call.operands))


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_each_axis_past_65535(name):
    axis = 0
    while True:
        draw = Draw(axis, long_axis=axis)
        call = RANDOM_CALLS[name](draw)
        if axis >= draw.sizes_drawn:
            break
        call.check(jax.jit(partial(call.function, implementation="cuda"))(*call.operands))
        axis += 1
    assert axis > 1
