"""The cost of a call on a few KiB: in a jitted chain, and eagerly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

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
    # Each takes the inputs as attributes of its one argument.
    ours: Callable[..., Any]
    counterpart: Callable[..., Any]
    launches: int = 1


class Inputs(NamedTuple):
    x: jax.Array  # (32, 32), of valid indices.
    ids: jax.Array  # (32,)
    mask: jax.Array  # (32, 32)
    flat: jax.Array  # (1024,)
    flat_mask: jax.Array


def _same(name: str, use: Callable[[Any, Inputs], Any]) -> SmallCall:
    """For a function that jax.numpy has under the same name."""
    return SmallCall(name, partial(use, getattr(ops, name)), partial(use, getattr(jnp, name)))


_by_index = jax.jit(diagonal.by_index, static_argnums=(1, 2, 3))

CALLS = [
    SmallCall(
        "diag_gather", lambda a: ops.diag_gather(a.x, 7, 32), lambda a: _by_index(a.x, 7, 32, 1)
    ),
    SmallCall(
        "diag_scatter", lambda a: ops.diag_scatter(a.x, 7, 32), lambda a: _by_index(a.x, 7, 32, -1)
    ),
    SmallCall(
        "gather",
        lambda a: ops.gather(a.x, a.ids, mode="fill"),
        lambda a: jnp.take(a.x, a.ids, 0, mode="fill"),
    ),
    _same("take_along_axis", lambda f, a: f(a.x, a.x, -1, mode="fill")),
    _same("mod", lambda f, a: f(a.x, a.ids)),
    # XLA copies the operand first, since it is not donated.
    SmallCall(
        "scatter_add",
        lambda a: ops.scatter_add(a.x, a.ids, a.x, mode="fill"),
        lambda a: a.x.at[a.ids].add(a.x),
        launches=2,
    ),
    SmallCall(
        "segment_sum",
        lambda a: ops.segment_sum(a.x, a.ids, 32),
        lambda a: jax.ops.segment_sum(a.x, a.ids, 32),
    ),
    SmallCall(
        "embedding_bag",
        lambda a: ops.embedding_bag(a.x, a.x, mode="fill"),
        lambda a: jnp.take(a.x, a.x, 0).sum(1),
    ),
    _same("logical_and", lambda f, a: f(a.mask, a.mask)),
    _same("logical_not", lambda f, a: f(a.mask)),
    _same("where", lambda f, a: f(a.mask, a.x, a.ids)),
    _same("astype", lambda f, a: f(a.mask, jnp.float32)),
    _same("any", lambda f, a: f(a.mask, 1)),
    _same("count_nonzero", lambda f, a: f(a.x)),
    _same("allclose", lambda f, a: f(a.x, a.ids)),
    _same("nonzero", lambda f, a: f(a.flat_mask, size=600)),
    _same("compress", lambda f, a: f(a.flat_mask, a.flat, size=600)),
    SmallCall(
        "strided_copy",
        lambda a: ops.strided_copy(a.x, (32, 32), (32, -1), 31),
        lambda a: jnp.flip(a.x, 1),
    ),
    _same("transpose", lambda f, a: f(a.x)),
    _same("concatenate", lambda f, a: f([a.x, a.x], 1)),
]
CALLS = [replace(call, name=f"small {call.name}") for call in CALLS]


def _chained(function: Callable[..., Any], inputs: Inputs) -> Any:
    """The barriers order the calls and keep XLA from merging them."""
    results = []
    for _ in range(CHAIN_LENGTH):
        inputs, result = lax.optimization_barrier((inputs, function(inputs)))
        results.append(result)
    return jnp.stack(jax.tree.leaves(results))


def measure(call: SmallCall) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    x, mask = rng.integers(1, 32, (32, 32), np.int32), rng.random((32, 32)) < 0.5
    inputs = jax.device_put(Inputs(x, x[0], mask, x.ravel(), mask.ravel()))
    np.testing.assert_array_equal(call.ours(inputs), call.counterpart(inputs))
    row: dict[str, Any] = {"name": call.name}
    for who, function in [("ours", call.ours), ("xla", call.counterpart)]:
        chain = jax.jit(partial(_chained, function))
        row[f"{who} chained"] = microseconds(partial(chain, inputs)) / CHAIN_LENGTH
        row[f"{who} eager"] = microseconds(partial(function, inputs))
    row["met"] = (
        row["ours chained"] <= MICROSECONDS_PER_LAUNCH * call.launches * TOLERANCE
        and row["ours eager"] <= EAGER_RATIO * row["xla eager"] * TOLERANCE
    )
    return row
