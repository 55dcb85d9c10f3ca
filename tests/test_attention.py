"""relative_attention's values and gradients, on every path that the machine has."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attention_reference as reference
import jax_gpuops as ops
import support
from attention_checks import BF16, KERNELS, assert_accurate, differentiate
from attention_reference import FLOATS, make_inputs
from jax_gpuops._ops.attention import kernels
from support import assert_close, assert_same_bits


def check(path, shape, *, dtype=BF16, rows=None, fewer=(1, 1, 1), **options):
    arrays, cotangent = make_inputs(dtype, *shape, rows=rows, fewer=fewer)
    results = differentiate(arrays, cotangent, path, **options)
    assert_accurate(results, arrays, cotangent, **options)


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize("size", [64, 128])
def test_full_context(path, dtype, size):
    check(path, (2, 203, 203, 2, size), dtype=dtype)


def test_batch_past_the_limit_of_a_grids_later_axes(path):
    check(path, (65537, 2, 2, 1, 8))


@pytest.mark.parametrize("size", [5, 8, 36, 72])
def test_smaller_heads(path, size):
    check(path, (2, 40, 40, 3, size))


@pytest.mark.parametrize(
    ("queries", "keys"),
    [
        (1, 1),
        (1, 300),
        (15, 33),
        (17, 31),
        (64, 65),
        (127, 64),
        (128, 128),
        (129, 63),
        (300, 2),
        (257, 450),
    ],
)
def test_lengths_around_tiles(path, queries, keys):
    check(path, (1, queries, keys, 2, 128 if queries % 2 else 64))


@pytest.mark.parametrize("fewer", [(2, 2, 1), (1, 1, 6), (6, 6, 3), (2, 3, 2)], ids=str)
def test_shared_heads(path, fewer):
    check(path, (3, 33, 50, 6, 64), fewer=fewer)


@pytest.mark.parametrize(
    ("rows", "offset"),
    [(140, None), (279, None), (33, 5), (400, 211), (60, -70), (1, 0), (90, 10**6), (0, 0)],
)
def test_positions_outside_count_as_zero(path, rows, offset):
    check(path, (2, 131, 140, 1, 64), rows=rows, **({} if offset is None else {"offset": offset}))


LENGTHS = {
    "query_seq_lengths": [260, 131, 0, 999],
    "key_value_seq_lengths": [300, 171, 64, -5],
    "key_value_seq_starts": [97, 0, -1, 3],
}
MASKS = {
    "causal": {"is_causal": True},
    "window": {"local_window_size": 37},
    "uneven window": {"local_window_size": (150, 3)},
    "own key": {"local_window_size": 0},
    "chunks": {"chunk_size": 20},
    "left chunks": {"chunk_size": 8, "left_chunks": 5},
    "own chunk": {"chunk_size": 40, "left_chunks": 0},
    "lengths": LENGTHS,
    "all": {
        **LENGTHS,
        "is_causal": True,
        "local_window_size": 90,
        "chunk_size": 10,
        "left_chunks": 7,
    },
}


@pytest.mark.parametrize("masks", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("size", [64, 128])
def test_masks(path, masks, size):
    check(path, (4 if "query_seq_lengths" in masks else 1, 260, 300, 1, size), **masks)


@pytest.mark.parametrize("masks", ["causal", "window", "left chunks"])
def test_masks_with_fewer_keys_than_queries(path, masks):
    check(path, (1, 290, 130, 1, 64), **MASKS[masks])


def test_masks_follow_jax_nn():
    arrays, _ = make_inputs(np.float32, 2, 21, 21, 2, 4)
    masks = {
        "is_causal": True,
        "local_window_size": (5, 2),
        "key_value_seq_lengths": np.int32([21, 18]),
    }
    masks["query_seq_lengths"] = np.int32([9, 20])
    inputs = [arrays[name] for name in FLOATS[:3]]
    with jax.default_matmul_precision("highest"):
        expected = jax.nn.dot_product_attention(*inputs, **masks)
        actual = ops.relative_attention(*inputs, 0 * arrays["positions"], **masks)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("size", [64, 128])
def test_padding_reaches_nothing(path, size):
    masks = {**LENGTHS, "is_causal": True}
    arrays, cotangent = make_inputs(BF16, 4, 260, 300, 1, size)
    seen = reference.seen(4, 260, 300, **LENGTHS, is_causal=True)
    expected = differentiate(arrays, cotangent, path, **masks)
    arrays["query"][~seen.any(2)] = cotangent[~seen.any(2)] = np.nan
    arrays["key"][~seen.any(1)], arrays["value"][~seen.any(1)] = np.inf, np.nan
    results = differentiate(arrays, cotangent, path, **masks)
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(np.float32(actual), np.float32(wanted))
        assert np.isfinite(np.float32(actual)).all()
    assert not np.float32(results[0])[~seen.any(2)].any()


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize(
    ("gain", "means"),
    [(8, {}), (1, {"key": 8, "positions": 8}), (4, {"key": 5, "positions": 5, "value": 20})],
    ids=["sharp", "large means", "both"],
)
def test_hard_inputs(path, dtype, gain, means):
    arrays, cotangent = make_inputs(dtype, 1, 150, 150, 12, 64)
    arrays["query"] *= gain
    for name, mean in means.items():
        arrays[name] += mean
    assert_accurate(differentiate(arrays, cotangent, path), arrays, cotangent)


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize("masks", [{}, {"is_causal": True}], ids=["full", "causal"])
def test_large_means_cancel_in_every_head(path, dtype, masks):
    # With one head, the mean makes a bias gradient's error a single random number.
    if path == "xla" and support.HAS_GPU:
        pytest.skip("on a GPU, XLA rounds as the plain computation does, and has its own number")
    for seed in range(6):
        arrays, cotangent = make_inputs(
            dtype, 1, 150, 150, 1, 128, rows=150 if masks else None, seed=seed
        )
        arrays["key"] += 8
        arrays["positions"] += 8
        assert_accurate(differentiate(arrays, cotangent, path, **masks), arrays, cotangent, **masks)


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize("rise", [-9, 1, 4, 9])
def test_logits_that_rise_along_the_keys(path, dtype, rise):
    """By this much every 64 keys, so that the running peak is stale for some steps, or for none."""
    arrays, cotangent = make_inputs(dtype, 1, 70, 450, 3, 64)
    arrays["query"][..., 0], arrays["content_bias"][..., 0] = 8, 0
    arrays["key"][..., 0] = np.arange(-225, 225)[:, None] * rise / 64
    assert_accurate(differentiate(arrays, cotangent, path), arrays, cotangent)


@pytest.mark.parametrize("shape", [(331, 3, 3, 1, 8), (67, 130, 9, 1, 8)], ids=str)
def test_more_strips_than_copies_of_the_positions_gradient(path, shape):
    check(path, shape)


@pytest.mark.parametrize("ignored", [np.s_[64:], np.s_[::2], np.s_[1::2]], ids=str)
def test_large_keys_that_get_no_weight_cost_no_accuracy(path, ignored):
    arrays, cotangent = make_inputs(BF16, 1, 70, 320, 6, 64)
    arrays["query"][..., 0], arrays["content_bias"][..., 0] = 8, 0
    arrays["key"][:, ignored, :, 0] = -500
    assert_accurate(differentiate(arrays, cotangent, path), arrays, cotangent)


def test_traced_scale_keeps_large_gradients_in_range(path):
    arrays, cotangent = make_inputs(np.float16, 1, 150, 150, 2, 128)
    cotangent *= 1000
    results = jax.jit(lambda scale: differentiate(arrays, cotangent, path, scale=scale))(128**-0.5)
    assert_accurate(results, arrays, cotangent)


@pytest.mark.parametrize("scale", [4.0, -4.0])
def test_traced_scale_keeps_large_queries_in_range(path, scale):
    arrays, cotangent = make_inputs(np.float16, 1, 70, 70, 2, 64)
    arrays["query"][..., 0] = 6000
    for name in ("key", "positions"):
        arrays[name] /= 32
        arrays[name][..., 0] = 0
    cotangent /= 64
    traced = jax.jit(lambda scale: differentiate(arrays, cotangent, path, scale=scale))(scale)
    assert_accurate(traced, arrays, cotangent, scale=scale)
    for actual, static in zip(
        traced, differentiate(arrays, cotangent, path, scale=scale), strict=True
    ):
        assert_close(actual, np.asarray(static), 2e-3)


@pytest.mark.parametrize(
    ("dtype", "gains"),
    [(BF16, {"query": 2.0**20}), (np.float16, {"query": 200, "key": 200})],
    ids=["bf16", "f16"],
)
def test_rows_with_all_their_weight_on_one_key(path, dtype, gains):
    arrays, cotangent = make_inputs(dtype, 1, 128, 128, 2, 64)
    for name, gain in gains.items():
        arrays[name] *= gain
    # Each query has a key that it prefers by far, so that f32's rounding of logits decides nothing.
    arrays["key"] += (arrays["query"] * (gains.get("key", 1) / gains["query"])).astype(dtype)
    results = differentiate(arrays, cotangent, path)
    assert_accurate(results, arrays, cotangent)
    assert not any(np.float32(results[i]).any() for i in (1, 2, 4, 5, 6))


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize("gain", [16, 64, 256])
def test_bound_holds_for_logits_up_to_1000(path, dtype, gain):
    arrays, cotangent = make_inputs(dtype, 1, 256, 256, 8, 64)
    arrays["query"] *= gain
    assert_accurate(differentiate(arrays, cotangent, path), arrays, cotangent)


@pytest.mark.gpu
def test_gradient_of_a_clamped_table_in_f32():
    """The positions repeat a small table's rows, whose gradients are sums of very many terms."""
    arrays, cotangent = make_inputs(np.float32, 2, 1500, 1500, 4, 64, fewer=(1, 1, 4))
    table, rows = arrays["positions"][:73, 0], np.clip(np.arange(-1499, 1500), -64, 8) + 64
    arrays["positions"] = table[rows][:, None]

    def attend(table):
        return ops.relative_attention(**arrays | {"positions": table[rows][:, None]})

    with jax.default_matmul_precision("highest"):
        (actual,) = jax.jit(lambda table: jax.vjp(attend, table)[1](cotangent))(table)
    expected = np.zeros(table.shape)
    np.add.at(expected, rows, reference.attend(arrays, cotangent)[4][:, 0])
    assert_close(actual, np.float32(expected), 1e-4)


