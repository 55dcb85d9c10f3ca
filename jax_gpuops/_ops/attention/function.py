"""Checks relative_attention's arguments, and brings them to the canonical form."""

import math
import numbers
from functools import partial, reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sharding, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.operation import Implementation
from jax_gpuops._ops import modes
from jax_gpuops._ops.attention.primitives import attend_p
from jax_gpuops._ops.attention.problem import (
    MAX_HEADS,
    MAX_SEQUENCE,
    UNLIMITED,
    Options,
    Path,
    Reach,
)

_NAME = "relative_attention"
_PATHS = {"cuda_portable": Path.PORTABLE, "cuda_smallest": Path.SMALLEST}
_LENGTHS = ("query_seq_lengths", "key_value_seq_starts", "key_value_seq_lengths")


def relative_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    positions: ArrayLike,
    *,
    content_bias: ArrayLike | None = None,
    position_bias: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    key_value_seq_starts: ArrayLike | None = None,
    is_causal: bool = False,
    local_window_size: int | tuple[int, int] | None = None,
    chunk_size: int | None = None,
    left_chunks: int | None = None,
    dropout_rate: float = 0.0,
    dropout_key: jax.Array | None = None,
    implementation: Implementation | Literal["cuda_portable", "cuda_smallest"] = None,
) -> jax.Array:
    """`softmax(logits) @ value`, with the relative positions of Transformer-XL and Conformer.

        logits[i, j] = scale * ((query[i] + content_bias) . key[j]
                                + (query[i] + position_bias) . positions[offset + j - i])

    Query `i` sits at key position `i + S - T`, so the first `S - T` keys may be a cache. Masks
    intersect. A query that sees no key gives zeros, and what padding holds reaches no result or
    gradient. The kernels cover float16 and bfloat16 with `D <= 128`, in memory linear in `T`.

    Args:
      query: `(B, T, H, D)`, of a float dtype, to which the other arrays are cast.
      key: `(B, S, H, D)`. Like `value` and `positions`, it may have fewer heads, dividing `H`.
      value: `(B, S, H, D)`.
      positions: `(R, H, D)`, ascending in key position minus query position. A row outside it
        counts as 0.
      content_bias: `(H, D)`.
      position_bias: `(H, D)`.
      offset: `z - (S - T)`, if row `z` of `positions` is distance 0. It may be traced. The default
        is `T - 1`, which needs `R` to be `S`, `S + T - 1` or `2S - 1`.
      scale: `D ** -0.5` by default.
      query_seq_lengths: `(B,)`; the queries from there on are padding.
      key_value_seq_lengths: `(B,)`; the keys from there on are padding.
      key_value_seq_starts: `(B,)`; the keys before it are padding.
      is_causal: whether a query sees no key after its own position.
      local_window_size: how many keys a query sees on each side, or a pair `(left, right)`.
      chunk_size: key `j` is in chunk `j // chunk_size`, and a query sees no later chunk than its
        own. It must divide `S - T`.
      left_chunks: how many earlier chunks a query sees; by default all.
      dropout_rate: a static rate in `[0, 1)`, at which weights are dropped. The rest are rescaled.
      dropout_key: a JAX random key, needed if the rate is not 0.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device. To compare kernels,
        `"cuda_portable"` runs those that an A100 gets, and `"cuda_smallest"` those of an RTX card.

    Examples:
      Each query here prefers the key before its own.

      >>> ones, zeros = np.ones((1, 3, 1, 1)), np.zeros((1, 3, 1, 1))
      >>> value, positions = np.reshape([5, 6, 7], ones.shape), np.reshape([0, 200, 0], (3, 1, 1))
      >>> relative_attention(ones, zeros, value, positions, is_causal=True).ravel().tolist()
      [5.0, 5.0, 6.0]
    """
    path = Path.BEST
    if isinstance(implementation, str) and implementation in _PATHS:
        path, implementation = _PATHS[implementation], "cuda"
    arguments.check_implementation(_NAME, implementation)
    given = {
        "query": query,
        "key": key,
        "value": value,
        "positions": positions,
        **_given(content_bias=content_bias, position_bias=position_bias),
    }
    floats = {name: arguments.as_array(_NAME, name, x) for name, x in given.items()}
    lengths = (query_seq_lengths, key_value_seq_starts, key_value_seq_lengths)
    integers = {
        name: modes.narrow(arguments.as_integers(_NAME, name, x))
        for name, x in _given(offset=offset, **dict(zip(_LENGTHS, lengths, strict=True))).items()
    }
    _check_shapes({name: np.shape(x) for name, x in (floats | integers).items()})
    (_, queries, _, size), keys = floats["query"].shape, floats["key"].shape[1]

    static_scale, factor = _split_scale(scale, size)
    options = Options(
        _reach(keys - queries, is_causal, local_window_size, chunk_size, left_chunks),
        static_scale,
        _dropout_rate(dropout_rate, dropout_key),
        path,
        jax.config.jax_default_matmul_precision,  # type: ignore[attr-defined]
    )
    dropout_key = dropout_key if options.dropout_rate else None
    return _attend(floats, integers, factor, dropout_key, options, implementation)


