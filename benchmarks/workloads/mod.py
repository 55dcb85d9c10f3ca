"""Floor mod of 256 MiB by arrays, device scalars and broadcast rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import DTYPES, Input, M, Target, Workload, floor, peer, show, values


def divisors(dtype: str, *shape: int) -> Input:
    """Never 0, by which peers differ. Integers are positive and about half the dtype's width."""
    source = values(dtype, *shape)

    def draw(key: jax.Array) -> jax.Array:
        x = source.draw(key)
        if source.dtype.kind == "i":
            return (x & (2 ** (4 * source.dtype.itemsize + 2) - 1)) + 3
        return jnp.abs(x) + 0.25

    return replace(source, draw=draw)


def mod(
    dtype: str, a_shape: tuple[int, ...], b_shape: tuple[int, ...], target: Target | None
) -> Workload:
    a, b = values(dtype, *a_shape), divisors(dtype, *b_shape)
    out_bytes = math.prod(jnp.broadcast_shapes(a_shape, b_shape)) * a.dtype.itemsize
    by = "array" if a_shape == b_shape else show(*b_shape) if b_shape else "scalar"
    return Workload(
        f"mod {dtype} {show(*a_shape)} by {by}",
        [a, b],
        ops.mod,
        xla=[jnp.mod],
        torch=[lambda torch, a, b: torch.remainder(a, b)],
        floor_bytes=a.nbytes + b.nbytes + out_bytes,
        target=target,
    )


def count(dtype: str) -> int:
    return 256 * M // DTYPES[dtype].itemsize


def by_array(dtype: str, target: Target | None = None) -> Workload:
    return mod(dtype, (count(dtype),), (count(dtype),), target)


def by_scalar(dtype: str, target: Target | None = None) -> Workload:
    return mod(dtype, (count(dtype),), (), target)


def by_row(dtype: str, width: int, target: Target | None = None) -> Workload:
    return mod(dtype, (count(dtype) // width, width), (width,), target)


def in_a_chain(dtype: str) -> Workload:
    """The cost of lost fusion: XLA makes one pass of what the kernel cuts into three."""

    def chain(remainder: Callable[..., Any], a: Any, b: Any) -> Any:
        return remainder(3 * a + 1, b) * 2

    plain = by_array(dtype)
    spellings = {"ours": partial(chain, ops.mod), "xla": [partial(chain, jnp.mod)], "torch": []}
    return replace(plain, name=f"{plain.name}, in (3 * a + 1) % b * 2", **spellings)


WORKLOADS = [
    *(by_array(dtype, floor(1.05)) for dtype in ("i32", "i64", "f32", "bf16")),
    by_array("i8", floor(1.25)),
    by_scalar("i8", peer(2.0)),
    by_scalar("i16", floor(1.1)),
    by_scalar("i64", floor(1.08)),
    by_scalar("f16", floor(1.08)),
    by_row("i64", 26, floor(1.1)),
    by_row("f32", 26, floor(1.1)),
    mod("i64", (4 * M, 1), (16,), floor(1.2)),
    by_array("f64"),
    by_scalar("i32"),
    by_row("i32", 3),
    by_row("bf16", 1001),
    in_a_chain("i32"),
]