def test_huge_logits_pick_one_key(path):
    arrays, cotangent = make_inputs(BF16, 1, 70, 70, 1, 64)
    arrays["query"] *= 2.0**40
    results = differentiate(arrays, cotangent, path)
    assert_same_bits(results[0], reference.attend(arrays, cotangent)[0].astype(BF16))
    assert all(np.isfinite(np.float32(x)).all() for x in results)


@pytest.mark.parametrize("scale", [1.0, -0.25, 0.0])
def test_any_scale(path, scale):
    check(path, (1, 40, 70, 2, 16), scale=scale, is_causal=True)


@pytest.mark.parametrize(
    "shape", [(0, 5, 5, 2, 8), (2, 0, 5, 2, 8), (2, 5, 0, 2, 8), (2, 5, 5, 2, 0)], ids=str
)
def test_empty(path, shape):
    arrays, cotangent = make_inputs(BF16, *shape)
    results = differentiate(arrays, cotangent, path)
    for result, like in zip(results, [cotangent, *arrays.values()], strict=True):
        np.testing.assert_array_equal(np.float32(result), np.zeros(like.shape), strict=False)
        assert result.shape == like.shape


@pytest.mark.parametrize("query_tiles", [1, 2, 4, 13])
@pytest.mark.parametrize(
    "masks",
    [{}, {"local_window_size": 20, "query_seq_lengths": [300, 100]}],
    ids=["full", "masked"],
)
def test_gradients_across_slabs(path, query_tiles, masks):
    if path == "xla":
        pytest.skip("only the kernels have slabs")
    with kernels.small_slabs(query_tiles):
        check(path, (2, 300, 310, 4, 64 if masks else 72), fewer=(2, 2, 1), **masks)


