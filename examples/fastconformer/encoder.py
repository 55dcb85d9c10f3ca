"""A FastConformer encoder that can stream: its convolutions are causal, and it keeps a cache.

Offline use is the same call, on all the frames at once and with no keys cached.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax

MEL_BINS, SUBSAMPLING, KERNEL = 128, 8, 9

# Takes the arguments of jax_gpuops.relative_attention.
Attend = Callable[..., jax.Array]


@dataclass(frozen=True)
class Size:
    layers: int = 24
    heads: int = 8
    head_size: int = 128
    channels: int = 256  # Of the subsampling.
    dtype: Any = jnp.bfloat16

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    def linear(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
        dtypes = {"dtype": self.dtype, "param_dtype": self.dtype}
        return nnx.Linear(inputs, outputs, use_bias=False, rngs=rngs, **dtypes)

    def norm(self, rngs: nnx.Rngs) -> nnx.LayerNorm:
        return nnx.LayerNorm(self.width, dtype=self.dtype, param_dtype=self.dtype, rngs=rngs)


class LayerCache(NamedTuple):
    keys: jax.Array
    values: jax.Array
    convolved: jax.Array


class Cache(NamedTuple):
    subsampled: list[jax.Array]
    layers: LayerCache  # Stacked.
    first_key: jax.Array  # The cached keys before it are not there yet.


def extend(past: jax.Array, new: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both along time, and as many of the last frames as there were in `past`."""
    joined = jnp.concatenate([past, new], 1)
    return joined, joined[:, new.shape[1] :]


def sinusoids(queries: int, keys: int, size: Size) -> jax.Array:
    """A row for each query position minus key position, from the largest down."""
    frequencies = 10000 ** -(jnp.arange(0, size.width, 2) / size.width)
    angles = jnp.arange(keys - 1, -queries, -1)[:, None] * frequencies
    return (
        jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(-1, size.width).astype(size.dtype)
    )


