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

    def make(self, layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return layer(*args, dtype=self.dtype, param_dtype=self.dtype, **kwargs)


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
        linear = partial(size.make, nnx.Linear, size.width, size.width, rngs=rngs)
        self.query, self.key, self.value, self.out = linear(), linear(), linear(), linear()
        self.position = linear(use_bias=False)
        shape = (size.heads, size.head_size)
        self.content_bias = nnx.Param(0.1 * rngs.normal(shape, size.dtype))
        self.position_bias = nnx.Param(0.1 * rngs.normal(shape, size.dtype))

    def __call__(
        self, x: jax.Array, distances: jax.Array, keys: jax.Array, values: jax.Array, attend: Attend
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Takes the cached keys and values, and returns the next ones after its result."""

        def heads(rows: jax.Array) -> jax.Array:
            return rows.reshape(*rows.shape[:-1], *self.content_bias.shape)

        all_keys, keys = extend(keys, heads(self.key(x)))
        all_values, values = extend(values, heads(self.value(x)))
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
        make, width = partial(size.make, rngs=rngs), size.width
        self.gated = make(nnx.Linear, width, 2 * width)
        self.taps = nnx.Param(rngs.normal((KERNEL, width), size.dtype) * KERNEL**-0.5)
        self.norm, self.out = make(nnx.LayerNorm, width), make(nnx.Linear, width, width)

    def __call__(self, x: jax.Array, past: jax.Array) -> tuple[jax.Array, jax.Array]:
        frames, past = extend(past, nnx.glu(self.gated(x)))
        depthwise = sum(frames[:, i : i + x.shape[1]] * self.taps[i] for i in range(KERNEL))
        return self.out(nnx.silu(self.norm(depthwise))), past


class Layer(nnx.Module):
    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        make, width = partial(size.make, rngs=rngs), size.width
        norm = partial(make, nnx.LayerNorm, width)

        def feed_forward() -> nnx.Module:
            up, down = make(nnx.Linear, width, 4 * width), make(nnx.Linear, 4 * width, width)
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


class Subsampling(nnx.Module):
    """Three convolutions of stride 2, the last two depthwise-separable."""

    def __init__(self, size: Size, rngs: nnx.Rngs) -> None:
        make, channels = partial(size.make, rngs=rngs), size.channels
        halve = partial(make, nnx.Conv, kernel_size=(3, 3), strides=2, padding=[(0, 0), (1, 0)])
        separable = [
            nnx.Sequential(
                halve(channels, channels, feature_group_count=channels),
                make(nnx.Linear, channels, channels),
            )
            for _ in range(2)
        ]
        self.stages = nnx.List([halve(1, channels), *separable])
        self.out = make(nnx.Linear, MEL_BINS // SUBSAMPLING * channels, size.width)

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
