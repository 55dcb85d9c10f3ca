"""Checks relative_attention's shapes and static options."""

import numbers

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.signature import Shape, Size
from jax_gpuops._ops.attention.problem import MAX_HEADS, MAX_SEQUENCE, Mask

NAME = "relative_attention"
LENGTHS = ("query_seq_lengths", "key_value_seq_starts", "key_value_seq_lengths")


def check_shapes(shapes: dict[str, Shape]) -> None:
    def refuse(name: str, wanted: str) -> ValueError:
        return ValueError(f"{NAME}: {name} must have shape {wanted}; got {shapes[name]}")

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
    for name, wanted in (exact | dict.fromkeys(LENGTHS, (batch,))).items():
        if shapes.get(name, wanted) != wanted:
            raise refuse(name, str(wanted))
    for name, what, count, most in [
        ("query", "heads", heads, MAX_HEADS),
        ("query", "rows", queries, MAX_SEQUENCE),
        ("key", "rows", keys[0], MAX_SEQUENCE),
        ("positions", "rows", rows[0], MAX_SEQUENCE),
    ]:
        if not arguments.is_symbolic(count) and count > most:
            raise ValueError(f"{NAME}: {name} may have at most {most} {what}; got {count}")
    usual = (keys[0], keys[0] + queries - 1, 2 * keys[0] - 1)
    if "offset" not in shapes and rows[0] not in usual:
        raise ValueError(
            f"{NAME}: offset must be given, unless positions has S, S + T - 1 or 2S - 1 rows, "
            f"which here are {usual}; got {rows[0]} rows"
        )


def as_scale(scale: ArrayLike | None, size: Size) -> jax.Array | float | None:
    """A JAX scalar as it is, a number on the host as a float, and None for the default."""
    if scale is None:
        if arguments.is_symbolic(size):
            raise ValueError(f"{NAME}: scale must be given for heads of symbolic size {size}")
        return None
    value = arguments.as_host_or_device(NAME, "scale", scale)
    if value.ndim != 0 or value.dtype.kind == "c":
        raise ValueError(f"{NAME}: scale must be a real scalar; got {scale!r}")
    return value if isinstance(value, jax.Array) else arguments.as_float(NAME, "scale", value)


def _count(name: str, value: int, least: int = 0) -> int:
    count = arguments.as_int(NAME, name, value)
    if count < least:
        raise ValueError(f"{NAME}: {name} must be at least {least}; got {count}")
    return count


def as_mask(
    cached: Size,
    is_causal: bool,
    window: int | tuple[int, int] | None,
    chunk_size: int | None,
    left_chunks: int | None,
) -> Mask:
    """`cached` is the number of keys before the first query."""
    mask = Mask()
    if window is not None:
        sides = [
            _count("local_window_size", side)
            for side in arguments.as_ints(NAME, "local_window_size", window, most=2)
        ]
        if not sides:
            raise ValueError(f"{NAME}: local_window_size must be an int or a pair; got {window!r}")
        mask = mask._replace(left=sides[0], right=sides[-1])
    if arguments.as_flag(NAME, "is_causal", is_causal):
        mask = mask._replace(right=0)
    if chunk_size is not None:
        chunk = _count("chunk_size", chunk_size, 1)
        if cached % chunk != 0:
            raise ValueError(
                f"{NAME}: chunk_size must divide S - T, which is {cached}; got {chunk}"
            )
        earlier = None if left_chunks is None else _count("left_chunks", left_chunks)
        mask = mask._replace(chunk_size=chunk, left_chunks=earlier)
    elif left_chunks is not None:
        raise ValueError(f"{NAME}: left_chunks={left_chunks!r} needs a chunk_size; got None")
    return mask


def as_dropout_rate(rate: float, key: jax.Array | None) -> float:
    if not isinstance(rate, numbers.Real):
        raise TypeError(f"{NAME}: dropout_rate must be a static number; got {rate!r}")
    if not (0 <= float(rate) < 1 and np.float32(rate) < 1):
        raise ValueError(f"{NAME}: dropout_rate must be in [0, 1); got {rate}")
    if rate and key is None:
        raise ValueError(f"{NAME}: dropout_rate={rate} needs a dropout_key; got None")
    if rate:
        is_array = isinstance(key, jax.Array | np.ndarray)
        is_typed = is_array and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        if not is_array or not (
            key.ndim == 0 if is_typed else key.ndim == 1 and key.dtype == np.uint32
        ):
            raise TypeError(f"{NAME}: dropout_key must be one JAX random key; got {key!r}")
    return float(rate)
