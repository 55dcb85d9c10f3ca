"""The calls of attention's kernels, and the buffers that the backward pass gets."""

import math
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jax_gpuops._core import native, xla_indexing
from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.custom_call import code, custom_call_with_results
from jax_gpuops._core.signature import Aval, Result, Shape, Signature, Size
from jax_gpuops._ops.attention.problem import DIFFERENTIABLE, Options, Problem, Saved, split

# The planner sees this in place of a symbolic batch size.
_LARGE_BATCH = 1 << 30

_most_slab_tiles = jax.make_user_context(None)


def small_slabs(query_tiles: int) -> AbstractContextManager[None]:
    """For tests: backward passes that are compiled in this context get slabs of this size."""
    return _most_slab_tiles(query_tiles)


def _tiles_per_head(queries: Size) -> Size:
    return -(-queries // native.module.attention.block_rows)


def past_limits(signature: Signature, *_: Aval, **__: Any) -> str | None:
    limits, (*batch, queries, heads, size) = native.module.attention, signature.shape
    if is_symbolic(size) or size > limits.max_head_size:
        return f"heads of size {size} (at most {limits.max_head_size})"
    tiles = math.prod(batch) * heads * _tiles_per_head(queries)
    if not is_symbolic(tiles) and tiles >= limits.max_query_tiles:
        return (
            f"{tiles} tiles of {limits.block_rows} queries, over all heads and batch elements "
            f"(under 2^{limits.max_query_tiles.bit_length() - 1})"
        )
    return None


def _padded_size(size: int) -> int:
    return size + -size % native.module.attention.head_size_step


def _padded(**arrays: jax.Array) -> dict[str, jax.Array]:
    """With zeros after each head, up to a size that the kernels take."""

    def pad(x: jax.Array) -> jax.Array:
        missing = _padded_size(x.shape[-1]) - x.shape[-1]
        return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, missing)]) if missing else x

    return {name: pad(x) for name, x in arrays.items()}


def _operands(problem: Problem[jax.Array], **others: jax.Array) -> list[jax.Array]:
    """In the handlers' order."""
    named = problem._asdict() | _padded(**problem.differentiable) | others
    return [named[name] for name in sorted(named, key=native.module.attention.tensors.index)]


def _attributes(options: Options) -> dict[str, Any]:
    return {
        "reach": np.array(options.mask.reach, np.int64),
        "dropout_rate": np.float32(options.dropout_rate),
        "path": code("path", options.path),
    }


def attend(
    signature: Signature, *operands: jax.Array, options: Options, saves: bool
) -> list[jax.Array]:
    size = signature.shape[-1]
    shape = (*signature.shape[:-1], _padded_size(size))
    padded = replace(signature, shape=shape)
    if saves:
        wanted = Saved(*signature.results)
        padded = replace(padded, others=[wanted.rounding._replace(shape=shape), wanted.softmax])
    results = custom_call_with_results(
        "relative_attention_v1", padded, *_operands(Problem(*operands)), **_attributes(options)
    )
    if not saves:
        return [results[0][..., :size]]
    saved = Saved(*results)
    return list(saved._replace(out=saved.out[..., :size], rounding=saved.rounding[..., :size]))


def _plan(
    shape: Shape, problem: Problem[jax.Array], options: Options
) -> tuple[dict[str, int], Size]:
    """The native plan of the backward pass, and the bytes of its scratch."""
    *batch, queries, heads, size = shape
    (keys, key_heads, _), elements = problem.key.shape[-3:], math.prod(batch)
    if any(map(is_symbolic, (queries, keys, heads))):
        raise ValueError(
            "relative_attention: the kernels' gradients need static lengths and heads; got "
            f"{queries} queries, {keys} keys and {heads} heads. implementation='xla' takes any"
        )

    def for_batch(elements: int) -> dict[str, int]:
        return native.module.attention.plan_backward(
            batch=elements,
            queries=queries,
            keys=keys,
            heads=heads,
            key_heads=key_heads,
            position_heads=problem.positions.shape[-2],
            head_size=_padded_size(size),
            reach=options.mask.reach,
            most_slab_tiles=_most_slab_tiles.value,
        )

    # The smallest batch gives buffers that suit any, but the slab may grow with the batch.
    plan = for_batch(1 if is_symbolic(elements) else elements)
    slab_tiles = plan["slab_tiles"]
    if is_symbolic(elements):
        slab_tiles = jax.core.min_dim(for_batch(_LARGE_BATCH)["slab_tiles"], elements * slab_tiles)
    return plan, slab_tiles * plan["tile_bytes"] + plan["carried_bytes"]


def gradients(
    signature: Signature, *operands: jax.Array, options: Options, summed_axes: int
) -> list[jax.Array]:
    problem, saved, (cotangent,) = split(operands)
    *batch, queries, heads, size = signature.shape
    keys, (rows, position_heads) = problem.key.shape[-3], problem.positions.shape[-3:-1]
    plan, scratch_bytes = _plan(signature.shape, problem, options)
    first_distance, distances = plan["first_distance"], plan["distances"]

    # The first summed axis becomes (parts, the rest), so that each device sums its own part.
    kept, first_summed = batch[: len(batch) - summed_axes], batch[-summed_axes]
    parts = 1 if is_symbolic(first_summed) else math.gcd(first_summed, signature.devices)

    def in_parts(shape: Shape) -> Shape:
        whole = shape[len(kept)]
        pair = (1, 1) if whole == 1 else (parts, whole // parts)
        return (*shape[: len(kept)], *pair, *shape[len(kept) + 1 :])

    def result(rows: int, heads: int, dtype: DTypeLike) -> Result:
        return Result((*in_parts(tuple(batch)), rows, heads, _padded_size(size)), np.dtype(dtype))

    per_key = result(keys, problem.key.shape[-2], signature.dtype)
    per_query_tile = result(_tiles_per_head(queries), heads, np.float32)
    copies = (*kept, parts, *[1] * summed_axes, plan["copies"])
    wanted = {
        "query": result(queries, heads, signature.dtype),
        "key": per_key,
        "value": per_key,
        "positions": Result(
            (*copies, distances, position_heads, _padded_size(size)), np.dtype(np.float32)
        ),
        "content_bias": per_query_tile,
        "position_bias": per_query_tile,
    }
    first, *others = wanted.values()
    per_query = _padded(out=saved.out, rounding=saved.rounding, cotangent=cotangent)
    buffers = _operands(problem, softmax=saved.softmax, **per_query)
    results = custom_call_with_results(
        "relative_attention_gradients_v1",
        replace(signature, shape=first.shape, others=others),
        *(x.reshape(in_parts(x.shape)) for x in buffers),
        scratch_bytes=scratch_bytes,
        first_distance=first_distance,
        columns=plan["columns"],
        **_attributes(options),
    )

    found = {name: x[..., :size] for name, x in zip(wanted, results, strict=True)}
    by_distance = found.pop("positions").sum((len(kept), -4))
    found = {name: x.reshape(*batch, *x.shape[-3:]) for name, x in found.items()}
    for bias in ("content_bias", "position_bias"):
        found[bias] = found[bias].sum(-3, keepdims=True)
    # The kernels' rows are distances, and the offset says which row of `positions` each one is.
    offset = jnp.clip(problem.offset, -keys, rows + queries)
    distance = lax.iota(np.int32, rows)[:, None, None] - offset
    at = jnp.where(distance < first_distance, distances, distance - first_distance)
    found["positions"] = xla_indexing.take(by_distance, at, len(batch), fill=0)
    return [found[name] for name in DIFFERENTIABLE]
