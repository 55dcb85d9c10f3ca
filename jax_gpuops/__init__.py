"""Fast, reproducible CUDA kernels as JAX primitives."""

from jax_gpuops._ops.bag import embedding_bag
from jax_gpuops._ops.diagonal import diag_gather, diag_scatter
from jax_gpuops._ops.indexing import gather, take_along_axis
from jax_gpuops._ops.mod import mod
from jax_gpuops._ops.scatter import scatter_add, scatter_add_along_axis, segment_sum

__all__ = [
    "diag_gather",
    "diag_scatter",
    "embedding_bag",
    "gather",
    "mod",
    "scatter_add",
    "scatter_add_along_axis",
    "segment_sum",
    "take_along_axis",
]
