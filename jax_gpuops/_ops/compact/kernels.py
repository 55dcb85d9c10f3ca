"""The calls of the kernels."""

import math
from typing import Any

import jax
import numpy as np

from jax_gpuops._core import arguments, native, truth
from jax_gpuops._core.custom_call import custom_call, pattern
from jax_gpuops._core.fill import Scalar
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Aval, Signature, Size


def _scratch_bytes(condition: jax.Array, filled: Size) -> Size:
    """`filled` is how much of each row of the result may have to be filled."""
    compact, rows, length = (
        native.module.compact,
        math.prod(condition.shape[:-1]),
        condition.shape[-1],
    )
    if not any(map(arguments.is_symbolic, (rows, length, filled))):
        return compact.scratch_bytes(rows, length, filled)
    return rows * (length // compact.tile_size + 1) * compact.tile_state_bytes


def too_many_rows(
    _: Signature, condition: Aval, *__: Aval, axis: int = -1, **___: Any
) -> str | None:
    rows = math.prod(with_size(condition.shape, axis % condition.ndim, 1))
    most = native.module.compact.max_rows
    if arguments.is_symbolic(rows) or rows < most:
        return None
    return f"{rows} mapped examples (under 2^{most.bit_length() - 1})"


def nonzero(
    signature: Signature, x: jax.Array, *, size: Size, dtype: np.dtype, fill: int
) -> jax.Array:
    x = truth.testable(x)
    attributes = {
        "mask": truth.truth_mask(x.dtype),
        "fill": pattern(np.asarray(fill, dtype)),
    }
    return custom_call(
        "nonzero_v1", signature, x, scratch_bytes=_scratch_bytes(x, size), **attributes
    )


def slots(signature: Signature, x: jax.Array, **_: Any) -> jax.Array:
    return custom_call("compress_slots_v1", signature, x, scratch_bytes=_scratch_bytes(x, 0))


def compress(
    signature: Signature, condition: jax.Array, a: jax.Array, size: Size, fill: Scalar
) -> jax.Array:
    scratch_bytes = _scratch_bytes(a, size)
    return custom_call(
        "compress_v1",
        signature,
        condition,
        a,
        scratch_bytes=scratch_bytes,
        fill=pattern(fill.value),
    )


def expand(signature: Signature, condition: jax.Array, kept: jax.Array) -> jax.Array:
    scratch_bytes = _scratch_bytes(condition, 0)
    return custom_call("expand_v1", signature, condition, kept, scratch_bytes=scratch_bytes)
