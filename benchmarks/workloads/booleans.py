"""Bool operations, reductions and compaction.

`any` runs on false and `allclose` on equal data, so that no early exit helps.
"""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import Input, M, Target, Workload, floor, peer, show, values

Shape = tuple[int, ...]


def bools(density: float, *shape: int) -> Input:
    return replace(
        values("bool", *shape),
        draw=lambda key: jax.random.bits(key, shape, jnp.uint8) < round(256 * density),
    )


def logical_and(a: Shape, b: Shape, target: Target | None) -> Workload:
    return Workload(
        f"logical_and {show(*a)} with {show(*b)}",
        [values("bool", *a), values("bool", *b)],
        ops.logical_and,
        xla=[jnp.logical_and],
        torch=[lambda _, a, b: a & b],
        floor_bytes=sum(map(math.prod, (a, b, jnp.broadcast_shapes(a, b)))),
        target=target,
    )


def where(mask: Shape, shape: Shape, other: Shape, target: Target) -> Workload:
    inputs = [values("bool", *mask), values("bf16", *shape), values("bf16", *other)]
    return Workload(
        f"where bf16 {show(*shape)}, mask {show(*mask)}, else {'array' if other else 'scalar'}",
        inputs,
        ops.where,
        xla=[jnp.where],
        torch=[lambda torch, *xs: torch.where(*xs)],
        floor_bytes=sum(x.nbytes for x in inputs) + inputs[1].nbytes,
        target=target,
    )


def reduction(name: str, shape: Shape, axis: int | Shape | None, target: Target | None) -> Workload:
    counts = name == "count_nonzero"
    x = bools(0.5 if counts else 0, *shape)
    out = jax.eval_shape(lambda x: getattr(jnp, name)(x, axis), jax.ShapeDtypeStruct(shape, bool))

    def count(torch: Any, x: Any) -> Any:
        return torch.count_nonzero(x, axis).int()

    def add_up(torch: Any, x: Any) -> Any:
        return x.sum(axis, dtype=torch.int32)

    return Workload(
        f"{name} {show(*shape)}, {'every axis' if axis is None else f'axis {axis}'}",
        [x],
        lambda x: getattr(ops, name)(x, axis),
        xla=[lambda x: getattr(jnp, name)(x, axis)],
        torch=[count, add_up] if counts else [lambda _, x: x.any(axis)],
        floor_bytes=x.nbytes + out.size * out.dtype.itemsize,
        target=target,
    )


def allclose(target: Target) -> Workload:
    x = values("bf16", 128 * M)
    same = replace(x, draw=lambda _: x.draw(jax.random.key(0, impl="rbg")))
    return Workload(
        "allclose bf16 (128M,)",
        [same, same],
        ops.allclose,
        xla=[jnp.allclose],
        torch=[lambda torch, a, b: torch.isclose(a, b).all()],
        floor_bytes=2 * x.nbytes,
        target=target,
    )


def nonzero(target: Target) -> Workload:
    size = 8 * M
    return Workload(
        "nonzero (64M,), a tenth true, size 8M, int64",
        [bools(0.1, 64 * M)],
        lambda x: ops.nonzero(x, size=size),
        xla=[lambda x: jnp.nonzero(x, size=size)],
        torch=[lambda torch, x: torch.nonzero_static(x, size=size, fill_value=0)[:, 0]],
        floor_bytes=64 * M + 8 * size,
        target=target,
        returns_int64=True,
    )


def compress(target: Target | None, factor: int = 1) -> Workload:
    count, size = 64 * M * factor, 40 * M * factor

    def by_positions(mask: jax.Array, x: jax.Array) -> jax.Array:
        return x.at[jnp.nonzero(mask, size=size, fill_value=len(x))].get(mode="fill", fill_value=0)

    def by_scatter(mask: jax.Array, x: jax.Array) -> jax.Array:
        slots = jnp.where(mask, mask.cumsum() - 1, size)
        return jnp.zeros(size, x.dtype).at[slots].set(x, mode="drop", unique_indices=True)

    return Workload(
        f"compress f32 {show(count)}, half true, size {size // M}M",
        [bools(0.5, count), values("f32", count)],
        lambda mask, x: ops.compress(mask, x, size=size),
        xla=[lambda mask, x: jnp.compress(mask, x, size=size), by_positions, by_scatter],
        # PyTorch's result is not padded to `size`, which is less work.
        torch=[lambda _, mask, x: x[mask]],
        floor_bytes=5 * count + 4 * size,
        target=target,
        peer_omits_padding=True,
    )


def compress_gradient() -> Workload:
    count, size = 64 * M, 40 * M

    def ours(mask: jax.Array, cotangent: jax.Array) -> jax.Array:
        x = jnp.zeros(count, cotangent.dtype)
        return jax.vjp(lambda x: ops.compress(mask, x, size=size), x)[1](cotangent)[0]

    def by_slots(mask: jax.Array, cotangent: jax.Array) -> jax.Array:
        return cotangent.at[jnp.where(mask, mask.cumsum() - 1, size)].get(mode="fill", fill_value=0)

    return Workload(
        "compress gradient f32 (64M,), half true, size 40M",
        [bools(0.5, count), values("f32", size)],
        ours,
        xla=[by_slots],
        torch=[
            lambda _, mask, cotangent: cotangent.new_zeros(count).masked_scatter_(mask, cotangent)
        ],
        floor_bytes=5 * count + 4 * count // 2,
    )


def unary(name: str, ours: Any, xla: Any, torch: Any, out_bytes: int, target: Target) -> Workload:
    x = values("bool", 256 * M)
    return Workload(
        f"{name} (256M,)", [x], ours, [xla], [torch], x.nbytes * (1 + out_bytes), target
    )


WORKLOADS = [
    logical_and((256 * M,), (256 * M,), floor(1.05)),
    unary("logical_not", ops.logical_not, jnp.logical_not, lambda _, x: ~x, 1, floor(1.08)),
    logical_and((64, 1, 2047), (2047, 2047), peer(2.3)),
    logical_and((64, 1, 2048), (64, 2048, 1), floor(1.1)),
    unary(
        "astype bool to bf16",
        lambda x: ops.astype(x, jnp.bfloat16),
        lambda x: x.astype(jnp.bfloat16),
        lambda _, x: x.bfloat16(),
        2,
        floor(1.05),
    ),
    where((128 * M,), (128 * M,), (128 * M,), floor(1.05)),
    where((8, 1, 1501, 1501), (8, 8, 1501, 1501), (), floor(1.1)),
    reduction("count_nonzero", (512 * M,), None, floor(1.05)),
    reduction("any", (32768, 16383), 1, floor(1.1)),
    reduction("any", (32768, 16383), 0, floor(1.25)),
    reduction("count_nonzero", (128 * M, 3), 1, floor(1.15)),
    reduction("any", (128 * M, 3), 0, floor(1.15)),
    reduction("count_nonzero", (512, 1000, 1000), 1, floor(1.15)),
    allclose(floor(1.05)),
    nonzero(peer(2.0)),
    compress(peer(2.0)),
    logical_and((1009, 1, 77), (1009, 3001, 1), None),
    reduction("count_nonzero", (M, 301), 1, None),
    reduction("any", (301, 257, 56, 57), (0, 2, 3), None),
    reduction("count_nonzero", (4 * M, 11, 7), 1, None),
    compress_gradient(),
]
