"""What elementwise operations share: broadcasting."""

from typing import Any

import jax
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.signature import Aval, Signature


def with_equal_ranks(function: str, **operands: jax.Array) -> list[jax.Array]:
    shape = arguments.broadcast_shape(function, **{name: x.shape for name, x in operands.items()})
    return [arguments.with_rank(x, len(shape)) for x in operands.values()]


def broadcast_signature(*avals: Aval, **_: Any) -> Signature:
    """For a result with the dtype of its operands."""
    shape = lax.broadcast_shapes(*(aval.shape for aval in avals))
    return Signature(shape, avals[0].dtype, all(aval.weak_type for aval in avals))
