"""take_along_axis on square matrices, and embedding bags."""

from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import Input, K, M, Target, Workload, floor, integers, peer, show, values


def take_along_axis(dtype: str, axis: int, target: Target | None, size: int = 8192) -> Workload:
    data, indices = values(dtype, size, size), integers(0, size, size, size)
    return Workload(
        f"take_along_axis {dtype} {show(size, size)}, axis {axis}",
        [data, indices],
        lambda x, i: ops.take_along_axis(x, i, axis),
        xla=[
            lambda x, i: jnp.take_along_axis(x, i, axis),
            lambda x, i: jnp.take_along_axis(x, i, axis, mode="promise_in_bounds"),
        ],
        torch=[lambda _, x, i: x.gather(axis, i)],
        floor_bytes=2 * data.nbytes + indices.nbytes,
        target=target,
    )


def _xla_bags(table: jax.Array, indices: jax.Array) -> jax.Array:
    return table.at[indices].get(mode="promise_in_bounds").sum(1)


def _torch_bags(torch: Any, table: Any, indices: Any) -> Any:
    return torch.nn.functional.embedding_bag(indices, table, mode="sum")


def bags(dtype: str, target: Target | None, width: int = 128, bag: int = 32) -> Workload:
    table, indices = values(dtype, 4 * M, width), integers(0, 4 * M, 2 * M // bag, bag)
    rows = indices.shape[0] * (bag + 1)
    return Workload(
        f"embedding_bag {dtype} {show(*table.shape)}, bags {show(*indices.shape)}",
        [table, indices],
        ops.embedding_bag,
        xla=[_xla_bags],
        torch=[_torch_bags, lambda _, table, indices: table[indices].sum(1)],
        floor_bytes=rows * width * table.dtype.itemsize + indices.nbytes,
        target=target,
        tolerance=table.rounding,
    )


def ragged_bags(one_is_huge: bool) -> Workload:
    count, bags = 2 * M, 64 * K
    table, indices = values("bf16", 4 * M, 128), integers(0, 4 * M, count)
    small = 2 if one_is_huge else count // bags

    def draw(_: jax.Array) -> jax.Array:
        return (jnp.arange(bags + 1) * small).at[-1].set(count)

    def xla(table: jax.Array, indices: jax.Array, offsets: jax.Array) -> jax.Array:
        ids = jnp.searchsorted(offsets, jnp.arange(count), "right", method="scan_unrolled") - 1
        return jax.ops.segment_sum(table[indices].astype(jnp.float32), ids, bags).astype(
            table.dtype
        )

    def torch_bags(torch: Any, table: Any, indices: Any, offsets: Any) -> Any:
        return torch.nn.functional.embedding_bag(indices, table, offsets[:-1], mode="sum")

    return Workload(
        f"embedding_bag bf16 (4M, 128), ragged, {'one huge bag' if one_is_huge else 'even bags'}",
        [table, indices, Input((bags + 1,), indices.dtype, draw)],
        lambda table, indices, offsets: ops.embedding_bag(table, indices, offsets=offsets),
        xla=[xla],
        torch=[torch_bags],
        floor_bytes=(count + bags) * 256 + indices.nbytes,
        tolerance=table.rounding,
    )


def bag_gradients(dtype: str) -> Workload:
    table, indices = values(dtype, M, 128), integers(0, M, 64 * K, 32)
    weights, cotangent = values(dtype, *indices.shape), values(dtype, 64 * K, 128)

    def gradients(bag: Any) -> Any:
        return lambda t, i, w, c: jax.vjp(lambda t, w: bag(t, i, weights=w), t, w)[1](c)

    def xla(table: jax.Array, indices: jax.Array, weights: jax.Array) -> jax.Array:
        return (table.astype(jnp.float32)[indices] * weights[..., None]).sum(1).astype(table.dtype)

    return Workload(
        f"embedding_bag {dtype} (1M, 128), bags (65536, 32), gradients of table and weights",
        [table, indices, weights, cotangent],
        gradients(ops.embedding_bag),
        xla=[gradients(xla)],
        torch=[],
        floor_bytes=3 * table.nbytes + indices.nbytes + 2 * weights.nbytes + cotangent.nbytes,
        tolerance=table.rounding,
    )


WORKLOADS = [
    take_along_axis("f32", 1, floor(1.08)),
    take_along_axis("bf16", 1, floor(1.08)),
    take_along_axis("bool", 1, floor(1.12)),
    take_along_axis("f32", 0, peer(3.5)),
    take_along_axis("bf16", 0, peer(3.2)),
    take_along_axis("bf16", 1, None, size=7001),
    take_along_axis("f32", 0, None, size=7001),
    bags("f32", floor(1.15)),
    bags("bf16", peer(2.0)),
    bags("bf16", None, width=101, bag=7),
    ragged_bags(one_is_huge=False),
    ragged_bags(one_is_huge=True),
    bag_gradients("bf16"),
]
