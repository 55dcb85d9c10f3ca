"""What elementwise operations share: promotion, broadcasting and batching."""

from typing import Any

import jax
import numpy as np
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.operation import Operation, align_mapped_axes
from jax_gpuops._core.signature import Aval, Signature


def promote(x: jax.Array, dtype: np.dtype, weak_type: bool) -> jax.Array:
    if not weak_type:
        return lax.convert_element_type(x, dtype)
    # Arithmetic with a Python scalar is the one public way to a weak type.
    return x if x.dtype == dtype else x * np.ones((), dtype).item()


def with_equal_ranks(function: str, **operands: jax.Array) -> list[jax.Array]:
    shape = arguments.broadcast_shape(function, **{name: x.shape for name, x in operands.items()})
    return [arguments.with_rank(x, len(shape)) for x in operands.values()]


def broadcast_signature(*avals: Aval, **_: Any) -> Signature:
    """For a result with the dtype of its operands."""
    shape = lax.broadcast_shapes(*(aval.shape for aval in avals))
    return Signature(shape, avals[0].dtype, all(aval.weak_type for aval in avals))


def batch(operation: Operation, operands: Any, axes: Any, **params: Any) -> tuple[jax.Array, int]:
    aligned, place = align_mapped_axes(operands, axes)
    return operation(*aligned, **params), place
