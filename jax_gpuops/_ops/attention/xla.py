"""The XLA lowering, which writes out every score."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.implementation import choose
from jax_gpuops._ops.attention.checks import NAME
from jax_gpuops._ops.attention.problem import DIFFERENTIABLE, Options, Problem, Reach
from jax_gpuops._ops.diagonal.primitives import diag_gather_p


def attend(problem: Problem, options: Options) -> jax.Array:
    query, key, value, positions, content_bias, position_bias, offset, sequences, scale = problem
    dtype, wide = query.dtype, sums.accumulator_dtype(query.dtype)
    operand_dtype = wide if dtype.itemsize == 1 else dtype
    (queries, heads, size), keys = query.shape[-3:], key.shape[-3]

    def product(subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
        a, b = a.astype(operand_dtype), b.astype(operand_dtype)
        return jnp.einsum(
            subscripts, a, b, precision=options.precision, preferred_element_type=wide
        )

    # Heads are split into groups, and not repeated, so that their gradients are summed in f32.
    def scores(bias: jax.Array, rows: jax.Array) -> jax.Array:
        biased = query.astype(wide) + bias.astype(wide)
        grouped = biased.reshape(*biased.shape[:-2], rows.shape[-2], heads // rows.shape[-2], size)
        dots = product("...tkgd,...skd->...kgts", grouped, rows)
        return dots.reshape(*dots.shape[:-4], heads, queries, rows.shape[-3])

    # Padding is cleared, since a NaN would survive a weight of 0.
    seen = _seen(sequences, queries, keys, options.mask.reach)
    sees_any, is_seen = (seen.any(axis)[..., 0, :, None, None] for axis in (-1, -2))
    query, key, value = (
        jnp.where(sees_any, query, 0),
        jnp.where(is_seen, key, 0),
        jnp.where(is_seen, value, 0),
    )

    # Positions that are not finite are cleared too. Their scores are made NaN apart from the
    # product, so that only the pairs that use such a row are affected.
    nan_if_not_finite = (lax.stop_gradient(positions).astype(wide) * 0).sum(-1)
    position_scores = scores(position_bias, jnp.where(jnp.isfinite(positions), positions, 0))
    for_each_head = jnp.repeat(nan_if_not_finite.mT, heads // positions.shape[-2], -2)
    position_scores += for_each_head[..., None, :]
    band = diag_gather_p(position_scores, offset, width=keys, choice=choose(NAME, "xla"))
    logits = jnp.where(seen, (scores(content_bias, key) + band) * scale, jnp.finfo(wide).min)
    weights = jax.nn.softmax(logits) if keys != 0 else logits
    # A hidden key's weight is 0 already. The gradient of that weight may overflow, and ends here.
    counts = seen
    if options.dropout_rate:
        counts &= _kept(sequences, heads, queries, keys, options.dropout_rate)
    weights = jnp.where(counts, weights, 0)
    groups = value.shape[-2]
    grouped = weights.reshape(*weights.shape[:-3], groups, heads // groups, queries, keys)
    out = product("...kgts,...skd->...tkgd", grouped, value) / (1 - options.dropout_rate)
    return jnp.where(sees_any, out.reshape(*out.shape[:-3], heads, size), 0).astype(dtype)


def of_floats(problem: Problem, options: Options) -> Callable[..., jax.Array]:
    """`attend` as a function of the operands that have gradients."""
    return lambda *floats: attend(Problem(*floats, *problem[len(DIFFERENTIABLE) :]), options)


def _seen(sequences: jax.Array, queries: int, keys: int, reach: Reach) -> jax.Array:
    """Of shape `(..., 1, queries, keys)`."""
    query_count, first_key, key_count = (sequences[..., i : i + 1] for i in range(3))
    query, key = lax.iota(np.int32, queries)[:, None], lax.iota(np.int32, keys)
    distance = key - query - jnp.asarray(keys - queries, np.int32)
    into_chunk = distance + query % reach.chunk
    return (
        (query < query_count)
        & (first_key <= key)
        & (key < key_count)
        & (-reach.left <= distance)
        & (distance <= reach.right)
        & (-reach.before <= into_chunk)
        & (into_chunk < reach.after)
    )


def _multiply_high(a: np.uint32, b: jax.Array) -> jax.Array:
    """lax.mulhi, which jax 0.10 cannot compile for several devices."""
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a_high * b_low + (a_low * b_low >> 16)
    return a_high * b_high + (middle >> 16) + (a_low * b_high + (middle & 0xFFFF) >> 16)


def _kept(sequences: jax.Array, heads: int, queries: int, keys: int, rate: float) -> jax.Array:
    """The kernels' dropout mask, so that derivatives which no kernel covers agree with theirs.

    Each draw of Philox4x32-7 serves 8 keys: a pair in every block of 8, out of 32 keys.
    """
    runs = (keys + 31) // 32
    head, query, draw = (
        lax.broadcasted_iota(np.uint32, (heads, queries, 4 * runs), a) for a in range(3)
    )
    words = [query, draw, head, jnp.zeros_like(head)]
    seed = [sequences[..., i : i + 1].view(np.uint32) for i in (3, 4)]
    factors, steps = np.array([[0xD2511F53, 0xCD9E8D57], [0x9E3779B9, 0xBB67AE85]], np.uint32)
    for _ in range(7):
        words = [
            _multiply_high(factors[1], words[2]) ^ words[1] ^ seed[0],
            factors[1] * words[2],
            _multiply_high(factors[0], words[0]) ^ words[3] ^ seed[1],
            factors[0] * words[0],
        ]
        seed = [word + step for word, step in zip(seed, steps, strict=True)]
    blocks = jnp.stack([x.reshape(*x.shape[:-1], runs, 4) for x in words], -2)
    bits = jnp.stack([blocks & 0xFFFF, blocks >> 16], -1)
    return bits.reshape(*bits.shape[:-4], 32 * runs)[..., :keys] >= int(np.float32(rate) * 65536)
