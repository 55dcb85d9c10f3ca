"""Checks and times one workload in each library."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import microseconds
from benchmarks.torch_peer import time_torch, wants_torch
from benchmarks.workload import Input, Workload

# A peer's sums may be far less accurate than ours; this only shows that it does the same job.
PEER_TOLERANCE_FACTOR = 30
# Drawing more inputs than this on the device takes longer to compile than on the host to run.
MAX_DRAWN_APART = 16


def draw_inputs(inputs: Sequence[Input]) -> list[jax.Array]:
    def draw() -> list[jax.Array]:
        return [x.draw(jax.random.key(seed, impl="rbg")) for seed, x in enumerate(inputs)]

    if len(inputs) <= MAX_DRAWN_APART:
        return jax.jit(draw)()
    counts = [math.prod(x.shape) for x in inputs]
    flat = np.random.default_rng(0).standard_normal(sum(counts), np.float32)
    pieces = zip(np.split(flat, np.cumsum(counts)[:-1]), inputs, strict=True)
    return jax.device_put([piece.astype(x.dtype).reshape(x.shape) for piece, x in pieces])


@partial(jax.jit, static_argnums=2)
def _agree(actual: jax.Array, expected: jax.Array, tolerance: float) -> jax.Array:
    if tolerance == 0:
        return jnp.array_equal(actual, expected, equal_nan=True)
    error = jnp.abs(actual.astype(jnp.float32) - expected.astype(jnp.float32))
    return error.max() <= tolerance * jnp.abs(expected).max()


def check(who: str, actual: Any, expected: Any, tolerance: float) -> None:
    for pair in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        if pair[0].shape != pair[1].shape or not _agree(*pair, tolerance):
            raise AssertionError(f"{who}: wrong result")


def _time_torch(
    workload: Workload, inputs: list[jax.Array], expected: Any, peers: Sequence[str]
) -> float:
    import torch

    def verify(result: jax.Array) -> None:
        wanted = expected[: len(result)] if workload.peer_omits_padding else expected
        tolerance = workload.tolerance * PEER_TOLERANCE_FACTOR
        check(f"{workload.name}, PyTorch", result, wanted, tolerance)

    tensors = [torch.from_dlpack(x) for x in inputs]
    spellings = [partial(spelling, torch) for spelling in workload.torch]
    return time_torch(spellings, lambda f: partial(f, *tensors), verify, peers)


def measure(workload: Workload, peers: Sequence[str]) -> dict[str, float]:
    """Microseconds by library."""
    with jax.enable_x64(workload.needs_x64):
        inputs = draw_inputs(workload.inputs)
        spellings = [jax.jit(spelling) for spelling in workload.xla]
        expected = jax.block_until_ready(spellings[0](*inputs))
        ours = jax.jit(workload.ours)
        check(f"{workload.name}, ours", ours(*inputs), expected, workload.tolerance)
        times = {"ours": microseconds(partial(ours, *inputs))}
        if "xla" in peers:
            for spelling in spellings[1:]:
                tolerance = workload.tolerance * PEER_TOLERANCE_FACTOR
                check(f"{workload.name}, XLA", spelling(*inputs), expected, tolerance)
            times["xla"] = min(microseconds(partial(f, *inputs)) for f in spellings)
        if wants_torch(peers) and workload.torch:
            times["torch"] = _time_torch(workload, inputs, expected, peers)
        return times
