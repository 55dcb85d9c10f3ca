"""Trains a bag-of-words classifier twice to the same bits, and times it beside jax.numpy.

Needs flax and optax. Without a GPU the model is small.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import jax_gpuops as ops

ON_GPU = jax.default_backend() == "gpu"
VOCABULARY, WIDTH, BATCH = (50257, 768, 2048) if ON_GPU else (1000, 32, 64)
WORDS, CLASSES, STEPS = 64, 16, 40

Bag = Callable[[jax.Array, jax.Array], jax.Array]


def our_bag(table: jax.Array, words: jax.Array) -> jax.Array:
    return ops.embedding_bag(table, words, combiner="mean")


def numpy_bag(table: jax.Array, words: jax.Array) -> jax.Array:
    return jnp.take(table, words, axis=0).mean(1)


class Classifier(nnx.Module):
    def __init__(self, bag: Bag, rngs: nnx.Rngs) -> None:
        self.bag = bag
        self.table = nnx.Param(jax.random.normal(rngs.params(), (VOCABULARY, WIDTH)))
        self.head = nnx.Linear(WIDTH, CLASSES, rngs=rngs)

    def __call__(self, words: jax.Array) -> jax.Array:
        return self.head(self.bag(self.table[...], words))


def make_batches() -> list[tuple[jax.Array, jax.Array]]:
    """Zipf-distributed words, a quarter of which give the label away."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, CLASSES, (STEPS, BATCH))
    words = (VOCABULARY ** rng.random((STEPS, BATCH, WORDS))).astype(int) - 1
    words = np.where(rng.random(words.shape) < 0.25, 100 + labels[..., None], words)
    return list(zip(jnp.asarray(words), jnp.asarray(labels), strict=True))


class Run(NamedTuple):
    weights: bytes
    loss: float
    step_microseconds: float


def train_twice(bag: Bag, batches: list[tuple[jax.Array, jax.Array]]) -> list[Run]:
    graph, initial = nnx.split(Classifier(bag, nnx.Rngs(0)))
    optimizer = optax.sgd(0.1)

    def loss_of(params: nnx.State, words: jax.Array, labels: jax.Array) -> jax.Array:
        logits = nnx.merge(graph, params)(words)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit(donate_argnums=(0, 1))
    def step(params: nnx.State, state: optax.OptState, *batch: jax.Array) -> tuple:
        loss, gradients = jax.value_and_grad(loss_of)(params, *batch)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, loss

    def train() -> Run:
        params = jax.block_until_ready(jax.tree.map(jnp.copy, initial))
        state, start = optimizer.init(params), time.perf_counter()
        for batch in batches:
            params, state, loss = step(params, state, *batch)
        final_loss = float(loss)
        microseconds = 1e6 * (time.perf_counter() - start) / len(batches)
        weights = b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(params))
        return Run(weights, final_loss, microseconds)

    # The first run also compiles, so only the second's time is shown.
    return [train(), train()]


def main() -> None:
    device = jax.devices()[0].device_kind
    print(f"table ({VOCABULARY}, {WIDTH}), batches of ({BATCH}, {WORDS}), on {device}")
    batches = make_batches()
    for name, bag in [("jax_gpuops", our_bag), ("jax.numpy", numpy_bag)]:
        first, second = train_twice(bag, batches)
        repeats = first.weights == second.weights
        print(
            f"{name:<11} loss {second.loss:.4f}, {second.step_microseconds:6.0f} us a step, "
            f"two runs {'bit-identical' if repeats else 'differ'}"
        )
        if bag is our_bag and not repeats:
            raise SystemExit("the two runs should have given the same weights")


if __name__ == "__main__":
    main()
