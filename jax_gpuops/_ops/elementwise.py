"""What elementwise operations share: broadcasting and batching."""

from typing import Any

import jax
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.operation import Operation, align_mapped_axes
from jax_gpuops._core.signature import Aval, Signature


def with_equal_ranks(function: str, **operands: jax.Array) -> list[jax.Array]:
    shape = arguments.broadcast_shape(function, **{name: x.shape for name, x in operands.items()})
    return [arguments.with_rank(x, len(shape)) for x in operands.values()]


def broadcast_signature(*avals: Aval, **_: Any) -> Signature:
    """For a result with the dtype of its operands."""
    shape = lax.broadcast_shapes(*(aval.shape for aval in avals))
    return Signature(shape, avals[0].dtype, all(aval.weak_type for aval in avals))


def define(name: str, **rules: Any) -> Operation:
    """An Operation from all its rules but the one for batching, which is the same for all."""

    def batching_rule(operands: Any, axes: Any, **params: Any) -> tuple[jax.Array, int]:
        aligned, place = align_mapped_axes(operands, axes)
        return operation(*aligned, **params), place

    operation = Operation(name, batching_rule=batching_rule, **rules)
    return operation
