"""The two primitives, each the other's transpose."""

from functools import partial
from typing import Any

import jax
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.operation import Cotangents, Operation, UndefinedPrimal
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops.diagonal import kernels, xla


def _shear_signature(x: Aval, offset: Aval, *, width: int, **_: Any) -> Signature:
    shape = (*lax.broadcast_shapes(x.shape[:-1], offset.shape[:-1]), width)
    return Signature(shape, x.dtype, x.weak_type, whole_axes=[[-2, -1]])


def _shear_transpose_rule(
    transposed: Operation,
    cotangent: jax.Array,
    x: UndefinedPrimal,
    offset: jax.Array,
    *,
    choice: Choice,
    **_: Any,
) -> Cotangents:
    sheared = transposed(cotangent, offset, width=x.aval.shape[-1], choice=choice)
    return sums.unbroadcast(sheared, x.aval.shape), None


diag_gather_p: Operation = Operation(
    "diag_gather",
    signature=_shear_signature,
    xla_lowering=partial(xla.shear, gathers=True),
    cuda_lowering=partial(kernels.shear, "diag_gather_v1"),
    keep_last=2,
    linear_in=[0],
    transpose_rule=lambda *args, **params: _shear_transpose_rule(diag_scatter_p, *args, **params),
)


diag_scatter_p: Operation = Operation(
    "diag_scatter",
    signature=_shear_signature,
    xla_lowering=partial(xla.shear, gathers=False),
    cuda_lowering=partial(kernels.shear, "diag_scatter_v1"),
    keep_last=2,
    linear_in=[0],
    transpose_rule=partial(_shear_transpose_rule, diag_gather_p),
)
