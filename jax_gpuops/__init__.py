"""Fast, reproducible CUDA kernels as JAX primitives."""

from jax_gpuops._core.implementation import default_implementation
from jax_gpuops._ops.attention.function import relative_attention
from jax_gpuops._ops.bag import embedding_bag
from jax_gpuops._ops.close import allclose
from jax_gpuops._ops.compact import compress, nonzero
from jax_gpuops._ops.concatenate import concatenate
from jax_gpuops._ops.diagonal import diag_gather, diag_scatter
from jax_gpuops._ops.indexing import gather, take_along_axis
from jax_gpuops._ops.logic import astype, logical_and, logical_not, logical_or, logical_xor, where
from jax_gpuops._ops.mod import mod
from jax_gpuops._ops.reduce import all, any, count_nonzero
from jax_gpuops._ops.scatter import scatter_add, scatter_add_along_axis, segment_sum
from jax_gpuops._ops.strided import strided_copy
from jax_gpuops._ops.transpose import transpose

__all__ = [
    "all",
    "allclose",
    "any",
    "astype",
    "compress",
    "concatenate",
    "count_nonzero",
    "default_implementation",
    "diag_gather",
    "diag_scatter",
    "embedding_bag",
    "gather",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "mod",
    "nonzero",
    "relative_attention",
    "scatter_add",
    "scatter_add_along_axis",
    "segment_sum",
    "strided_copy",
    "take_along_axis",
    "transpose",
    "where",
]