def _given(**values: Any) -> dict[str, Any]:
    return {name: x for name, x in values.items() if x is not None}


def _check_shapes(shapes: dict[str, tuple[Any, ...]]) -> None:
    def refuse(name: str, wanted: str) -> ValueError:
        return ValueError(f"{_NAME}: {name} must have shape {wanted}; got {shapes[name]}")

    if len(shapes["query"]) != 4:
        raise refuse("query", "(B, T, H, D)")
    batch, queries, heads, size = shapes["query"]
    keys, rows = shapes["key"][1:2], shapes["positions"][:1]
    for name, leading, shown in [
        ("key", (batch, *keys), f"{batch}, S"),
        ("value", (batch, *keys), ", ".join(map(str, (batch, *keys)))),
        ("positions", rows, "R"),
    ]:
        shape = shapes[name]
        fits = len(shape) >= 3 and shape[:-2] == leading and shape[-1] == size
        if not (fits and (shape[-2] == heads or (shape[-2] != 0 and heads % shape[-2] == 0))):
            raise refuse(name, f"({shown}, {heads} or a divisor of it, {size})")
    exact = {"content_bias": (heads, size), "position_bias": (heads, size), "offset": ()}
    for name, wanted in (exact | dict.fromkeys(_LENGTHS, (batch,))).items():
        if shapes.get(name, wanted) != wanted:
            raise refuse(name, str(wanted))
    for name, what, count, most in [
        ("query", "heads", heads, MAX_HEADS),
        ("query", "rows", queries, MAX_SEQUENCE),
        ("key", "rows", keys[0], MAX_SEQUENCE),
        ("positions", "rows", rows[0], MAX_SEQUENCE),
    ]:
        if not arguments.is_symbolic(count) and count > most:
            raise ValueError(f"{_NAME}: {name} may have at most {most} {what}; got {count}")
    usual = (keys[0], keys[0] + queries - 1, 2 * keys[0] - 1)
    if "offset" not in shapes and rows[0] not in usual:
        raise ValueError(
            f"{_NAME}: offset must be given, unless positions has S, S + T - 1 or 2S - 1 rows, "
            f"which here are {usual}; got {rows[0]} rows"
        )


def _split_scale(scale: Any, size: Any) -> tuple[float, Any]:
    """The kernels' scale, which is static and positive, and any factor left for the queries."""
    if scale is None and arguments.is_symbolic(size):
        raise ValueError(f"{_NAME}: scale must be given for heads of symbolic size {size}")
    usual = 1.0 if arguments.is_symbolic(size) else max(size, 1) ** -0.5
    value = arguments.as_host_or_device(_NAME, "scale", usual if scale is None else scale)
    if value.ndim != 0 or value.dtype.kind == "c":
        raise ValueError(f"{_NAME}: scale must be a real scalar; got {scale!r}")
    if not arguments.is_traced(value) and 1e-30 < abs(known := float(value)) < 1e30:
        return abs(known), None if known > 0 else -1
    # A factor near 1 keeps half-precision queries, and their gradients, in range.
    return usual, value.astype(np.promote_types(value.dtype, np.float32)) / usual


def _count(name: str, value: Any, least: int = 0) -> int:
    count = arguments.as_int(_NAME, name, value)
    if count < least:
        raise ValueError(f"{_NAME}: {name} must be at least {least}; got {count}")
    return count


def _reach(cached: Any, is_causal: Any, window: Any, chunk_size: Any, left_chunks: Any) -> Reach:
    reach = Reach()
    if window is not None:
        sides = [
            _count("local_window_size", side)
            for side in arguments.as_ints(_NAME, "local_window_size", window)
        ]
        if len(sides) not in (1, 2):
            raise ValueError(f"{_NAME}: local_window_size must be an int or a pair; got {window!r}")
        reach = reach._replace(left=sides[0], right=sides[-1])
    if arguments.as_flag(_NAME, "is_causal", is_causal):
        reach = reach._replace(right=0)
    if chunk_size is not None:
        chunk = _count("chunk_size", chunk_size, 1)
        if cached % chunk != 0:
            raise ValueError(
                f"{_NAME}: chunk_size must divide S - T, which is {cached}; got {chunk}"
            )
        before = UNLIMITED if left_chunks is None else _count("left_chunks", left_chunks) * chunk
        reach = reach._replace(chunk=chunk, before=before, after=chunk)
    elif left_chunks is not None:
        raise ValueError(f"{_NAME}: left_chunks={left_chunks!r} needs a chunk_size; got None")
    return Reach(*(min(keys, UNLIMITED) for keys in reach))


