"""Each operation in plain NumPy."""

import numpy as np


def diag_gather(x, offset, out_len):
    out = np.zeros((*x.shape[:-1], out_len), x.dtype)
    for i in range(x.shape[-2]):
        shift = int(offset) - i
        first, last = max(0, -shift), min(out_len, x.shape[-1] - shift)
        if first < last:
            out[..., i, first:last] = x[..., i, first + shift : last + shift]
    return out


def diag_scatter(y, offset, width):
    out = np.zeros((*y.shape[:-1], width), y.dtype)
    sources = diag_gather(np.tile(np.arange(1, width + 1), (y.shape[-2], 1)), offset, y.shape[-1])
    rows, columns = np.nonzero(sources)
    out[..., rows, sources[rows, columns] - 1] = y[..., rows, columns]
    return out


def positions(indices, size, mode):
    """Where each index reads; `size` if nowhere."""
    indices = np.asarray(indices)
    wide = indices.astype(object if indices.dtype == np.uint64 else np.int64)
    if mode == "wrap":
        return np.asarray(wide % size, np.int64)
    counted = np.where(wide < 0, wide + size, wide)
    if mode == "clip":
        return np.asarray(np.clip(counted, 0, size - 1), np.int64)
    return np.where((counted >= 0) & (counted < size), counted, size).astype(np.int64)


def _with_fill(data, axis, fill_value):
    shape = list(data.shape)
    shape[axis] = 1
    return np.concatenate([data, np.full(shape, fill_value, data.dtype)], axis)


def gather(data, indices, axis=0, mode="fill", fill_value=0):
    at = positions(indices, data.shape[axis], mode)
    return _with_fill(data, axis, fill_value).take(at, axis)


def mod(a, b, fmod=False):
    with np.errstate(all="ignore"):
        return (np.fmod if fmod else np.mod)(a, b)
