"""What a query cannot see has no effect on its result or its gradient."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import attention_reference as reference
import jax_gpuops as ops
from attention_checks import BF16, assert_accurate, differentiate
from attention_reference import make_inputs

QUERIES, KEYS = 140, 160
STATIC_MASKS = {
    "lengths": {},
    "causal": {"is_causal": True},
    "window": {"local_window_size": (3, 0)},
    "chunks": {"chunk_size": 20, "left_chunks": 1},
}


@cache
def result_and_query_gradient(path, masks):
    @jax.jit
    def run(arrays, cotangent, lengths):
        def attend(query):
            options = STATIC_MASKS[masks] | lengths
            return ops.relative_attention(
                **arrays | {"query": query}, **options, implementation=path
            )

        out, pull_back = jax.vjp(attend, arrays["query"])
        return out, pull_back(cotangent)[0]

    return lambda *inputs: [np.float64(x) for x in run(*inputs)]


def used_positions(seen):
    """Which rows of the default table the pairs in `seen`, of shape (queries, keys), read."""
    queries, keys = np.nonzero(seen)
    return np.isin(np.arange(sum(seen.shape) - 1), len(seen) - 1 + keys - queries)


@pytest.mark.parametrize("masks", STATIC_MASKS)
@pytest.mark.parametrize(("dtype", "size"), [(BF16, 64), (np.float16, 128)])
@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    query=st.integers(0, QUERIES - 1),
    start=st.integers(0, 30),
    length=st.integers(100, KEYS),
    mean=st.sampled_from([0, 8]),
    magnitude=st.sampled_from([0.1, 0.25, 0.5, 1]),
)
def test_unseen_inputs_may_hold_any_finite_value(
    path, masks, dtype, size, seed, query, start, length, mean, magnitude
):
    """The replacements reach up to the dtype's largest value to the power `magnitude`."""
    arrays, cotangent = make_inputs(dtype, 1, QUERIES, KEYS, 2, size, seed=seed)
    arrays["key"] += mean
    lengths = {
        "key_value_seq_starts": np.int32([start]),
        "key_value_seq_lengths": np.int32([length]),
    }
    run = result_and_query_gradient(path, masks)
    before = run(arrays, cotangent, lengths)

    is_query = np.arange(QUERIES) == query
    seen = reference.seen(1, QUERIES, KEYS, **lengths, **STATIC_MASKS[masks])[0] & is_query[:, None]
    rng, largest = np.random.default_rng(seed), float(jnp.finfo(dtype).max) ** magnitude
    # Half of the time the other queries stay as they are, and so give the new keys their weight.
    others = [(arrays["query"][0], is_query), (cotangent[0], is_query)] * (seed % 2)
    for rows, is_seen in [
        (arrays["key"][0], seen.any(0)),
        (arrays["value"][0], seen.any(0)),
        (arrays["positions"], used_positions(seen)),
        *others,
    ]:
        rows[~is_seen] = rng.uniform(-largest, largest, rows[~is_seen].shape)
    after = run(arrays, cotangent, lengths)

    # Other rows can change when the running maximum is raised, and so how weights are rounded.
    for old, new in zip(before, after, strict=True):
        old, new = old[0, query], new[0, query]
        assert np.abs(new - old).max() <= 4 * float(jnp.finfo(dtype).eps) * (1 + np.abs(old).max())


@pytest.mark.parametrize(
    ("masks", "size"),
    [({"is_causal": True}, 1000), ({"local_window_size": (3, 0)}, 10000)],
    ids=str,
)
def test_large_last_key_costs_earlier_rows_no_accuracy(path, masks, size):
    arrays, cotangent = make_inputs(BF16, 1, 128, 128, 4, 64)
    arrays["query"][..., 0] = arrays["content_bias"][..., 0] = 0
    arrays["key"][:, 127] = arrays["query"][:, 127] / 2
    arrays["key"][:, 127, :, 0] = size
    arrays["value"][:, 127] *= 8
    actual = np.float64(differentiate(arrays, cotangent, path, **masks)[1])
    exact, plain = (
        reference.attend(arrays, cotangent, rounds_to=dtype, **masks)[1] for dtype in (None, BF16)
    )
    error, plain_error = (np.linalg.norm((x - exact)[:, :127]) for x in (actual, plain))
    assert error <= 2 * plain_error


@pytest.mark.parametrize(
    ("frames", "masks"),
    [
        (70, {"is_causal": True}),
        (200, {"local_window_size": (30, 5)}),
        (200, {"query_seq_lengths": [90], "key_value_seq_lengths": [140]}),
        (
            16,
            {
                "chunk_size": 8,
                "left_chunks": 0,
                "query_seq_lengths": [10],
                "key_value_seq_starts": [5],
                "key_value_seq_lengths": [11],
            },
        ),
    ],
    ids=["causal", "window", "lengths", "parts of chunks"],
)
def test_unused_positions_may_hold_anything(path, frames, masks):
    arrays, cotangent = make_inputs(BF16, 1, frames, frames, 2, 64)
    is_used = used_positions(reference.seen(1, frames, frames, **masks)[0])
    positions = np.where(is_used[:, None, None], arrays["positions"], np.array(np.nan, BF16))
    results = differentiate(arrays | {"positions": positions}, cotangent, path, **masks)
    assert_accurate(results, arrays, cotangent, **masks)


def test_nan_position_reaches_the_queries_that_use_it(path):
    arrays, _ = make_inputs(BF16, 1, 70, 70, 2, 64)
    arrays["positions"][69 - 50, 1, 3] = np.nan  # For the key 50 before the query, in head 1.
    out = ops.relative_attention(**arrays, is_causal=True, implementation=path)
    expected = (np.arange(70) >= 50)[:, None] & (np.arange(2) == 1)
    np.testing.assert_array_equal(np.isnan(np.float32(out[0])).any(-1), expected)
