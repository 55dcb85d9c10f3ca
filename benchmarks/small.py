"""The cost of a call on a few KiB: in a jitted chain, and eagerly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jax_gpuops as ops
from benchmarks.timing import microseconds
from benchmarks.workload import TOLERANCE
from benchmarks.workloads import diagonal

CHAIN_LENGTH = 200
MICROSECONDS_PER_LAUNCH = 3.5
EAGER_RATIO = 1.3


@dataclass(frozen=True)
class SmallCall:
    name: str
    # Each maps (x, indices) to an array like x, so that calls can be chained.
    ours: Callable[..., Any]
    counterpart: Callable[..., Any]
    launches: int = 1


CALLS = [
    SmallCall(
        "small diag_gather",
        lambda x, _: ops.diag_gather(x, 7, 32),
        jax.jit(lambda x, _: diagonal.by_index(x, 7, 32)),
    ),
    SmallCall(
        "small diag_scatter",
        lambda x, _: ops.diag_scatter(x, 7, 32),
        jax.jit(lambda x, _: diagonal.by_index(x, 7, 32, sign=-1)),
    ),
    SmallCall(
        "small gather",
        lambda x, i: ops.gather(x, i, mode="fill"),
        lambda x, i: jnp.take(x, i, axis=0, mode="fill"),
    ),
    SmallCall(
        "small take_along_axis",
        lambda x, _: ops.take_along_axis(x, x, mode="fill"),
        lambda x, _: jnp.take_along_axis(x, x, -1, mode="fill"),
    ),
    SmallCall(
        "small scatter_add",
        lambda x, i: ops.scatter_add(x, i, x, mode="fill"),
        lambda x, i: x.at[i].add(x),
        launches=2,  # XLA copies the operand, which is also the updates.
    ),
    SmallCall(
        "small segment_sum",
        lambda x, i: ops.segment_sum(x, i, 32),
        lambda x, i: jax.ops.segment_sum(x, i, 32),
    ),
    SmallCall(
        "small embedding_bag",
        lambda x, _: ops.embedding_bag(x, x, mode="fill"),
        lambda x, _: jnp.take(x, x, axis=0).sum(1),
        launches=2,
    ),
    SmallCall("small mod", ops.mod, jnp.mod),
]


def _chained(function: Callable[..., Any], x: jax.Array, indices: jax.Array) -> jax.Array:
    for _ in range(CHAIN_LENGTH):
        x = lax.optimization_barrier(function(x, indices))
    return x


def measure(call: SmallCall) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.integers(1, 32, (32, 32)), jnp.int32)
    indices = jnp.asarray(rng.integers(1, 32, 32), jnp.int32)
    np.testing.assert_array_equal(call.ours(x, indices), call.counterpart(x, indices))
    row: dict[str, Any] = {"name": call.name}
    for who, function in [("ours", call.ours), ("xla", call.counterpart)]:
        chain = jax.jit(partial(_chained, function))
        row[f"{who} chained"] = microseconds(partial(chain, x, indices)) / CHAIN_LENGTH
        row[f"{who} eager"] = microseconds(partial(function, x, indices))
    row["met"] = (
        row["ours chained"] <= MICROSECONDS_PER_LAUNCH * call.launches * TOLERANCE
        and row["ours eager"] <= EAGER_RATIO * row["xla eager"] * TOLERANCE
    )
    return row
