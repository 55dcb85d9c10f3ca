"""Runs diag_gather, gather and mod under jit and vmap, and checks them against NumPy."""

from collections.abc import Callable

import jax
import numpy as np

import jax_gpuops as ops


def show(name: str, function: Callable, operands: tuple, expected: np.ndarray) -> None:
    compiled = jax.jit(jax.vmap(function)).lower(*operands).compile()
    np.testing.assert_array_equal(compiled(*operands), expected)
    is_kernel = 'custom_call_target="jax_gpuops_' in compiled.as_text()
    implementation = "our CUDA kernel" if is_kernel else "the XLA lowering"
    print(f"{name:<12} {expected.shape!s:<18} matches NumPy, through {implementation}")


def main() -> None:
    print(f"jit(vmap(...)) over a batch of 4, on {jax.devices()[0].device_kind}")
    rng = np.random.default_rng(0)

    frames = 100
    scores = rng.standard_normal((4, 8, frames, 2 * frames - 1), np.float32)
    query, key = np.ogrid[:frames, :frames]
    shifted = scores[..., query, frames - 1 + key - query]
    show("diag_gather", lambda x: ops.diag_gather(x, frames - 1, frames), (scores,), shifted)

    table = rng.standard_normal((1000, 64), np.float32)
    tokens = rng.integers(0, 1000, (4, 128))
    show("gather", lambda ids: ops.gather(table, ids), (tokens,), table[tokens])

    hashes = rng.integers(-(2**31), 2**31, (4, 128))
    buckets = np.array([97, 101, 1009, 65537])
    show("mod", ops.mod, (hashes, buckets), hashes % buckets[:, None])


if __name__ == "__main__":
    main()
