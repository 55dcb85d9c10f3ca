"""The calls of the kernels."""

from typing import Any

import jax

from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.signature import Signature


def shear(target: str, signature: Signature, *operands: jax.Array, **_: Any) -> jax.Array:
    return custom_call(target, signature, *operands)
