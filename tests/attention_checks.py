"""Runs relative_attention on each path that the machine has, and judges it against float64."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import attention_reference as reference
import jax_gpuops as ops
import support
from attention_reference import FLOATS

BF16 = jnp.bfloat16
INTEGERS = ("offset", "query_seq_lengths", "key_value_seq_lengths", "key_value_seq_starts")


KERNELS = ["cuda", "cuda_portable", "cuda_smallest"]


PATHS = ["xla", *KERNELS * support.HAS_GPU]


def differentiate(arrays, cotangent, implementation, **options):
    """The result, then the gradients in the order of FLOATS. Lengths and offset are traced."""
    traced = {name: np.asarray(options.pop(name)) for name in INTEGERS if name in options}

    @jax.jit
    def run(arrays, cotangent, traced):
        attend = partial(ops.relative_attention, implementation=implementation, **traced, **options)
        out, pull_back = jax.vjp(lambda arrays: attend(**arrays), arrays)
        (gradients,) = pull_back(cotangent)
        return [out, *(gradients[name] for name in FLOATS)]

    return run(arrays, cotangent, traced)


def assert_accurate(results, arrays, cotangent, **options):
    """Within twice the plain error, plus the rounding of f32 for where that error is 0."""
    dtype = cotangent.dtype
    exact = reference.attend(arrays, cotangent, **options)
    plain = reference.attend(arrays, cotangent, rounds_to=dtype, **options)
    for name, *values in zip(("result", *FLOATS), results, exact, plain, strict=True):
        assert (values[0].dtype, values[0].shape) == (dtype, values[1].shape)
        error, plain_error = (np.linalg.norm(np.asarray(x, "f8") - values[1]) for x in values[::2])
        assert error <= 2 * plain_error + 3e-5 * np.sqrt(values[1].size), name
