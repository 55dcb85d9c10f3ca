"""segment_sum and the gathers' gradients.

The peers use atomics, and so differ from run to run. They sum half-precision data in f32, without
which they are both wrong and far slower.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import Input, K, M, Target, Workload, integers, peer, show, values


def ids(pattern: str, size: int, *shape: int) -> Input:
    uniform = integers(0, size, *shape)

    def zipf(key: jax.Array) -> jax.Array:
        return (size ** jax.random.uniform(key, shape)).astype(jnp.int32) - 1

    draws = {
        "uniform": uniform.draw,
        "sorted": lambda key: jnp.sort(uniform.draw(key)),
        "Zipf": zipf,
        "equal": lambda _: jnp.full(shape, size // 2, jnp.int32),
        "clustered": lambda key: uniform.draw(key) // 64,  # Leaves most of the result empty.
    }
    return replace(uniform, draw=draws[pattern])


def segment_sum(
    dtype: str, shape: tuple[int, ...], count: int, pattern: str, target: Target | None = None
) -> Workload:
    data, segment_ids = values(dtype, count, *shape[1:]), ids(pattern, shape[0], count)
    is_sorted = pattern == "sorted"

    def xla(x: jax.Array, i: jax.Array, *, hint: bool) -> jax.Array:
        return jax.ops.segment_sum(x.astype(jnp.float32), i, shape[0], hint).astype(x.dtype)

    def index_add(torch: Any, x: Any, i: Any) -> Any:
        return x.new_zeros(shape, dtype=torch.float32).index_add_(0, i, x.float()).to(x.dtype)

    def embedding_backward(torch: Any, x: Any, i: Any) -> Any:
        return torch.ops.aten.embedding_dense_backward(x, i, shape[0], -1, False)

    return Workload(
        f"segment_sum {dtype} {show(*shape)}, {show(count)[1:-2]} {pattern}",
        [data, segment_ids],
        lambda x, i: ops.segment_sum(x, i, shape[0], indices_are_sorted=is_sorted),
        xla=[partial(xla, hint=hint) for hint in sorted({False, is_sorted})],
        torch=[index_add, embedding_backward][: len(shape)],
        floor_bytes=data.nbytes + segment_ids.nbytes + math.prod(shape) * data.dtype.itemsize,
        target=target,
        tolerance=data.rounding,
    )


def with_shared_ids(target: Target) -> Workload:
    batch, count, size = 2048, 12000, 500
    data, segment_ids = values("f32", batch, count), ids("uniform", size, count)
    return Workload(
        f"segment_sum f32 ({size},), {count} shared ids, mapped over {batch}",
        [data, segment_ids],
        jax.vmap(lambda x, i: ops.segment_sum(x, i, size), (0, None)),
        xla=[jax.vmap(lambda x, i: jax.ops.segment_sum(x, i, size), (0, None))],
        torch=[lambda _, x, i: x.new_zeros(batch, size).index_add_(1, i, x)],
        floor_bytes=data.nbytes + 4 * batch * size,
        target=target,
        tolerance=data.rounding,
    )


def take_gradient(dtype: str, axis: int, pattern: str, target: Target | None = None) -> Workload:
    size = 8192
    cotangent, indices = values(dtype, size, size), ids(pattern, size, size, size)

    def gradient(take: Any, x: jax.Array, i: jax.Array) -> jax.Array:
        return jax.vjp(lambda data: take(data, i, axis), x)[1](x)[0]

    def scatter(torch: Any, x: Any, i: Any) -> Any:
        return torch.zeros_like(x, dtype=torch.float32).scatter_add_(axis, i, x.float()).to(x.dtype)

    return Workload(
        f"take_along_axis gradient {dtype} {show(size, size)}, axis {axis}, {pattern}",
        [cotangent, indices],
        lambda x, i: gradient(ops.take_along_axis, x, i),
        xla=[lambda x, i: gradient(jnp.take_along_axis, x.astype(jnp.float32), i).astype(x.dtype)],
        torch=[scatter],
        floor_bytes=2 * cotangent.nbytes + indices.nbytes,
        target=target,
        tolerance=cotangent.rounding,
    )


def skewed(dtype: str, shape: tuple[int, ...], count: int, *patterns: str) -> list[Workload]:
    """To compare with the same problem on uniform ids, which they may exceed by 1.3x."""
    return [segment_sum(dtype, shape, count, pattern) for pattern in patterns]


WORKLOADS = [
    segment_sum("bf16", (128256, 4096), 32 * K, "Zipf", peer(2.3)),  # Llama 3
    segment_sum("bf16", (50257, 768), 128 * K, "Zipf", peer(2.4)),  # GPT-2
    segment_sum("f32", (50257, 768), 128 * K, "Zipf", peer(1.45)),
    segment_sum("f32", (M, 128), M, "uniform", peer(1.6)),
    segment_sum("bf16", (M, 128), M, "uniform", peer(3.0)),
    segment_sum("bf16", (M, 128), M, "Zipf", peer(3.0)),
    *skewed("bf16", (M, 128), M, "equal", "clustered"),
    segment_sum("bf16", (2, 1024), 128 * K, "uniform", peer(3.0)),
    segment_sum("f32", (200000, 32), 4 * M, "uniform", peer(1.0)),
    segment_sum("f32", (1000,), 32 * M, "uniform", peer(5.0)),
    *skewed("f32", (1000,), 32 * M, "Zipf", "equal", "clustered"),
    segment_sum("f16", (M,), 64 * M, "uniform", peer(0.7)),
    *skewed("f16", (M,), 64 * M, "Zipf", "equal", "clustered"),
    segment_sum("f16", (M,), 64 * M, "sorted", peer(5.0)),
    with_shared_ids(peer(3.0)),
    take_gradient("f32", 1, "uniform", peer(1.5)),
    take_gradient("bf16", 1, "uniform", peer(1.7)),
    take_gradient("f32", 1, "equal"),
    take_gradient("f32", 0, "uniform"),
    segment_sum("bf16", (100003, 301), 500009, "uniform"),
    segment_sum("f32", (M, 3), 8 * M, "uniform"),
    segment_sum("f32", (100003, 64), 2 * M, "sorted"),
]
