"""Each operation in plain NumPy."""

import itertools
from functools import partial

import jax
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


def take_along_axis(data, indices, axis=-1, mode="fill", fill_value=0):
    at = positions(indices, data.shape[axis], mode)
    return np.take_along_axis(_with_fill(data, axis, fill_value), at, axis)


def _widened(x):
    """In float64, complex128 or wrapping 64-bit integers."""
    return x.astype(
        {"c": np.complex128, "i": np.int64, "u": np.uint64}.get(x.dtype.kind, np.float64)
    )


def _transposed(read, operand, indices, updates, axis, mode):
    """Adds each update where `read` takes its value from; the result stays wide."""
    numbers = np.arange(operand.size).reshape(operand.shape)
    targets = read(numbers, indices, axis, mode, operand.size)
    sums = np.append(_widened(operand), _widened(operand).dtype.type(0))
    terms = np.broadcast_to(_widened(np.asarray(updates)).astype(sums.dtype), targets.shape)
    np.add.at(sums, targets.ravel(), terms.ravel())
    return sums[:-1].reshape(operand.shape)


def scatter_add(operand, indices, updates, axis=0, mode="fill"):
    return _transposed(gather, operand, indices, updates, axis, mode)


def scatter_add_along_axis(operand, indices, updates, axis=-1, mode="fill"):
    return _transposed(take_along_axis, operand, indices, updates, axis, mode)


def segment_sum(data, ids, num_segments, mode="fill"):
    zeros = np.zeros((num_segments, *data.shape[ids.ndim :]), data.dtype)
    wide = ids.astype(np.int64)
    return scatter_add(
        zeros, np.where(wide < 0, 0 if mode == "clip" else num_segments, wide), data, mode=mode
    )


def lowest(dtype):
    return np.iinfo(dtype).min if dtype.kind in "iu" else False if dtype.kind == "b" else -np.inf


def highest(dtype):
    return np.iinfo(dtype).max if dtype.kind in "iu" else True if dtype.kind == "b" else np.inf


def scatter_reduce(ufunc, operand, indices, updates, axis=0, mode="fill"):
    """Without a ufunc, the last update wins."""
    targets = gather(
        np.arange(operand.size).reshape(operand.shape), indices, axis, mode, -1
    ).ravel()
    shape = gather(operand, indices, axis, mode).shape
    terms = np.broadcast_to(np.asarray(updates, operand.dtype), shape).ravel()[targets >= 0]
    out = operand.flatten()
    if ufunc is None:
        out[targets[targets >= 0]] = terms
    else:
        with np.errstate(invalid="ignore"):
            ufunc.at(out, targets[targets >= 0], terms)
    return out.reshape(operand.shape)


scatter_set = partial(scatter_reduce, None)
scatter_max = partial(scatter_reduce, np.maximum)
scatter_min = partial(scatter_reduce, np.minimum)


def _in_range(ids, size):
    return np.where((ids >= 0) & (ids.astype(np.uint64) < size), ids.astype(np.int64), size)


def segment_max(data, ids, num_segments):
    empty = np.full((num_segments, *data.shape[ids.ndim :]), lowest(data.dtype), data.dtype)
    return scatter_max(empty, _in_range(ids, num_segments), data)


def segment_min(data, ids, num_segments):
    empty = np.full((num_segments, *data.shape[ids.ndim :]), highest(data.dtype), data.dtype)
    return scatter_min(empty, _in_range(ids, num_segments), data)


def segment_mean(data, ids, num_segments):
    counts = segment_sum(np.ones(ids.shape, int), ids, num_segments)
    return (segment_sum(data, ids, num_segments).T / np.maximum(counts, 1)).T


def segment_softmax(logits, ids, num_segments):
    logits, ids = _widened(logits), _in_range(ids, num_segments)
    maxima = np.maximum(segment_max(logits, ids, num_segments), np.finfo(float).min)
    with np.errstate(all="ignore"):
        terms = np.exp(logits - gather(maxima, ids))
        totals = gather(segment_sum(terms, ids, num_segments), ids)
        return np.where(totals == 0, 0, terms / totals)


