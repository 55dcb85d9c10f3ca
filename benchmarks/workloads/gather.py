"""Embedding lookups, row selection and column selection, at uniform indices."""

import math

import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import K, M, Target, Workload, floor, integers, peer, show, values


def gather(
    dtype: str,
    shape: tuple[int, ...],
    count: int,
    target: Target | None = None,
    axis: int = 0,
    index_dtype: str = "i32",
) -> Workload:
    data, indices = values(dtype, *shape), integers(0, shape[axis], count, dtype=index_dtype)
    out_bytes = math.prod(shape) // shape[axis] * count * data.dtype.itemsize
    # A table of a few MiB stays in cache; any other is read as often as it is indexed.
    read_bytes = data.nbytes if data.nbytes < 8 * M else out_bytes
    where = (slice(None),) * axis
    unit = "columns" if axis else "rows" if len(shape) > 1 else "elements"
    return Workload(
        f"gather {dtype} {show(*shape)}, {show(count)[1:-2]} {unit}",
        [data, indices],
        lambda x, i: ops.gather(x, i, axis),
        xla=[
            lambda x, i: jnp.take(x, i, axis),
            lambda x, i: x.at[*where, i].get(mode="promise_in_bounds"),
        ],
        # PyTorch has no one-byte indices.
        torch=[lambda _, x, i: x.index_select(axis, i)] if index_dtype == "i32" else [],
        floor_bytes=read_bytes + out_bytes + indices.nbytes,
        target=target,
    )


WORKLOADS = [
    gather("bf16", (128256, 4096), 32768, floor(1.1)),  # Llama 3
    gather("f32", (50257, 768), 65536, floor(1.1)),  # GPT-2
    gather("f32", (8 * M, 64), M, floor(1.1)),
    gather("bf16", (16 * M, 16), 4 * M, peer(1.0)),
    gather("f32", (16 * M, 3), 8 * M, peer(1.0)),
    gather("u8", (4 * M, 100), 2 * M, peer(1.0)),
    gather("bf16", (M, 301), 512 * K, floor(1.25)),
    gather("u8", (8192, 150528), 2048, floor(1.1)),
    gather("f32", (64 * M,), 16 * M, peer(1.0)),
    gather("u8", (256,), 256 * M, floor(1.2), index_dtype="u8"),
    gather("f32", (16384, 8192), 8192, peer(2.0), axis=1),
    gather("bf16", (16384, 8192), 8192, peer(2.4), axis=1),
    gather("bool", (16384, 8192), 8192, peer(2.3), axis=1),
    gather("u8", (16381, 8191), 8193, axis=1),
    gather("bf16", (200003, 601), 499, axis=1),
    gather("f32", (2003, 32000), 30011, axis=1),
    gather("f32", (M, 50), 45, axis=1),
    gather("f32", (5000,), 50 * M),
]
