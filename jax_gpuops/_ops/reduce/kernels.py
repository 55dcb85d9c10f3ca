"""The calls of the kernels."""

from functools import partial
from typing import Any

import jax

from jax_gpuops._core import sums, truth
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.reduce.tolerances import DEFAULT_TOLERANCES


def reduce(signature: Signature, x: jax.Array, *, summary: str, **_: Any) -> jax.Array:
    # The kernel counts if its result is an integer. Negated, it says whether none is false.
    x = truth.testable(x)
    mask = truth.truth_mask(x.dtype)
    return custom_call("reduce_truth_v1", signature, x, mask=mask, negate=summary == "all")


def allclose(signature: Signature, *operands: jax.Array, **params: Any) -> jax.Array:
    attributes: dict[str, Any] = params | (DEFAULT_TOLERANCES if len(operands) == 2 else {})
    call = partial(custom_call, "allclose_v1", **attributes)
    return sums.without_float8(call, signature, *operands)
