"""Trains a graph attention network twice to the same bits.

The task is to tell each node's community from noisy features and its neighbours. Needs optax.
Without a GPU the graph is small.
"""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jax_gpuops as ops

NODES, EDGES = (100_000, 2_000_000) if jax.default_backend() == "gpu" else (500, 10_000)
CLASSES, HEADS, CHANNELS, STEPS = 8, 4, 16, 50
OPTIMIZER = optax.adam(0.02)

Layer = dict[str, jax.Array]
Edges = tuple[ops.GroupedIds, ops.GroupedIds]


def attend(
    layer: Layer, x: jax.Array, senders: ops.GroupedIds, receivers: ops.GroupedIds
) -> jax.Array:
    """Each node averages its neighbours, weighted in each head by how well the two match."""
    query, key, value = jnp.einsum("nd,kdhc->knhc", x, layer["projections"])
    logits = ops.edge_dot(key, query, senders, receivers) / CHANNELS**0.5
    weights = ops.segment_softmax(logits, receivers)
    return (
        ops.propagate(value, senders, receivers, weights=weights).reshape(NODES, -1) @ layer["out"]
    )


def loss_of(layers: list[Layer], x: jax.Array, edges: Edges, labels: jax.Array) -> jax.Array:
    for layer in layers:
        x += attend(layer, x, *edges)
    return optax.softmax_cross_entropy(x, jax.nn.one_hot(labels, CLASSES)).mean()


@jax.jit
def step(layers: list[Layer], state: Any, *graph: Any) -> tuple[list[Layer], Any, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(layers, *graph)
    updates, state = OPTIMIZER.update(gradients, state)
    return optax.apply_updates(layers, updates), state, loss


def make_graph() -> tuple[jax.Array, Edges, jax.Array]:
    """Most edges join two nodes of one community."""
    rng, labels = np.random.default_rng(0), np.arange(NODES) % CLASSES
    receivers = rng.integers(0, NODES, EDGES)
    within = (receivers + CLASSES * rng.integers(0, NODES // CLASSES, EDGES)) % (
        NODES - NODES % CLASSES
    )
    senders = np.where(rng.random(EDGES) < 0.7, within, rng.integers(0, NODES, EDGES))
    features = np.eye(CLASSES)[labels] + rng.normal(size=(NODES, CLASSES))
    # The graph never changes, so its ids are sorted once, here.
    edges = ops.group_ids(senders, NODES), ops.group_ids(receivers, NODES)
    return jnp.asarray(features), edges, jnp.asarray(labels)


def train(graph: tuple[Any, ...]) -> tuple[list[Layer], float]:
    rng = np.random.default_rng(1)
    shapes = {"projections": (3, CLASSES, HEADS, CHANNELS), "out": (HEADS * CHANNELS, CLASSES)}
    layers = [
        {name: jnp.asarray(rng.normal(0, 0.1, shape)) for name, shape in shapes.items()}
        for _ in range(2)
    ]
    state = OPTIMIZER.init(layers)
    for _ in range(STEPS):
        layers, state, loss = step(layers, state, *graph)
    return layers, float(loss)


if __name__ == "__main__":
    graph = make_graph()
    first, _ = train(graph)
    start = time.perf_counter()
    second, loss = train(graph)
    milliseconds = 1e3 * (time.perf_counter() - start) / STEPS
    same = jax.tree.all(jax.tree.map(np.array_equal, first, second))
    verdict = "are bit-identical" if same else "differ"
    print(f"loss {loss:.3f}, {milliseconds:.2f} ms a step; two runs {verdict}")