def _dropout_rate(rate: Any, key: Any) -> float:
    if not isinstance(rate, numbers.Real):
        raise TypeError(f"{_NAME}: dropout_rate must be a static number; got {rate!r}")
    if not (0 <= float(rate) < 1 and np.float32(rate) < 1):
        raise ValueError(f"{_NAME}: dropout_rate must be in [0, 1); got {rate}")
    if rate and key is None:
        raise ValueError(f"{_NAME}: dropout_rate={rate} needs a dropout_key; got None")
    if rate:
        is_array = isinstance(key, jax.Array | np.ndarray)
        is_typed = is_array and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        if not is_array or not (
            key.ndim == 0 if is_typed else key.ndim == 1 and key.dtype == np.uint32
        ):
            raise TypeError(f"{_NAME}: dropout_key must be one JAX random key; got {key!r}")
    return float(rate)


def _saturated(x: jax.Array) -> jax.Array:
    limits = jnp.iinfo(x.dtype)
    bounds = (
        np.asarray(max(limits.min, -UNLIMITED), x.dtype),
        np.asarray(min(limits.max, UNLIMITED), x.dtype),
    )
    return jnp.clip(x, *bounds).astype(np.int32)


def _sequences(
    integers: dict[str, jax.Array], dropout_key: Any, arrays: dict[str, jax.Array]
) -> jax.Array:
    columns = [
        _saturated(integers[name]) if name in integers else jnp.full(1, default, np.int32)
        for name, default in zip(_LENGTHS, (UNLIMITED, 0, UNLIMITED), strict=True)
    ]
    seeds = jnp.zeros((2, 1), np.int32)
    if dropout_key is not None:
        # Under shard_map, shards that share a key must not share masks.
        for axis in sharding.varying_only_in([*arrays.values(), *columns], dropout_key):
            dropout_key = jax.random.fold_in(dropout_key, lax.axis_index(axis))
        seeds = jax.random.bits(dropout_key, (2, arrays["query"].shape[0]), np.uint32).view(
            np.int32
        )
    # A sum, since it broadcasts and takes the sharding of whichever terms have one.
    terms = zip((*columns, *seeds), np.eye(5, dtype=np.int32), strict=True)
    return reduce(lax.add, (x[:, None, None, None] * place for x, place in terms))


def _times(x: jax.Array, factor: jax.Array) -> jax.Array:
    # Only where it is finite, or a NaN in padding would reach the factor's gradient.
    wide, is_finite = sums.accumulator_dtype(x.dtype), jnp.isfinite(x)
    product = jnp.where(is_finite, x, 0).astype(wide) * factor.astype(wide)
    return jnp.where(is_finite, product.astype(x.dtype), x)


@partial(jax.jit, static_argnums=(4, 5))
@jax.numpy_rank_promotion("allow")
def _attend(
    floats: dict[str, jax.Array],
    integers: dict[str, jax.Array],
    factor: jax.Array | None,
    dropout_key: jax.Array | None,
    options: Options,
    implementation: Implementation,
) -> jax.Array:
    query = floats["query"]
    dtype, (_, queries, heads, size) = query.dtype, query.shape
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"{_NAME}: query must have a real float dtype; got {dtype}")
    arrays = dict.fromkeys(("content_bias", "position_bias"), jnp.zeros((heads, size), dtype))
    arrays |= {
        name: arguments.cast_within_kind(_NAME, name, x, dtype) for name, x in floats.items()
    }
    if factor is not None:
        for name in ("query", "content_bias", "position_bias"):
            arrays[name] = _times(arrays[name], factor)
    key, value = arrays["key"], arrays["value"]
    if key.shape[2] != value.shape[2]:
        common = math.lcm(key.shape[2], value.shape[2])
        key, value = (jnp.repeat(x, common // x.shape[2], 2) for x in (key, value))
    offset = (
        _saturated(integers["offset"])
        if "offset" in integers
        else jnp.asarray(queries - 1, np.int32)
    )
    shared = (arrays["positions"], arrays["content_bias"], arrays["position_bias"], offset)
    (out,) = attend_p(
        arrays["query"],
        key,
        value,
        *(arguments.with_rank(x, 4) for x in shared),
        _sequences(integers, dropout_key, arrays),
        options=options,
        saves=False,
        implementation=implementation,
    )
    return out
