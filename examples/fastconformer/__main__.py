"""Runs a FastConformer encoder with JAX's attention and with ours, offline and streaming.

    python examples/fastconformer

Needs flax. With a GPU the encoder has Parakeet's size, and without one it is small.
"""

import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from encoder import MEL_BINS, SUBSAMPLING, Attend, Cache, Encoder, Size
from jax import lax
from plain_attention import plain_attention

import jax_gpuops as ops

ON_GPU = jax.default_backend() == "gpu"
SIZE = Size() if ON_GPU else Size(layers=2, heads=2, head_size=16, channels=8, dtype=jnp.float32)
# A frame is 80 ms, so 7,500 are ten minutes.
FRAMES, STREAMS, CHUNKS = (7500, 64, 20) if ON_GPU else (100, 2, 8)
CHUNK, LEFT_CHUNKS = 14, 5
# Relative to the results. Every layer rounds its own, so half precision drifts.
TOLERANCE = 0.05 if ON_GPU else 1e-4


def offline(attend: Attend, encoder: Encoder, mel: jax.Array) -> jax.Array:
    return encoder(mel, encoder.empty_cache(len(mel), keys=0), attend)[0]


def offline_in_chunks(attend: Attend, encoder: Encoder, mel: jax.Array) -> jax.Array:
    return offline(partial(attend, chunk_size=CHUNK, left_chunks=LEFT_CHUNKS), encoder, mel)


def streaming(attend: Attend, encoder: Encoder, mel: jax.Array) -> jax.Array:
    def step(cache: Cache, chunk: jax.Array) -> tuple[Cache, jax.Array]:
        return encoder(chunk, cache, attend)[::-1]

    chunks = mel.reshape(len(mel), -1, CHUNK * SUBSAMPLING, MEL_BINS).swapaxes(0, 1)
    encoded = lax.scan(step, encoder.empty_cache(len(mel), CHUNK * LEFT_CHUNKS), chunks)[1]
    return encoded.swapaxes(0, 1).reshape(len(mel), -1, SIZE.width)


def measure(function: Callable[..., jax.Array], *inputs: object) -> tuple[jax.Array, float, float]:
    """The result, its milliseconds and its megabytes of temporaries."""
    compiled = jax.jit(function).lower(*inputs).compile()
    result, times = compiled(*inputs).block_until_ready(), []
    for _ in range(3):
        start = time.perf_counter()
        compiled(*inputs).block_until_ready()
        times.append(1e3 * (time.perf_counter() - start))
    return result, min(times), compiled.memory_analysis().temp_size_in_bytes / 1e6


def compare(what: str, a: jax.Array, b: jax.Array) -> None:
    a, b = a.astype(jnp.float32), b.astype(jnp.float32)
    difference = float(jnp.linalg.norm(a - b) / jnp.linalg.norm(b))
    print(f"  {what} differ by {difference:.1e}")
    if not difference <= TOLERANCE:
        raise SystemExit(f"that is more than {TOLERANCE}")


def run_both(mode: Callable[..., jax.Array], encoder: Encoder, mel: jax.Array) -> jax.Array:
    print(f"{mode.__name__}, {len(mel)} x {mel.shape[1] // SUBSAMPLING} frames")
    theirs, their_time, their_memory = measure(partial(mode, plain_attention), encoder, mel)
    ours, time, memory = measure(partial(mode, ops.relative_attention), encoder, mel)
    print(f"  JAX        {their_time:7.1f} ms {their_memory:7.1f} MB")
    print(f"  jax_gpuops {time:7.1f} ms {memory:7.1f} MB, {their_time / time:.2f} times as fast")
    compare("the two", ours, theirs)
    return ours


def main() -> None:
    device = jax.devices()[0].device_kind
    print(f"{SIZE.layers} layers, {SIZE.heads} heads of {SIZE.head_size}, on {device}")
    key = jax.random.key(0, impl="rbg")
    encoder = jax.jit(partial(Encoder, SIZE))(key)

    def features(batch: int, frames: int) -> jax.Array:
        return jax.random.normal(key, (batch, frames * SUBSAMPLING, MEL_BINS), SIZE.dtype)

    run_both(offline, encoder, features(1, FRAMES))
    mel = features(STREAMS, CHUNKS * CHUNK)
    streamed = run_both(streaming, encoder, mel)
    at_once = jax.jit(partial(offline_in_chunks, ops.relative_attention))(encoder, mel)
    compare("streaming and offline with the same chunks", streamed, at_once)


if __name__ == "__main__":
    main()
