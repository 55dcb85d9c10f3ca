"""Maxima, means and softmaxes of segments whose sizes follow a power law."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from benchmarks.workload import Input, M, Target, Workload, floor, integers, peer, show, values

NODES, EDGES = 169_343, int(2.3 * M)
# The largest segment's share of the ids.
LARGEST_SHARE = 0.005


def node_ids(size: int, count: int, pattern: str, seed: int = 0) -> Input:
    """`pattern` is "sorted" or "unsorted" for the power law; "even" and "equal" are sorted too."""

    def draw(_: jax.Array) -> jax.Array:
        if pattern == "equal":
            return jnp.full(count, size // 2)
        power = 1 if pattern == "even" else math.log(size) / -math.log(LARGEST_SHARE)
        ranks = (size * jax.random.uniform(jax.random.key(seed), (count,)) ** power).astype("i4")
        ids = jax.random.permutation(jax.random.key(9), size).astype("i4")[ranks]
        return ids if pattern == "unsorted" else jnp.sort(ids)

    return replace(integers(0, size, count), draw=draw)


def offsets_of(ids: Input, size: int) -> Input:
    """Where each segment of sorted ids starts. PyTorch's peers get these for free."""

    def draw(key: jax.Array) -> jax.Array:
        return jnp.searchsorted(ids.draw(key), jnp.arange(size + 1)).astype("i4")

    return replace(integers(0, 1, size + 1), draw=draw)


def rounded(count: int) -> str:
    return f"{count / M:.3g}M" if count >= M else f"{count // 1000}k"


def plain_softmax(x: jax.Array, ids: jax.Array, size: int, is_sorted: bool) -> jax.Array:
    """Without the stop_gradient, XLA's gradient takes seconds."""
    wide = x.astype(jnp.float32)
    maxima = jax.ops.segment_max(jax.lax.stop_gradient(wide), ids, size, is_sorted)
    terms = jnp.exp(wide - maxima[ids])
    return (terms / jax.ops.segment_sum(terms, ids, size, is_sorted)[ids]).astype(x.dtype)


def _plain_mean(x: jax.Array, ids: jax.Array, size: int, is_sorted: bool) -> jax.Array:
    totals = jax.ops.segment_sum(x.astype(jnp.float32), ids, size, is_sorted)
    counts = jax.ops.segment_sum(jnp.ones_like(ids), ids, size, is_sorted)
    return (totals.T / jnp.maximum(counts, 1)).T.astype(x.dtype)


_PLAIN = {
    "max": jax.ops.segment_max,
    "min": jax.ops.segment_min,
    "sum": jax.ops.segment_sum,
    "mean": _plain_mean,
    "softmax": plain_softmax,
}


def _torch_spellings(kind: str, size: int, is_sorted: bool) -> list[Callable[..., Any]]:
    def scatter_reduce(torch: Any, x: Any, ids: Any, _: Any) -> Any:
        index = ids.long().view(-1, *[1] * (x.ndim - 1)).expand_as(x)
        return x.new_full((size, *x.shape[1:]), -math.inf).scatter_reduce_(0, index, x, "amax")

    def segment_reduce(torch: Any, x: Any, _: Any, offsets: Any) -> Any:
        return torch.segment_reduce(x, "max", offsets=offsets, unsafe=True)

    def softmax(torch: Any, x: Any, ids: Any, _: Any) -> Any:
        """The same steps as PyTorch Geometric's."""
        wide = x.float()
        maxima = scatter_reduce(torch, wide.detach(), ids, None)
        terms = (wide - maxima.index_select(0, ids)).exp()
        totals = torch.zeros_like(maxima).index_add(0, ids, terms)
        return (terms / totals.index_select(0, ids)).to(x.dtype)

    return {"max": [scatter_reduce, segment_reduce][: 1 + is_sorted], "softmax": [softmax]}.get(
        kind, []
    )


