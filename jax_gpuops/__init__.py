"""Fast, reproducible CUDA kernels as JAX primitives."""

from jax_gpuops._core.implementation import default_implementation
from jax_gpuops._ops.attention.functions import relative_attention
from jax_gpuops._ops.bag.functions import embedding_bag
from jax_gpuops._ops.compact.functions import compress, nonzero
from jax_gpuops._ops.diagonal.functions import diag_gather, diag_scatter
from jax_gpuops._ops.elementwise.functions import (
    astype,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    mod,
    where,
)
from jax_gpuops._ops.graph.functions import edge_dot, propagate
from jax_gpuops._ops.grouping.functions import group_ids, unique
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds
from jax_gpuops._ops.indexing.functions import gather, take_along_axis
from jax_gpuops._ops.indexing.scatter_functions import (
    scatter_add,
    scatter_add_along_axis,
    scatter_max,
    scatter_min,
    scatter_set,
)
from jax_gpuops._ops.layout.functions import concatenate, strided_copy, transpose
from jax_gpuops._ops.reduce.functions import all, allclose, any, count_nonzero
from jax_gpuops._ops.segments.functions import (
    segment_max,
    segment_mean,
    segment_min,
    segment_softmax,
    segment_sum,
)

__all__ = [
    "GroupedIds",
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
    "edge_dot",
    "embedding_bag",
    "gather",
    "group_ids",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "mod",
    "nonzero",
    "propagate",
    "relative_attention",
    "scatter_add",
    "scatter_add_along_axis",
    "scatter_max",
    "scatter_min",
    "scatter_set",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_softmax",
    "segment_sum",
    "strided_copy",
    "take_along_axis",
    "transpose",
    "unique",
    "where",
]
