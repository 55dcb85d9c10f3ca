"""Inputs, references and assertions that the test files share."""

import contextlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
from jax_gpuops._core import native

HAS_GPU = jax.default_backend() == "gpu"
IMPLEMENTATIONS = ["xla", "cuda"] if HAS_GPU else ["xla"]

# The public functions that take arrays.
FUNCTIONS = sorted(set(ops.__all__) - {"default_implementation", "GroupedIds"})

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in (np.float16, jnp.bfloat16, np.float32, np.float64)]
COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]
FLOAT8 = [np.dtype(jnp.float8_e4m3fn), np.dtype(jnp.float8_e5m2)]
SUMMABLE = [*INTEGERS, *FLOATS, *COMPLEX]
MOVABLE = [np.dtype(bool), *INTEGERS, *FLOAT8, *FLOATS, *COMPLEX]
# Kernels that only move data see nothing of a dtype but its width.
ONE_PER_WIDTH = [np.dtype(t) for t in ("u1", "u2", "u4", "u8", "c16")]

needs_cuda_build = pytest.mark.skipif(not native.handlers, reason="built without CUDA")


def random_array(shape, dtype, seed=0):
    """Integers over their whole range; floats of ordinary size."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype == np.bool_:
        return rng.integers(0, 2, shape).astype(bool)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def sparse_array(shape, dtype, seed=0):
    """About half of it zeros, of either sign."""
    x = random_array(shape, dtype, seed)
    zeros = (random_array(shape, np.float64, seed + 1) * 0).astype(dtype)
    return np.where(random_array(shape, bool, seed + 2), x, zeros)


def summable_array(shape, dtype, seed=0):
    """Values whose f32 sums are exact in any order, so that a result has one right rounding."""
    if np.dtype(dtype).kind in "iu":
        return random_array(shape, dtype, seed)
    return np.asarray(
        np.round(random_array(shape, "c16" if np.dtype(dtype).kind == "c" else "f8", seed) * 4) / 4
        + 0
    ).astype(dtype)


def skewed_ids(pattern, count, size, seed=1):
    """Ids in [0, size), of the kinds that unbalance a scatter."""
    uniform = np.random.default_rng(seed).random(count)
    ids = {
        "uniform": uniform * size,
        "zipf": size**uniform - 1,
        "equal": np.full(count, size // 2),
        "two": (uniform > 0.3) * (size - 1),
    }
    return ids[pattern].astype(np.int32)


def assert_rounds(actual, wide, dtype):
    """That `actual` is the exact sum, rounded once."""
    with np.errstate(over="ignore"):
        assert_same_bits(actual, (wide + 0).astype(dtype))


def random_bits(shape, dtype, seed=0):
    """Every bit pattern, signalling NaNs and subnormals included."""
    return random_array((*shape, np.dtype(dtype).itemsize), np.uint8, seed).view(dtype)[..., 0]


def random_indices(shape, low, high, dtype=np.int32, seed=1):
    limits = np.iinfo(dtype)
    low, high = max(low, limits.min), min(high, limits.max + 1)
    return np.asarray(np.random.default_rng(seed).integers(low, high, shape, dtype))


def place_view(shape, strides, before, after):
    """A view's offset, and the size of an array with so many elements to spare around it."""
    reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
    offset = before - sum(min(reach, 0) for reach in reaches)
    return offset, offset + sum(max(reach, 0) for reach in reaches) + 1 + after


def assert_same_bits(actual, expected, *, any_nan=False):
    assert isinstance(actual, jax.Array)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    actual, expected = actual.ravel(), expected.ravel()
    as_bytes = [x.view(np.uint8).reshape(x.size, x.itemsize) for x in (actual, expected)]
    wrong = (as_bytes[0] != as_bytes[1]).any(axis=1)
    if any_nan:
        with np.errstate(invalid="ignore"):
            wrong &= (actual == actual) | (expected == expected)
    at = np.flatnonzero(wrong)[:5]
    assert not wrong.any(), f"{wrong.sum()} differ; at {at}: {actual[at]} != {expected[at]}"


def assert_close(actual, expected, tolerance):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    actual, expected = (np.asarray(x, np.float64) for x in (actual, expected))
    scale = np.linalg.norm(expected) + 0.1 * np.sqrt(expected.size)
    assert np.linalg.norm(actual - expected) <= tolerance * scale


def map_in_numpy(function, operands, in_axes):
    """What vmap computes, as a loop."""
    size = next(x.shape[a] for x, a in zip(operands, in_axes, strict=True) if a is not None)
    examples = (
        [x if a is None else x.take(i, a) for x, a in zip(operands, in_axes, strict=True)]
        for i in range(size)
    )
    return jax.tree.map(lambda *xs: np.stack(xs), *(function(*example) for example in examples))


@contextlib.contextmanager
def expecting_capture():
    """Fails unless XLA records one of our calls into a CUDA graph meanwhile."""
    before = native.module.count_captured_calls()
    yield
    assert native.module.count_captured_calls() > before


def spec(shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def cuda_lowering(function, *operands):
    return jax.jit(function).trace(*operands).lower(lowering_platforms=("cuda",)).as_text()


def custom_calls(text):
    """Our calls in a lowered module, as {target: the rest of its line}."""
    return dict(re.findall(r"custom_call @jax_gpuops_(\w+)(.*)", text))