def segments(
    kind: str,
    dtype: str,
    shape: tuple[int, ...],
    size: int,
    pattern: str,
    target: Target | None = None,
    *,
    trains: bool = False,
) -> Workload:
    data, ids = values(dtype, *shape), node_ids(size, shape[0], pattern)
    out = data if kind == "softmax" else values(dtype, size, *shape[1:])
    is_sorted = pattern != "unsorted"

    def in_jax(function: Callable[..., jax.Array], hint: bool) -> Callable[..., Any]:
        def run(x: jax.Array, i: jax.Array, _: jax.Array, *cotangent: jax.Array) -> Any:
            if not trains:
                return function(x, i, size, hint)
            result, pull_back = jax.vjp(lambda x: function(x, i, size, hint), x)
            # An infinite maximum would spoil the tolerance of the comparison.
            return *[result] * (kind == "softmax"), *pull_back(*cotangent)

        return run

    def with_gradient(function: Callable[..., Any], torch: Any, x: Any, *others: Any) -> Any:
        result = function(torch, x.requires_grad_(), *others[:2])
        return *[result] * (kind == "softmax"), *torch.autograd.grad(result, x, others[2])

    # segment_reduce gives each tie the whole of a negative gradient, and would fail the comparison.
    spellings = _torch_spellings(kind, size, is_sorted and not trains)
    shown = show(rounded(shape[0]), *shape[1:])
    gradient_bytes = 2 * data.nbytes + out.nbytes
    return Workload(
        f"segment_{kind} {dtype} {shown} into {rounded(size)}, {pattern}"
        + ", with gradient" * trains,
        [data, ids, offsets_of(ids, size), *[out] * trains],
        in_jax(getattr(ops, f"segment_{kind}"), is_sorted),
        xla=[in_jax(_PLAIN[kind], hint) for hint in sorted({False, is_sorted})],
        torch=[partial(with_gradient, f) for f in spellings] if trains else spellings,
        floor_bytes=data.nbytes + ids.nbytes + out.nbytes + gradient_bytes * trains,
        target=target,
        tolerance=0 if kind in ("max", "min") and not trains else data.rounding,
    )


def softmax_of_groups(target: Target) -> Workload:
    plain = segments("softmax", "f32", (EDGES, 8), NODES, "unsorted", target)
    ids = plain.inputs[1]

    def part(name: str) -> Input:
        return replace(ids, draw=lambda key: getattr(ops.group_ids(ids.draw(key), NODES), name))

    def ours(x: jax.Array, i: jax.Array, _: jax.Array, *parts: jax.Array) -> jax.Array:
        # Inputs are arrays, so the groups are put together again from theirs.
        groups = jax.eval_shape(partial(ops.group_ids, num_segments=NODES), i)
        return ops.segment_softmax(x, jax.tree.unflatten(jax.tree.structure(groups), [i, *parts]))

    return replace(
        plain,
        name=plain.name.replace("unsorted", "with group_ids"),
        inputs=[*plain.inputs, part("sorted_ids"), part("order")],
        ours=ours,
        xla=[lambda *xs: plain.xla[0](*xs[:3])],
        torch=[lambda *xs: plain.torch[0](*xs[:4])],
    )


WORKLOADS = [
    segments("max", "f32", (EDGES, 128), NODES, "sorted", peer(1.45)),
    segments("max", "f32", (EDGES, 128), NODES, "sorted", peer(2), trains=True),
    segments("max", "bf16", (EDGES, 128), NODES, "unsorted", peer(6)),
    segments("max", "f32", (32 * M,), M, "sorted", peer(5)),
    segments("max", "f32", (4 * M, 64), 40_000, "unsorted", peer(1.4)),
    segments("min", "f32", (EDGES, 128), NODES, "sorted"),
    segments("sum", "f32", (EDGES, 128), NODES, "sorted"),
    segments("sum", "f32", (32 * M,), M, "sorted"),
    segments("mean", "f32", (EDGES, 128), NODES, "sorted"),
    segments("mean", "bf16", (EDGES, 128), NODES, "unsorted"),
    segments("mean", "f32", (32 * M,), M, "sorted"),
    segments("softmax", "f32", (23 * M, 4), NODES, "sorted", peer(5)),
    segments("softmax", "f32", (23 * M, 4), NODES, "sorted", floor(2.2), trains=True),
    segments("softmax", "f32", (EDGES, 8), NODES, "unsorted", peer(1.2)),
    softmax_of_groups(peer(2)),
    segments("softmax", "f32", (32 * M,), M, "sorted", peer(8)),
    segments("softmax", "bf16", (EDGES, 64), NODES, "sorted", peer(2.5)),
    # Other skews, which may take 1.3 times as long as the power law.
    segments("min", "f32", (EDGES, 128), NODES, "even"),
    segments("min", "f32", (EDGES, 128), NODES, "equal"),
    segments("softmax", "bf16", (EDGES, 64), NODES, "even"),
    segments("softmax", "bf16", (EDGES, 64), NODES, "equal"),
    # Shapes that nothing was tuned to.
    segments("max", "bf16", (3_000_017, 37), 100_003, "unsorted", trains=True),
    segments("softmax", "f32", (5_000_011, 3), 300_007, "sorted", trains=True),
]