@pytest.mark.gpu
@pytest.mark.parametrize("path", KERNELS)
def test_same_bits_on_every_run(path):
    arrays, cotangent = jax.device_put(make_inputs(BF16, 9, 700, 700, 4, 128, fewer=(2, 2, 4)))
    attend = partial(
        ops.relative_attention,
        dropout_rate=0.1,
        dropout_key=jax.random.key(0),
        implementation=path,
    )
    run = jax.jit(lambda arrays: jax.vjp(lambda arrays: attend(**arrays), arrays)[1](cotangent))
    runs = {
        b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(run(arrays))) for _ in range(20)
    }
    assert len(runs) == 1


def dropout_mask(path, batch, queries, keys, heads, **dropout):
    """Read off equal weights, with values that copy 128 keys' weights at a time."""
    zeros = np.zeros((batch, queries, heads, 128), BF16)
    pieces = []
    for first in range(0, keys, 128):
        value = np.broadcast_to(np.eye(keys, 128, -first, BF16)[:, None], (batch, keys, heads, 128))
        pieces.append(
            ops.relative_attention(zeros, value, value, value[0], implementation=path, **dropout)
        )
    return np.float32(jnp.concatenate(pieces, -1))[..., :keys].swapaxes(1, 2) != 0


@pytest.mark.parametrize("size", [64, 128])
def test_dropout_is_the_same_in_both_directions(path, size):
    dropout = {"dropout_rate": 0.3, "dropout_key": jax.random.key(size)}
    arrays, cotangent = make_inputs(BF16, 2, 140, 150, 2, size)
    kept = dropout_mask("xla", 2, 140, 150, 2, **dropout) / 0.7
    results = differentiate(arrays, cotangent, path, local_window_size=70, **dropout)
    assert_accurate(results, arrays, cotangent, local_window_size=70, kept=kept)


def test_dropout_draws_independent_bits(path):
    masks = np.stack(
        [
            dropout_mask(path, 2, 256, 256, 2, dropout_rate=0.25, dropout_key=key)
            for key in (jax.random.key(0), jax.random.PRNGKey(1))
        ]
    )
    assert masks.mean() == pytest.approx(0.75, abs=0.003)
    shifts = [(axis, 1) for axis in range(3)] + [(axis, 2**n) for axis in (3, 4) for n in range(8)]
    for axis, shift in shifts:
        assert (masks & np.roll(masks, shift, axis)).mean() == pytest.approx(0.75**2, abs=0.005)
