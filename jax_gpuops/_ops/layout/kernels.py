"""The calls of the kernels."""

import itertools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_gpuops._core import native
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.layout.shapes import View, joined_shape


def concatenate(signature: Signature, *parts: jax.Array, axis: int) -> jax.Array:
    most = native.module.max_concatenated
    if len(parts) > most:
        groups = [parts[start : start + most] for start in range(0, len(parts), most)]
        joined = [
            concatenate(replace(signature, shape=joined_shape(group, axis)), *group, axis=axis)
            for group in groups
        ]
        return concatenate(signature, *joined, axis=axis)
    shapes = [with_size(signature.shape, axis, x.shape[axis]) for x in parts]
    # The kernel repeats parts along the first axes, which must be the same for all such parts.
    repeated = min(
        (
            len(list(itertools.takewhile(lambda size: size == 1, x.shape[:axis])))
            for x, shape in zip(parts, shapes, strict=True)
            if x.shape != shape
        ),
        default=0,
    )
    operands = (
        x if x.shape == shape else jnp.broadcast_to(x, (1,) * repeated + shape[repeated:])
        for x, shape in zip(parts, shapes, strict=True)
    )
    return custom_call(
        "concatenate_v2", signature, *operands, axis=parts[0].ndim - 1 - axis, count=len(parts)
    )


def copy_view(
    target: str, signature: Signature, x: jax.Array, *, view: View, offset: int, **_: Any
) -> jax.Array:
    strides = np.array([stride for _, stride in reversed(view)], np.int64)
    return custom_call(target, signature, x, strides=strides, offset=offset)


def transpose(signature: Signature, x: jax.Array, *, order: tuple[int, ...]) -> jax.Array:
    if x.ndim == 0:
        return x
    sources = np.array([x.ndim - 1 - a for a in reversed(order)], np.int64)
    return custom_call("transpose_v1", signature, x, sources=sources)
