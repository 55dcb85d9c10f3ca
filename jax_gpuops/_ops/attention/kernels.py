"""The CUDA lowerings, and the scratch that the backward pass gets."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.custom_call import custom_call_with_results
from jax_gpuops._core.signature import Result, Shape, Signature
from jax_gpuops._ops import xla_indexing
from jax_gpuops._ops.attention.problem import DIFFERENTIABLE, Options, Problem, Reach

MAX_HEAD_SIZE = 128
# As in the kernels.
_HEAD_SIZE_STEP = 8
_STRIP_ROWS = 128
_SLAB_TILE = 64

# The scores of this many bytes are held at once, or of this many strips where that is more: with
# fewer, the queries' gradient would keep too few blocks busy.
_SLAB_BYTES = 480 << 20
_MIN_SLAB_STRIPS = 48
# The positions' gradient is summed in enough copies to give it about this many blocks.
_DISTANCE_BLOCKS = 160


def _round_up(size: Any, multiple: int) -> Any:
    return (size + multiple - 1) // multiple * multiple


def count_strips(shape: Shape) -> Any:
    *batch, queries, heads, _ = shape
    return math.prod(batch) * heads * -(-queries // _STRIP_ROWS)


def _padded(x: jax.Array) -> jax.Array:
    missing = -x.shape[-1] % _HEAD_SIZE_STEP
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)]) if missing else x


def _with_padded_heads(problem: Problem) -> Problem:
    return Problem(*map(_padded, problem[:DIFFERENTIABLE]), *problem[DIFFERENTIABLE:])


def _attributes(options: Options) -> dict[str, Any]:
    return {
        "reach": np.array(options.reach, np.int64),
        "dropout_rate": np.float32(options.dropout_rate),
        "path": int(options.path),
    }


def attend(signature: Signature, problem: Problem, options: Options) -> list[jax.Array]:
    size, problem = signature.shape[-1], _with_padded_heads(problem)
    shape = (*signature.shape[:-1], problem.query.shape[-1])
    others = [*(x._replace(shape=shape) for x in signature.others[:1]), *signature.others[1:]]
    padded = replace(signature, shape=shape, others=others)
    results = custom_call_with_results(
        "relative_attention_v1", padded, *problem, **_attributes(options)
    )
    return [*(x[..., :size] for x in results[:2]), *results[2:]]


def _distances(reach: Reach, queries: int, keys: int) -> range:
    """The values of key minus query that can be seen, from a multiple of 8."""
    behind = min(reach.left, reach.before + reach.chunk - 1, keys - 1)
    ahead = min(reach.right, reach.after - 1, queries - 1)
    first = (keys - queries - behind) // 8 * 8
    return range(first, max(keys - queries + ahead, first) + 1)


def _plan_scratch(problem: Problem, elements: Any, columns: int, tiles: int) -> tuple[Any, int]:
    """The scratch bytes, and the copies of the positions' gradient, for `tiles` of distances."""
    (queries, heads, size), (keys, key_heads, _) = problem.query.shape[-3:], problem.key.shape[-3:]
    size = _round_up(size, MAX_HEAD_SIZE // 2)
    per_head = -(-queries // _STRIP_ROWS)
    strip_bytes = 2 * _STRIP_ROWS * (2 * columns + 3 * size)
    room = max(_SLAB_BYTES // strip_bytes, _MIN_SLAB_STRIPS)
    strips = jax.core.min_dim(room, elements * heads * per_head)
    carried = 2 * 4 * keys * size if room < per_head * heads // key_heads else 0
    heads_at_once = max(min(room // per_head, heads) * problem.positions.shape[-2] // heads, 1)
    copies = -(-_DISTANCE_BLOCKS // (tiles * heads_at_once))
    return strips * strip_bytes + carried, min(
        copies, per_head * (1 if is_symbolic(elements) else elements)
    )


def gradients(
    signature: Signature, problem: Problem, *rest: jax.Array, options: Options, summed: int
) -> list[jax.Array]:
    """`rest` is what the forward pass saved, and the cotangent."""
    *batch, queries, heads, size = signature.shape
    keys, (rows, position_heads) = problem.key.shape[-3], problem.positions.shape[-3:-1]
    if any(map(is_symbolic, (queries, keys, heads))):
        raise ValueError(
            "relative_attention: the kernels' gradients need static lengths and heads; got "
            f"{queries} queries, {keys} keys and {heads} heads. implementation='xla' takes any"
        )
    out, rounding, softmax, cotangent = rest
    problem = _with_padded_heads(problem)
    operands = (*problem, _padded(out), _padded(rounding), softmax, _padded(cotangent))
    padded_size = problem.query.shape[-1]

    distances = _distances(options.reach, queries, keys)
    reached = _round_up(len(distances) + _STRIP_ROWS, _SLAB_TILE) + _SLAB_TILE
    columns = min(reached, _round_up(max(keys, 1), _SLAB_TILE))
    tiles = -(-len(distances) // _STRIP_ROWS)
    scratch_bytes, copies = _plan_scratch(problem, math.prod(batch), columns, tiles)

    # The summed axes become (parts, the rest), so that each device of a mesh sums its own part.
    kept, first_summed = batch[: len(batch) - summed], batch[-summed]
    parts = 1 if is_symbolic(first_summed) else math.gcd(first_summed, signature.devices)

    def split(shape: Any) -> tuple[Any, ...]:
        whole = shape[len(kept)]
        pair = (1, 1) if whole == 1 else (parts, whole // parts)
        return (*shape[: len(kept)], *pair, *shape[len(kept) + 1 :])

    def result(rows: int, heads: int, dtype: Any) -> Result:
        return Result((*split(batch), rows, heads, padded_size), np.dtype(dtype))

    per_key = result(keys, problem.key.shape[-2], signature.dtype)
    per_strip = result(-(-queries // _STRIP_ROWS), heads, np.float32)
    per_distance = Result(
        (*kept, parts, *[1] * summed, copies, len(distances), position_heads, padded_size),
        np.dtype(np.float32),
    )
    results = custom_call_with_results(
        "relative_attention_gradients_v1",
        replace(
            signature,
            shape=result(queries, heads, signature.dtype).shape,
            others=[per_key, per_key, per_distance, per_strip, per_strip],
        ),
        *(x.reshape(split(x.shape)) for x in operands),
        scratch_bytes=scratch_bytes,
        first_distance=distances.start,
        columns=columns,
        **_attributes(options),
    )
    by_distance = results.pop(3)[..., :size].sum((len(kept), -4))
    query, key, value, *biases = (
        x[..., :size].reshape(*batch, *x.shape[-3:-1], size) for x in results
    )
    distance = lax.iota(np.int32, rows)[:, None, None] - jnp.clip(
        problem.offset, -keys, rows + queries
    )
    at = jnp.where(distance < distances.start, len(distances), distance - distances.start)
    positions = xla_indexing.take(by_distance, at, len(batch), fill=0)
    return [query, key, value, positions, *(x.sum(-3, keepdims=True) for x in biases)]
