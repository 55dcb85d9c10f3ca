"""The calls of the kernels."""

from functools import partial

import jax
import numpy as np

from jax_gpuops._core import sums, truth
from jax_gpuops._core.custom_call import code, custom_call, pattern
from jax_gpuops._core.signature import Signature


def mod(signature: Signature, a: jax.Array, b: jax.Array, *, fmod: bool) -> jax.Array:
    return sums.without_float8(partial(custom_call, "mod_v1", fmod=fmod), signature, a, b)


def logical(signature: Signature, a: jax.Array, b: jax.Array, *, connective: str) -> jax.Array:
    return custom_call("logical_v1", signature, a, b, logic=code("logic", connective))


def to_bool(signature: Signature, x: jax.Array, *, negate: bool) -> jax.Array:
    x = truth.testable(x)
    return custom_call("to_bool_v1", signature, x, mask=truth.truth_mask(x.dtype), negate=negate)


def from_bool(signature: Signature, x: jax.Array, *, dtype: np.dtype) -> jax.Array:
    return custom_call("from_bool_v1", signature, x, one=pattern(np.ones((), dtype)))
