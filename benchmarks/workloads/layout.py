"""Concatenations, transposes and strided views."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

import jax_gpuops as ops
from benchmarks.workload import M, Target, Workload, floor, peer, show, values

Shape = tuple[int, ...]


def concatenate(
    dtype: str, outer: Shape, sizes: Sequence[int], inner: Shape, target: Target | None
) -> Workload:
    parts, axis = [values(dtype, *outer, size, *inner) for size in sizes], len(outer)
    listed = (
        " / ".join(map(str, sizes))
        if len(sizes) < 4
        else f"{len(sizes)} of {min(sizes)} to {max(sizes)}"
    )
    return Workload(
        f"concatenate {dtype} {show(*outer, listed, *inner)}",
        parts,
        lambda *xs: ops.concatenate(xs, axis),
        xla=[lambda *xs: jnp.concatenate(xs, axis)],
        torch=[lambda torch, *xs: torch.cat(xs, axis)],
        floor_bytes=2 * sum(x.nbytes for x in parts),
        target=target,
    )


def transpose(dtype: str, shape: Shape, axes: Shape, target: Target | None) -> Workload:
    x = values(dtype, *shape)
    return Workload(
        f"transpose {dtype} {show(*shape)} by {axes}",
        [x],
        lambda x: ops.transpose(x, axes),
        xla=[lambda x: x.transpose(axes)],
        torch=[lambda _, x: x.permute(axes).contiguous()],
        floor_bytes=2 * x.nbytes,
        target=target,
    )


def view(
    name: str,
    dtype: str,
    source: Shape,
    layout: tuple[Shape, Shape, int],
    xla: Callable[..., Any],
    torch: Callable[..., Any],
    target: Target | None,
) -> Workload:
    x = values(dtype, *source)
    out_bytes = math.prod(layout[0]) * x.dtype.itemsize
    return Workload(
        f"strided_copy {dtype} {show(*source)}, {name}",
        [x],
        lambda x: ops.strided_copy(x, *layout),
        xla=[xla],
        torch=[lambda _, x: torch(x).contiguous()],
        floor_bytes=out_bytes + min(out_bytes, x.nbytes),
        target=target,
    )


def _crop(x: Any) -> Any:
    return x[:, 13:237, 7:231]


_FRAMES = (1920000 - 400) // 160 + 1

WORKLOADS = [
    concatenate("bool", (65536,), (1001, 37, 3000), (), peer(2.0)),
    concatenate("bf16", (32, 8), (4095, 1), (128,), floor(1.08)),
    concatenate("f32", (16 * M,), (3, 1, 2), (), floor(1.08)),
    concatenate(
        "bf16", (32768,), np.random.default_rng(0).integers(16, 65, 100).tolist(), (), floor(1.25)
    ),
    concatenate("f32", (), [200000 + 37 * k for k in range(300)], (), floor(1.12)),
    transpose("bf16", (16384, 8192), (1, 0), floor(1.12)),
    transpose("bool", (16383, 16381), (1, 0), floor(1.35)),
    transpose("u8", (1024, 224, 224, 3), (0, 3, 1, 2), floor(1.2)),
    transpose("bf16", (32, 2048, 32, 64), (0, 2, 1, 3), floor(1.08)),
    transpose("f32", (20,) * 6, (5, 3, 1, 4, 2, 0), floor(1.2)),
    view(
        "crop to 224 x 224",
        "u8",
        (1024, 256, 256, 3),
        ((1024, 224, 224, 3), (256 * 768, 768, 3, 1), 13 * 768 + 7 * 3),
        _crop,
        _crop,
        floor(1.2),
    ),
    view(
        "flip axis 2",
        "u8",
        (1024, 224, 224, 3),
        ((1024, 224, 224, 3), (224 * 672, 672, -3, 1), 223 * 3),
        lambda x: x[:, :, ::-1],
        lambda x: x.flip(2),
        floor(1.2),
    ),
    view(
        "frames of 400, hop 160",
        "f32",
        (64, 1920000),
        ((64, _FRAMES, 400), (1920000, 160, 1), 0),
        lambda x: x[:, 160 * jnp.arange(_FRAMES)[:, None] + jnp.arange(400)],
        lambda x: x.unfold(1, 400, 160),
        floor(1.15),
    ),
    concatenate("u8", (50 * M,), (3, 1), (), None),
    transpose("u8", (16384, 16384), (1, 0), None),
    transpose("f32", (61, 1009, 1013), (0, 2, 1), None),
    transpose("f16", (700, 3, 250, 251), (0, 2, 3, 1), None),
]
