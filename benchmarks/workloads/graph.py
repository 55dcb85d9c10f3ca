"""Message passing on graphs whose degrees follow a power law at both ends."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax

import jax_gpuops as ops
from benchmarks.workload import Input, M, Target, Workload, peer, show, values
from benchmarks.workloads.segments import EDGES, NODES, node_ids, offsets_of, plain_softmax, rounded


def _graph(nodes: int, edges: int, pattern: str = "sorted") -> list[Input]:
    receivers = node_ids(nodes, edges, pattern)
    return [node_ids(nodes, edges, "unsorted", seed=1), receivers, offsets_of(receivers, nodes)]


def _plain_propagate(
    x: jax.Array,
    senders: jax.Array,
    receivers: jax.Array,
    weights: jax.Array,
    combiner: str,
    hint: bool,
) -> jax.Array:
    messages = x[senders].astype("f4") * weights[(..., *[None] * (x.ndim - weights.ndim))]
    return getattr(jax.ops, f"segment_{combiner}")(messages, receivers, len(x), hint).astype(
        x.dtype
    )


def _with_gradients(function: Callable[..., jax.Array]) -> Callable[..., Any]:
    """Of the first two operands. The first is also the cotangent."""

    def run(x: jax.Array, y: jax.Array, *graph: jax.Array) -> Any:
        return jax.vjp(lambda x, y: function(x, y, *graph), x, y)[1](x)

    return run


def propagate(
    dtype: str,
    shape: tuple[int, ...],
    edges: int,
    target: Target | None = None,
    *,
    weighted_axes: int = 0,
    pattern: str = "sorted",
    combiner: str = "sum",
    trains: bool = False,
) -> Workload:
    x, weights = values(dtype, *shape), values(dtype, edges, *shape[1 : 1 + weighted_axes])
    is_sorted = pattern != "unsorted"

    def ours(
        x: jax.Array, w: jax.Array, senders: jax.Array, receivers: jax.Array, _: jax.Array
    ) -> jax.Array:
        return ops.propagate(
            x, senders, receivers, weights=w, combiner=combiner, indices_are_sorted=is_sorted
        )

    def xla(
        x: jax.Array,
        w: jax.Array,
        senders: jax.Array,
        receivers: jax.Array,
        _: jax.Array,
        hint: bool,
    ) -> jax.Array:
        return _plain_propagate(x, senders, receivers, w, combiner, hint)

    def cusparse(torch: Any, x: Any, w: Any, senders: Any, _: Any, offsets: Any) -> Any:
        return (
            torch.sparse_csr_tensor(offsets, senders, w, (len(x), len(x)), check_invariants=False)
            @ x
        )

    wrap = _with_gradients if trains else lambda function: function
    details = [
        f"weights {show(rounded(edges), *weights.shape[1:])}",
        pattern,
        *["gradients"] * trains,
    ]
    return Workload(
        f"propagate {combiner} {dtype} {show(rounded(shape[0]), *shape[1:])}, {', '.join(details)}",
        [x, weights, *_graph(shape[0], edges, pattern)],
        wrap(ours),
        xla=[wrap(partial(xla, hint=hint)) for hint in sorted({False, is_sorted})],
        torch=[cusparse] if target else [],
        floor_bytes=(2 * x.nbytes + weights.nbytes + 8 * edges) * (1 + trains),
        target=target,
        tolerance=x.rounding,
    )


def edge_dot(
    dtype: str, shape: tuple[int, ...], edges: int, target: Target | None = None
) -> Workload:
    x = values(dtype, *shape)

    def xla(x: jax.Array, y: jax.Array, senders: jax.Array, receivers: jax.Array) -> jax.Array:
        return (x[senders].astype("f4") * y[receivers]).sum(-1).astype(x.dtype)

    return Workload(
        f"edge_dot {dtype} {show(rounded(shape[0]), *shape[1:])}, {rounded(edges)} edges",
        [x, x, *_graph(shape[0], edges)[:2]],
        ops.edge_dot,
        xla=[xla],
        torch=[],
        floor_bytes=2 * x.nbytes + edges * (8 + math.prod(shape[1:-1]) * x.dtype.itemsize),
        target=target,
        tolerance=x.rounding,
    )


def attention_layer() -> Workload:
    """A graph attention layer as users would write it: no hint, and no group_ids."""
    x, scores = values("f32", NODES, 4, 64), values("f32", NODES, 4)

    def ours(x: jax.Array, a: jax.Array, senders: jax.Array, receivers: jax.Array) -> jax.Array:
        logits = jax.nn.leaky_relu(ops.gather(a, senders) + ops.gather(a, receivers))
        return ops.propagate(
            x, senders, receivers, weights=ops.segment_softmax(logits, receivers, NODES)
        )

    def xla(x: jax.Array, a: jax.Array, senders: jax.Array, receivers: jax.Array) -> jax.Array:
        weights = plain_softmax(
            jax.nn.leaky_relu(a[senders] + a[receivers]), receivers, NODES, False
        )
        return _plain_propagate(x, senders, receivers, weights, "sum", False)

    return Workload(
        "graph attention layer f32 (169k, 4, 64), 2.3M edges, gradients",
        [x, scores, *_graph(NODES, EDGES)[:2]],
        _with_gradients(ours),
        xla=[_with_gradients(xla)],
        torch=[],
        floor_bytes=3 * x.nbytes + 8 * EDGES,
        tolerance=x.rounding,
    )


_GRAPHS = [
    ("f32", (NODES, 256), EDGES),
    ("bf16", (NODES, 256), EDGES),
    ("f32", (NODES, 64), 23 * M),
    ("f32", (int(2.4 * M), 100), 31 * M),
]
WORKLOADS = [
    *(
        propagate(*graph, peer(ratio))
        for graph, ratio in zip(_GRAPHS, (1.25, 1.5, 1.4, 1.2), strict=True)
    ),
    *(
        edge_dot(*graph, peer(ratio))
        for graph, ratio in zip(_GRAPHS, (1.1, 1.1, 2, 1.1), strict=True)
    ),
    # Other skews, which may take 1.3 times as long as the power law.
    propagate(*_GRAPHS[0], pattern="even"),
    propagate(*_GRAPHS[0], pattern="equal"),
    # Forms that nothing was tuned to.
    propagate("f32", (NODES, 8, 8), EDGES, weighted_axes=1),
    propagate("f32", (16_384, 128), M // 2, weighted_axes=1, pattern="unsorted", trains=True),
    propagate("f32", (100_003, 75), 2 * M, pattern="unsorted", combiner="max", trains=True),
    edge_dot("bf16", (NODES, 8, 16), EDGES),
    attention_layer(),
]