class SelfAttention(nnx.Module):
    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        linear = partial(size.linear, size.width, size.width, rngs)
        self.query, self.key, self.value, self.out = linear(), linear(), linear(), linear()
        self.position = linear()
        shape = (size.heads, size.head_size)
        self.content_bias = nnx.Param(0.1 * rngs.normal(shape, size.dtype))
        self.position_bias = nnx.Param(0.1 * rngs.normal(shape, size.dtype))

    def __call__(
        self, x: jax.Array, distances: jax.Array, keys: jax.Array, values: jax.Array, attend: Attend
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Takes the cached keys and values, and returns the next ones after its result."""

        def heads(rows: jax.Array) -> jax.Array:
            return rows.reshape(*rows.shape[:-1], *self.content_bias.shape)

        # XLA would merge the three products of x, and then copy each out of the result.
        for_keys, for_values = lax.optimization_barrier((x, x))
        all_keys, keys = extend(keys, heads(self.key(for_keys)))
        all_values, values = extend(values, heads(self.value(for_values)))
        attended = attend(
            heads(self.query(x)),
            all_keys,
            all_values,
            heads(self.position(distances)),
            content_bias=self.content_bias[...],
            position_bias=self.position_bias[...],
        )
        return self.out(attended.reshape(x.shape)), keys, values


class Convolution(nnx.Module):
    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        width = size.width
        self.gated = size.linear(width, 2 * width, rngs)
        self.taps = nnx.Param(rngs.normal((KERNEL, width), size.dtype) * KERNEL**-0.5)
        self.norm, self.out = size.norm(rngs), size.linear(width, width, rngs)

    def __call__(self, x: jax.Array, past: jax.Array) -> tuple[jax.Array, jax.Array]:
        frames, past = extend(past, nnx.glu(self.gated(x)))
        depthwise = sum(frames[:, i : i + x.shape[1]] * self.taps[i] for i in range(KERNEL))
        return self.out(nnx.silu(self.norm(depthwise))), past


class Layer(nnx.Module):
    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        width, norm = size.width, partial(size.norm, rngs)

        def feed_forward() -> nnx.Module:
            up, down = size.linear(width, 4 * width, rngs), size.linear(4 * width, width, rngs)
            return nnx.Sequential(norm(), up, nnx.silu, down)

        self.first, self.last, self.out_norm = feed_forward(), feed_forward(), norm()
        self.attention_norm, self.attention = norm(), SelfAttention(size, rngs)
        self.convolution_norm, self.convolution = norm(), Convolution(size, rngs)

    def __call__(
        self, x: jax.Array, distances: jax.Array, cache: LayerCache, attend: Attend
    ) -> tuple[jax.Array, LayerCache]:
        x += self.first(x) / 2
        attended, keys, values = self.attention(
            self.attention_norm(x), distances, cache.keys, cache.values, attend
        )
        x += attended
        convolved, past = self.convolution(self.convolution_norm(x), cache.convolved)
        x += convolved
        return self.out_norm(x + self.last(x) / 2), LayerCache(keys, values, past)


class Halving(nnx.Module):
    """A depthwise 3 x 3 convolution of stride 2, as sums of slices that XLA fuses."""

    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        self.taps = nnx.Param(rngs.normal((3, 3, size.channels), size.dtype) / 3)

    def __call__(self, x: jax.Array) -> jax.Array:
        """From `(batch, 2 * frames + 1, 2 * bins, channels or 1)`."""
        frames, bins = x.shape[1:3]
        x = jnp.pad(x, [(0, 0), (0, 0), (1, 0), (0, 0)])

        def term(i: int, j: int) -> jax.Array:
            shifted = lax.slice(
                x, (0, i, j, 0), (len(x), frames - 2 + i, bins - 1 + j, x.shape[3]), (1, 2, 2, 1)
            )
            return shifted * self.taps[i, j]

        return sum(term(i, j) for i in range(3) for j in range(3))


class Subsampling(nnx.Module):
    """Three convolutions of stride 2, the last two depthwise-separable."""

    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        channels = size.channels
        separable = [
            nnx.Sequential(Halving(size, rngs), size.linear(channels, channels, rngs))
            for _ in range(2)
        ]
        self.stages = nnx.List([Halving(size, rngs), *separable])
        self.out = size.linear(MEL_BINS // SUBSAMPLING * channels, size.width, rngs)

    def __call__(self, mel: jax.Array, pasts: list[jax.Array]) -> tuple[jax.Array, list[jax.Array]]:
        x, kept = mel[..., None], []
        for stage, past in zip(self.stages, pasts, strict=True):
            x, past = extend(past, x)
            x = nnx.relu(stage(x))
            kept.append(past)
        return self.out(x.reshape(*x.shape[:2], -1)), kept


class Encoder(nnx.Module):
    def __init__(self, size: Size, key: jax.Array) -> None:
        self.size = size
        keys = jax.random.split(key, size.layers + 1)
        self.subsampling = Subsampling(size, nnx.Rngs(keys[0]))
        self.layers = jax.vmap(lambda key: Layer(size, nnx.Rngs(key)))(keys[1:])

    def empty_cache(self, batch: int, keys: int) -> Cache:
        size = self.size
        zeros = partial(jnp.zeros, dtype=size.dtype)
        subsampled = [zeros((batch, 1, MEL_BINS >> i, size.channels if i else 1)) for i in range(3)]
        attended = zeros((size.layers, batch, keys, size.heads, size.head_size))
        convolved = zeros((size.layers, batch, KERNEL - 1, size.width))
        return Cache(subsampled, LayerCache(attended, attended, convolved), jnp.full(batch, keys))

    def __call__(self, mel: jax.Array, cache: Cache, attend: Attend) -> tuple[jax.Array, Cache]:
        """Encodes `(batch, 8 * frames, 128)` features to `(batch, frames, width)`."""
        x, subsampled = self.subsampling(mel, cache.subsampled)
        frames, cached = x.shape[1], cache.layers.keys.shape[2]
        distances = sinusoids(frames, cached + frames, self.size)
        if cached:
            attend = partial(attend, key_value_seq_starts=cache.first_key)

        def apply(x: jax.Array, stacked: tuple[Layer, LayerCache]) -> tuple[jax.Array, LayerCache]:
            layer, layer_cache = stacked
            return layer(x, distances, layer_cache, attend)

        x, layers = lax.scan(apply, x, (self.layers, cache.layers))
        return x, Cache(subsampled, layers, jnp.maximum(cache.first_key - frames, 0))
