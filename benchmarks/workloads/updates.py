"""scatter_set and unique.

Among duplicates, the peers' writes race, and ours keep the last. So that results can be compared,
equal ids carry equal rows. Each call also copies its operand, which is not donated.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import M, Target, Workload, integers, peer, show, values


def scatter_set(
    shape: tuple[int, ...], count: int, is_unique: bool, target: Target | None = None
) -> Workload:
    operand, updates = values("f32", *shape), values("f32", count, *shape[1:])

    def draw_ids(_: jax.Array) -> jax.Array:
        key = jax.random.key(0)
        return jax.random.choice(key, shape[0], (count,), replace=not is_unique).astype("i4")

    pattern = "unique" if is_unique else "uniform"
    return Workload(
        f"scatter_set f32 {show(*shape)}, {show(count)[1:-2]} {pattern}",
        [
            operand,
            replace(integers(0, 1, count), draw=draw_ids),
            replace(updates, draw=lambda key: operand.draw(key)[draw_ids(key)]),
        ],
        lambda x, i, u: ops.scatter_set(x, i, u, unique_indices=is_unique),
        xla=[lambda x, i, u: x.at[i].set(u, unique_indices=is_unique)],
        torch=[
            lambda _, x, i, u: x.index_put((i,), u),
            lambda _, x, i, u: x.index_copy(0, i.long(), u),
        ],
        floor_bytes=2 * operand.nbytes + 2 * updates.nbytes + 4 * count,
        target=target,
    )


def unique(count: int, target: Target) -> Workload:
    """PyTorch's values have no padding, so only the largest is compared, and the inverse."""

    def in_jax(function: Any) -> Any:
        def run(ids: jax.Array) -> tuple[jax.Array, jax.Array]:
            found, inverse = function(ids, return_inverse=True, size=count, fill_value=0)
            return found.max(), inverse

        return run

    def in_torch(torch: Any, ids: Any) -> Any:
        found, inverse = torch.unique(ids, return_inverse=True)
        return found.max(), inverse.int()

    return Workload(
        f"unique i32 {show(count)}, with inverse",
        [integers(0, 15 * M, count)],
        in_jax(ops.unique),
        xla=[in_jax(jnp.unique)],
        torch=[in_torch],
        floor_bytes=12 * count,
        target=target,
    )


WORKLOADS = [
    scatter_set((M, 128), M // 2, True, peer(1)),
    scatter_set((M, 128), M, False, peer(1)),
    scatter_set((16 * M,), 4 * M, True, peer(1)),
    scatter_set((M,), 16 * M, False, peer(1)),
    unique(2 * M, peer(1)),
]
