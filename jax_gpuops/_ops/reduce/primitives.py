"""The primitives that reduce to a count or a bool. None has a derivative."""

from dataclasses import replace
from typing import Any

import numpy as np
from jax import lax

from jax_gpuops._core import broadcasting, sums
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops.reduce import kernels, xla

# reduce_p's `summary` is "all" or "any", for a bool, or "count", for the number of true elements.


def _reduce_signature(x: Aval, *, axes: tuple[int, ...], dtype: np.dtype, **_: Any) -> Signature:
    return Signature(sums.reduced_shape(x.shape, axes), dtype)


reduce_p = Operation(
    "reduce_truth",
    signature=_reduce_signature,
    xla_lowering=xla.reduce,
    cuda_lowering=kernels.reduce,
    axis_params=["axes"],
    is_constant=True,
)


# is_close_p(packed, a, b, *tolerances) has no kernel. It is a primitive because with x64 off only
# a lowering can work in f64. `names` says which tolerances are arrays; the rest are in `packed`.


def _is_close_signature(packed: Aval, *avals: Aval, **_: Any) -> Signature:
    shape = broadcasting.broadcast_signature(*avals).shape
    return Signature(
        shape, np.dtype(bool), whole_axes=[[-1]], unsupported="tolerances that are arrays"
    )


is_close_p = Operation(
    "is_close",
    signature=_is_close_signature,
    xla_lowering=xla.is_close,
    cuda_lowering=None,
    keep_last=1,
    is_constant=True,
)


# allclose_p(a, b[, packed]) reduces the last `axes` axes. Without `packed`, it takes the default
# tolerances.


def _allclose_signature(a: Aval, b: Aval, *packed: Aval, axes: int, **_: Any) -> Signature:
    shape = lax.broadcast_shapes(a.shape, b.shape)
    signature = Signature(sums.reduced_shape(shape, range(a.ndim - axes, a.ndim)), np.dtype(bool))
    return replace(signature, kernel_rank=signature.merged_rank([a, b]))


allclose_p = Operation(
    "allclose",
    signature=_allclose_signature,
    xla_lowering=xla.allclose,
    cuda_lowering=kernels.allclose,
    keep_last=lambda *, axes, **_: axes,
    is_constant=True,
)