def propagate(x, senders, receivers, num_segments=None, weights=None, combiner="sum"):
    size = len(x) if num_segments is None else num_segments
    senders = _in_range(senders, len(x))
    receivers = np.where(senders < len(x), _in_range(receivers, size), size)
    messages = _widened(gather(x, senders))
    with np.errstate(all="ignore"):
        if weights is not None:
            messages = messages * _widened(weights)[(..., *[None] * (x.ndim - weights.ndim))]
        if combiner in ("max", "min"):
            messages = messages.astype(x.dtype)
        combine = {"sum": segment_sum, "mean": segment_mean, "max": segment_max, "min": segment_min}
        return combine[combiner](messages, receivers, size)


def edge_dot(x, y, senders, receivers):
    senders, receivers = _in_range(senders, len(x)), _in_range(receivers, len(y))
    return (_widened(gather(x, senders)) * _widened(gather(y, receivers))).sum(-1)


def sorted_order(ids, num_segments):
    return np.argsort(_in_range(ids, num_segments), kind="stable").astype(np.int32)


def unique(a, size, fill_value=None):
    """The values, the indices, the inverse and the counts."""
    values, index, inverse, counts = np.unique(a, True, True, True)
    fills = (values[:1] if fill_value is None else [fill_value], index[:1] if a.size else [0], [0])
    values, index, counts = (
        np.concatenate([x, np.repeat(np.asarray(fill, x.dtype), size)])[:size]
        for x, fill in zip((values, index, counts), fills, strict=True)
    )
    dtype = jax.dtypes.canonicalize_dtype(int)
    return values, *(x.astype(dtype) for x in (index, inverse.reshape(a.shape), counts))


def embedding_bag(
    table,
    indices,
    offsets=None,
    weights=None,
    combiner="sum",
    padding_index=None,
    mode="fill",
    fill_value=0,
):
    shape = indices.shape[:-1] if offsets is None else (len(offsets) - 1,)
    if offsets is None:
        offsets = np.arange(np.prod(shape, dtype=int) + 1) * indices.shape[-1]
    weights = np.ones(indices.size, int) if weights is None else _widened(weights).ravel()
    rows = _widened(gather(table, indices.ravel(), 0, mode, fill_value))
    out = np.zeros((len(offsets) - 1, *table.shape[1:]), rows.dtype)
    for bag, (begin, end) in enumerate(itertools.pairwise(offsets)):
        live = begin + np.flatnonzero(indices.ravel()[begin:end] != padding_index)
        factors = weights[live].astype(rows.dtype)
        if combiner == "max" and len(live):
            out[bag] = (factors * rows[live].T).T.max(0)
        else:
            out[bag] = np.tensordot(factors, rows[live], 1)
        if combiner == "mean":
            out[bag] /= max(len(live), 1)
    return out.reshape((*shape, *table.shape[1:]))


def mod(a, b, fmod=False):
    with np.errstate(all="ignore"):
        return (np.fmod if fmod else np.mod)(a, b)


def nonzero(x, size, fill_value=0):
    dtype = jax.dtypes.canonicalize_dtype(int)
    return tuple(np.append(i, [fill_value] * size)[:size].astype(dtype) for i in np.nonzero(x != 0))


def compress(condition, x, *, size, axis=None, fill_value=0):
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    return gather(x, nonzero(condition, size, x.shape[axis])[0], axis, fill_value=fill_value)


def strided_copy(x, shape, strides, offset=0):
    byte_strides = [stride * x.itemsize for stride in strides]
    return np.ndarray(
        shape, x.dtype, x.ravel().view(np.uint8), offset * x.itemsize, byte_strides
    ).copy()


def compress_gradient(condition, cotangent, length=None):
    """For an operand that has `length` rows, or as many as the condition."""
    kept = np.flatnonzero(condition)[: len(cotangent)]
    gradient = np.zeros((length or len(condition), *cotangent.shape[1:]), cotangent.dtype)
    gradient[kept] = cotangent[: len(kept)]
    return gradient
