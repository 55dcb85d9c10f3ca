"""Attention and its gradients in float64 NumPy, exactly or with a half dtype's roundings."""

import numpy as np

FLOATS = ("query", "key", "value", "positions", "content_bias", "position_bias")


def make_inputs(dtype, batch, queries, keys, heads, size, *, rows=None, fewer=(1, 1, 1), seed=0):
    """The arrays in FLOATS, and a cotangent. `fewer` divides the heads of key, value, positions."""
    rng = np.random.default_rng(seed)
    rows = keys + queries - 1 if rows is None else rows
    shapes = [
        (batch, queries, heads, size),
        (batch, keys, heads // fewer[0], size),
        (batch, keys, heads // fewer[1], size),
        (rows, heads // fewer[2], size),
        (heads, size),
        (heads, size),
    ]
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in [*shapes, shapes[0]]]
    return dict(zip(FLOATS, arrays[:-1], strict=True)), arrays[-1]


def seen(
    batch,
    queries,
    keys,
    *,
    query_seq_lengths=None,
    key_value_seq_lengths=None,
    key_value_seq_starts=None,
    is_causal=False,
    local_window_size=None,
    chunk_size=None,
    left_chunks=None,
):
    """(batch, queries, keys) bools."""
    i, j = np.arange(queries)[:, None], np.arange(keys)
    place, mask = i + keys - queries, np.ones((batch, queries, keys), bool)
    if query_seq_lengths is not None:
        mask &= i < np.reshape(query_seq_lengths, (-1, 1, 1))
    if key_value_seq_lengths is not None:
        mask &= j < np.reshape(key_value_seq_lengths, (-1, 1, 1))
    if key_value_seq_starts is not None:
        mask &= j >= np.reshape(key_value_seq_starts, (-1, 1, 1))
    if is_causal:
        mask &= j <= place
    if local_window_size is not None:
        left, right = np.broadcast_to(local_window_size, 2)
        mask &= (place - left <= j) & (j <= place + right)
    if chunk_size is not None:
        behind = place // chunk_size - j // chunk_size
        mask &= (behind >= 0) & (left_chunks is None or behind <= left_chunks)
    return mask


def attend(arrays, cotangent, *, rounds_to=None, offset=None, scale=None, kept=1.0, **masks):
    """The result, then the gradients in the order of FLOATS.

    With `rounds_to`, every product's operands and every result are rounded to that dtype, and the
    logits and the softmax are not: a plain implementation at its most accurate. `kept` multiplies
    the weights.
    """

    def rounded(x):
        return x if rounds_to is None else x.astype(rounds_to).astype(np.float64)

    query, key, value, positions, u, v = (np.asarray(arrays[name], np.float64) for name in FLOATS)
    (batch, queries, heads, size), keys, rows = query.shape, key.shape[1], len(positions)
    scale = size**-0.5 if scale is None else scale
    row = (
        (queries - 1 if offset is None else offset) + np.arange(keys) - np.arange(queries)[:, None]
    )
    # The row past the end is zeros.
    row = np.broadcast_to(
        np.where((row >= 0) & (row < rows), row, rows), (batch, heads, *row.shape)
    )
    padded = np.pad(positions, [(0, 1), (0, 0), (0, 0)])

    def by_head(x):
        return np.repeat(x, heads // x.shape[-2], -2).swapaxes(-2, -3)

    def like(x, gradient):
        groups = x.shape[-2]
        split = gradient.reshape(
            *gradient.shape[:-3], groups, heads // groups, *gradient.shape[-2:]
        )
        return split.sum(-3).swapaxes(-2, -3)

    for_keys, for_positions = by_head(rounded(query + u)), by_head(rounded(query + v))
    band = for_positions @ by_head(padded).mT
    logits = scale * (for_keys @ by_head(key).mT + np.take_along_axis(band, row, -1))
    logits = np.where(seen(batch, queries, keys, **masks)[:, None], logits, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True, initial=-1e300))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1)
    applied, slope = rounded(weights * kept), by_head(np.asarray(cotangent, np.float64))

    to_weights = rounded(slope @ by_head(value).mT) * kept
    to_logits = scale * rounded(
        weights * (to_weights - (weights * to_weights).sum(-1, keepdims=True))
    )
    to_band = np.zeros_like(band)
    np.put_along_axis(to_band, row, to_logits, -1)
    to_for_keys, to_for_positions = (
        rounded(to_logits @ by_head(key)),
        rounded(to_band @ by_head(padded)),
    )
    results = [
        like(query, applied @ by_head(value)),
        like(query, to_for_keys + to_for_positions),
        like(key, to_logits.mT @ for_keys),
        like(value, applied.mT @ slope),
        like(padded, (to_band.mT @ for_positions).sum(0))[:-1],
        to_for_keys.sum((0, 2)),
        to_for_positions.sum((0, 2)),
    ]
    return [rounded(x) for x in results]
