"""Runs each public function once against NumPy."""

from collections.abc import Iterator
from typing import Any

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
    return {
        "embedding_bag": ((x, band % 5), x[band % 5].sum(1)),
        "scatter_add": ((x, ids, x), x + summed),
        "scatter_add_along_axis": ((x, band, x[:, :3]), x + scattered),
        "segment_sum": ((x, ids % 5, 5), summed),
        "take_along_axis": ((x, band), np.take_along_axis(x, band, axis=1)),
        "diag_gather": ((x, 4, 3), np.take_along_axis(x, band, axis=1)),
        "diag_scatter": ((x[:, :3], 4, 7), scattered),
        "gather": ((x, ids), x[ids]),
        "mod": ((x, 2.5), x % 2.5),
    }


def run() -> Iterator[tuple[str, str | None]]:
    """Yields each function's name, and what went wrong if anything did."""
    cases = _cases()
    for name in ops.__all__:
        arguments, expected = cases[name]
        try:
            matches = np.array_equal(getattr(ops, name)(*arguments), expected)
        except RuntimeError as error:
            yield name, str(error)
        else:
            yield name, None if matches else "the result differs from NumPy's"
