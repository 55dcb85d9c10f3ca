"""relative_attention, which brings its arguments to the canonical form."""

import math
from functools import reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, modes, sharding, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import lenient_promotion
from jax_gpuops._core.staging import jitted, small_operand
from jax_gpuops._ops.attention import checks
from jax_gpuops._ops.attention.checks import LENGTHS, NAME
from jax_gpuops._ops.attention.primitives import attend_p
from jax_gpuops._ops.attention.problem import UNLIMITED, Options, Path, Problem

_PATHS: dict[str, Path] = {"cuda_portable": "portable", "cuda_smallest": "smallest"}
# The kernels take a positive scale, far enough from f32's limits that they can multiply by it.
_LEAST_SCALE, _MOST_SCALE = 1e-30, 1e30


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
      scale: `D ** -0.5` by default. It may be traced, and is differentiable.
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

    Returns:
      `(B, T, H, D)`, in the dtype of `query`.

    Examples:
      Each query here prefers the key before its own.

      >>> ones, zeros = np.ones((1, 3, 1, 1)), np.zeros((1, 3, 1, 1))
      >>> value, positions = np.reshape([5, 6, 7], ones.shape), np.reshape([0, 200, 0], (3, 1, 1))
      >>> relative_attention(ones, zeros, value, positions, is_causal=True).ravel().tolist()
      [5.0, 5.0, 6.0]
    """
    path: Path = "best"
    if isinstance(implementation, str) and implementation in _PATHS:
        path, implementation = _PATHS[implementation], "cuda"
    choice = choose(NAME, implementation)
    given = {
        "query": query,
        "key": key,
        "value": value,
        "positions": positions,
        **_given(content_bias=content_bias, position_bias=position_bias),
    }
    floats = {name: arguments.as_array(NAME, name, x) for name, x in given.items()}
    lengths = (query_seq_lengths, key_value_seq_starts, key_value_seq_lengths)
    integers = {
        name: modes.narrow(arguments.as_integers(NAME, name, x))
        for name, x in _given(offset=offset, **dict(zip(LENGTHS, lengths, strict=True))).items()
    }
    checks.check_shapes({name: np.shape(x) for name, x in (floats | integers).items()})
    (_, queries, _, size), keys = floats["query"].shape, floats["key"].shape[1]

    scale = checks.as_scale(scale, size)
    is_known_positive = type(scale) is float and _LEAST_SCALE < scale < _MOST_SCALE
    if type(scale) is float:
        dtype = np.float64 if choice.x64 else np.float32
        scale = small_operand(floats["query"], np.asarray, scale, dtype)
    options = Options(
        checks.as_mask(keys - queries, is_causal, local_window_size, chunk_size, left_chunks),
        checks.as_dropout_rate(dropout_rate, dropout_key),
        path,
        jax.config.jax_default_matmul_precision,  # type: ignore[attr-defined]
    )
    dropout_key = dropout_key if options.dropout_rate else None
    return _attend(floats, integers, scale, dropout_key, is_known_positive, options, choice)


def _given(**values: Any) -> dict[str, Any]:
    return {name: x for name, x in values.items() if x is not None}


def _saturated(x: jax.Array) -> jax.Array:
    limits = jnp.iinfo(x.dtype)
    bounds = (
        np.asarray(max(limits.min, -UNLIMITED), x.dtype),
        np.asarray(min(limits.max, UNLIMITED), x.dtype),
    )
    return jnp.clip(x, *bounds).astype(np.int32)


def _sequences(
    integers: dict[str, jax.Array], dropout_key: jax.Array | None, arrays: dict[str, jax.Array]
) -> jax.Array:
    columns = [
        _saturated(integers[name]) if name in integers else jnp.full(1, default, np.int32)
        for name, default in zip(LENGTHS, (UNLIMITED, 0, UNLIMITED), strict=True)
    ]
    seeds = jnp.zeros((1, 2), np.int32)
    if dropout_key is not None:
        # Under shard_map, shards that share a key must not share masks.
        for axis in sharding.varying_only_in([*arrays.values(), *columns], dropout_key):
            dropout_key = jax.random.fold_in(dropout_key, lax.axis_index(axis))
        # A row for each element, so that its seed is the same in a batch of any size.
        shape = (arrays["query"].shape[0], 2)
        seeds = jax.random.bits(dropout_key, shape, np.uint32).view(np.int32)
    # A sum, since it broadcasts and takes the sharding of whichever terms have one.
    terms = zip((*columns, *seeds.T), np.eye(5, dtype=np.int32), strict=True)
    return reduce(lax.add, (x[:, None, None, None] * place for x, place in terms))


def _split_scale(scale: jax.Array, usual: float) -> tuple[jax.Array, jax.Array]:
    """A positive scale for the logits, and the factor that is left for the queries.

    The factor is 1 or -1, and so changes no query's size, unless the scale is 0 or extreme. It
    carries the scale's derivatives.
    """
    known = lax.stop_gradient(scale)
    is_usable = (abs(known) > _LEAST_SCALE) & (abs(known) < _MOST_SCALE)
    size = jnp.where(is_usable, abs(known), usual)
    # Not `scale / size`, which a GPU's approximate division may leave just short of 1.
    sign = jnp.sign(known) + (scale - known) / size
    return size, jnp.where(is_usable, sign, scale / size)


def _times(x: jax.Array, factor: jax.Array) -> jax.Array:
    # Only where it is finite, or a NaN in padding would reach the factor's gradient.
    wide, is_finite = sums.accumulator_dtype(x.dtype), jnp.isfinite(x)
    product = jnp.where(is_finite, x, 0).astype(wide) * factor.astype(wide)
    return jnp.where(is_finite, product.astype(x.dtype), x)


@jitted(4, 5, 6)
@lenient_promotion()
def _attend(
    floats: dict[str, jax.Array],
    integers: dict[str, jax.Array],
    scale: jax.Array | None,
    dropout_key: jax.Array | None,
    is_known_positive: bool,
    options: Options,
    choice: Choice,
) -> jax.Array:
    query = floats["query"]
    dtype, (_, queries, heads, size) = query.dtype, query.shape
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"{NAME}: query must have a real float dtype; got {dtype}")
    arrays = dict.fromkeys(("content_bias", "position_bias"), jnp.zeros((heads, size), dtype))
    arrays |= {name: arguments.cast_within_kind(NAME, name, x, dtype) for name, x in floats.items()}
    usual = 1.0 if arguments.is_symbolic(size) else max(size, 1) ** -0.5
    is_split = scale is not None and not is_known_positive
    scale = jnp.asarray(usual if scale is None else scale, sums.accumulator_dtype(dtype))
    if is_split:
        scale, factor = _split_scale(scale, usual)
        for name in ("query", "content_bias", "position_bias"):
            arrays[name] = _times(arrays[name], factor)
    key, value = arrays["key"], arrays["value"]
    if key.shape[2] != value.shape[2]:
        common = math.lcm(key.shape[2], value.shape[2])
        key, value = (
            jnp.repeat(sharding.unsharded(x, [2]), common // x.shape[2], 2) for x in (key, value)
        )
    offset = (
        _saturated(integers["offset"])
        if "offset" in integers
        else jnp.asarray(queries - 1, np.int32)
    )
    given = arrays | {
        "key": key,
        "value": value,
        "offset": offset,
        "sequences": _sequences(integers, dropout_key, arrays),
        "scale": scale,
    }
    problem = Problem(**{name: arguments.with_rank(x, 4) for name, x in given.items()})
    (out,) = attend_p(*problem, options=options, saves=False, choice=choice)
    return out
