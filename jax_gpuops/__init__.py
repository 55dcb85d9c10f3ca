"""Fast, reproducible CUDA kernels as JAX primitives."""

from jax_gpuops._ops.diagonal import diag_gather, diag_scatter
from jax_gpuops._ops.gather import gather
from jax_gpuops._ops.mod import mod

__all__ = ["diag_gather", "diag_scatter", "gather", "mod"]
