"""Runs each public function once against NumPy."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jax_gpuops as ops


def _cases() -> dict[str, tuple[tuple[Any, ...], Any]]:
    """For each function, its arguments and the right result."""
    x = np.arange(-17, 18, dtype=np.float32).reshape(5, 7)
    ids = np.array([4, 0, -1, 2, 0])
    band = np.arange(3) + 4 - np.arange(5)[:, None]
    scattered = np.zeros_like(x)
    np.put_along_axis(scattered, band, x[:, :3], axis=1)
    summed = np.zeros_like(x)
    np.add.at(summed, ids, x)
    # Equal logits, so each query averages the values.
    zeros, values = np.zeros((1, 4, 1, 7), np.float16), x[None, :4, None].astype(np.float16)
    odd, high = x % 2 == 1, x > 3
    senders, receivers = np.array([4, 0, 1, 2, 0]), np.array([3, 1, 0, 4, 2])
    moved = x[np.argsort(receivers)]
    return {
        "all": ((high, 1), high.all(1)),
        "allclose": ((x, x + 1e-9), np.True_),
        "any": ((high, 1), high.any(1)),
        "astype": ((odd, np.float32), x % 2),
        "compress": ((odd.ravel(), x), x[odd]),
        "concatenate": (([x, x[:, :3]], 1), np.hstack([x, x[:, :3]])),
        "count_nonzero": ((high, 0), high.sum(0)),
        "diag_gather": ((x, 4, 3), np.take_along_axis(x, band, axis=1)),
        "diag_scatter": ((x[:, :3], 4, 7), scattered),
        "edge_dot": ((x, x, senders, receivers), (x[senders] * x[receivers]).sum(1)),
        "embedding_bag": ((x, band % 5), x[band % 5].sum(1)),
        "gather": ((x, ids), x[ids]),
        "group_ids": ((receivers, 5), [receivers, np.arange(5), np.argsort(receivers)]),
        "logical_and": ((odd, high), odd & high),
        "logical_not": ((odd,), ~odd),
        "logical_or": ((odd, high), odd | high),
        "logical_xor": ((odd, high), odd ^ high),
        "mod": ((x, 2.5), x % 2.5),
        "nonzero": ((odd,), odd.nonzero()),
        "propagate": ((x, senders, receivers), x[senders[np.argsort(receivers)]]),
        "relative_attention": (
            (zeros, zeros, values, zeros[0]),
            zeros + values.mean(1, keepdims=True),
        ),
        "scatter_add": ((x, ids, x), x + summed),
        "scatter_add_along_axis": ((x, band, x[:, :3]), x + scattered),
        "scatter_max": ((x, receivers, x), np.maximum(x, moved)),
        "scatter_min": ((x, receivers, x), np.minimum(x, moved)),
        "scatter_set": ((x, receivers, x), moved),
        "segment_max": ((x, ids * 0), x.max(0, keepdims=True)),
        "segment_mean": ((x[:4], ids[:4] * 0), x[:4].mean(0, keepdims=True)),
        "segment_min": ((x, ids * 0), x.min(0, keepdims=True)),
        "segment_softmax": ((x * 0, senders), np.where(senders[:, None] == 0, 0.5, 1) + x * 0),
        "segment_sum": ((x, ids % 5, 5), summed),
        "strided_copy": ((x, (5, 4), (7, -2), 6), x[:, ::-2]),
        "take_along_axis": ((x, band), np.take_along_axis(x, band, axis=1)),
        "transpose": ((x,), x.T),
        "unique": ((ids,), np.unique(ids)),
        "where": ((odd, x, 0.5), np.where(odd, x, 0.5)),
    }


def run() -> Iterator[tuple[str, str | None]]:
    """Yields each function's name, and what went wrong if anything did."""
    for name, (arguments, expected) in _cases().items():
        try:
            result = getattr(ops, name)(*arguments)
            is_opaque = isinstance(result, ops.GroupedIds)
            matches = np.array_equal(jax.tree.leaves(result) if is_opaque else result, expected)
        except (RuntimeError, ValueError) as error:
            yield name, str(error)
        else:
            yield name, None if matches else "the result differs from NumPy's"
