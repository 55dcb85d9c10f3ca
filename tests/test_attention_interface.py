"""relative_attention's arguments, batching and higher derivatives, and its fit to Parakeet."""

import math
import re
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import attention_reference as reference
import jax_gpuops as ops
from attention_reference import FLOATS, make_inputs
from support import assert_close, cuda_lowering, custom_calls, needs_cuda_build, spec

ARRAYS, COTANGENT = make_inputs(jnp.bfloat16, 2, 9, 13, 4, 8)
FORWARD, BACKWARD = "relative_attention_v1", "relative_attention_gradients_v1"


def attend(arrays, **options):
    return ops.relative_attention(**arrays, **options)


def gradients(arrays, cotangent, **options):
    return jax.vjp(partial(attend, **options), arrays)[1](cotangent)[0]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (
            {"query": np.zeros((9, 4, 8))},
            ValueError,
            r"query must have shape \(B, T, H, D\); got \(9",
        ),
        ({"query": np.zeros((2, 9, 4, 8), int)}, TypeError, "query must have a real float dtype"),
        ({"key": np.zeros((1, 13, 4, 8))}, ValueError, r"key must have shape \(2, S, 4 or"),
        ({"key": np.zeros((2, 13, 3, 8))}, ValueError, "key must have shape.*divisor"),
        ({"key": np.zeros((2, 13, 4, 8), complex)}, TypeError, "key must be castable"),
        ({"key": 1.0}, ValueError, "key must have shape"),
        ({"value": np.zeros((2, 12, 4, 8))}, ValueError, r"value must have shape \(2, 13,"),
        ({"positions": np.zeros((21, 4, 7))}, ValueError, "positions must have shape"),
        (
            {"positions": np.zeros((20, 4, 8))},
            ValueError,
            r"offset must be given.*\(13, 21, 25\); got 20",
        ),
        ({"content_bias": np.zeros(8)}, ValueError, r"content_bias must have shape \(4, 8\)"),
        ({"offset": [1]}, ValueError, r"offset must have shape \(\)"),
        ({"offset": 1.5}, TypeError, "offset must have an integer dtype"),
        ({"scale": [1.0]}, ValueError, "scale must be a real scalar"),
        ({"query_seq_lengths": [1]}, ValueError, r"query_seq_lengths must have shape \(2,\)"),
        (
            {"key_value_seq_starts": [0.0, 1.0]},
            TypeError,
            "key_value_seq_starts must have an integer",
        ),
        ({"is_causal": "yes"}, TypeError, "is_causal must be True or False"),
        (
            {"local_window_size": (2, -1)},
            ValueError,
            "local_window_size must be at least 0; got -1",
        ),
        (
            {"local_window_size": (1, 2, 3)},
            ValueError,
            "local_window_size may have at most 2 entries",
        ),
        ({"chunk_size": 0}, ValueError, "chunk_size must be at least 1"),
        ({"chunk_size": 3}, ValueError, "chunk_size must divide S - T, which is 4; got 3"),
        ({"chunk_size": 2, "left_chunks": -1}, ValueError, "left_chunks must be at least 0"),
        ({"left_chunks": 1}, ValueError, "left_chunks=1 needs a chunk_size"),
        ({"dropout_rate": 0.1}, ValueError, "dropout_rate=0.1 needs a dropout_key"),
        ({"dropout_rate": 1.0}, ValueError, r"dropout_rate must be in \[0, 1\)"),
        ({"dropout_rate": "0.1"}, TypeError, "dropout_rate must be a static number"),
        (
            {"dropout_rate": 0.1, "dropout_key": 7},
            TypeError,
            "dropout_key must be one JAX random key",
        ),
    ],
)
def test_refusals(changes, error, message):
    with pytest.raises(error, match=f"relative_attention: {message}"):
        attend(ARRAYS | changes)


def test_too_long_a_sequence_is_refused():
    long = spec((1, 2**28 + 1, 1, 8), jnp.bfloat16)
    with pytest.raises(ValueError, match="query may have at most 268435456 rows"):
        jax.eval_shape(ops.relative_attention, long, long, long, spec(long.shape[1:]))


def test_ordinary_input_in_any_form(implementation):
    masks = {"query_seq_lengths": [9, 5], "key_value_seq_lengths": [13, 7], "offset": 3}
    expected = attend(ARRAYS, **masks, implementation=implementation)
    actual = attend(
        {
            **ARRAYS,
            "key": np.float64(ARRAYS["key"]).tolist(),
            "content_bias": np.float32(ARRAYS["content_bias"]),
        },
        query_seq_lengths=[2**40, 5],
        key_value_seq_lengths=jnp.uint8([255, 7]),
        offset=jnp.int8(3),
        local_window_size=[2**70, np.int64(99)],
        scale=np.float32(8**-0.5),
        implementation=implementation,
    )
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "mapped",
    [
        ("query",),
        ("key", "value"),
        ("positions",),
        ("content_bias",),
        ("offset",),
        ("scale",),
        ("query_seq_lengths",),
        FLOATS,
    ],
    ids=" ".join,
)
def test_vmap_inside_and_outside_the_gradient(implementation, mapped):
    inputs = {**ARRAYS, "offset": np.int32(8), "query_seq_lengths": np.int32([9, 4])}
    inputs["scale"] = np.float32(0.5)
    examples = [
        {**inputs, **{name: inputs[name] - inputs[name].dtype.type(n) for name in mapped}}
        for n in range(3)
    ]
    stacked = {**inputs, **{name: np.stack([x[name] for x in examples], -1) for name in mapped}}
    floats = {name: stacked.pop(name) for name in FLOATS}
    axes = [{name: -1 if name in mapped else None for name in x} for x in (floats, stacked)]

    def function(floats, integers):
        return attend(floats, **integers, implementation=implementation)

    def gradient(floats, integers):
        return gradients(floats, COTANGENT, **integers, implementation=implementation)

    out, pull_back = jax.vjp(lambda floats: jax.vmap(function, axes)(floats, stacked), floats)
    (summed,), each = (
        pull_back(np.stack([COTANGENT] * 3)),
        jax.vmap(gradient, axes)(floats, stacked),
    )
    exact = [
        reference.attend(x, COTANGENT, **{name: x[name] for name in stacked}) for x in examples
    ]
    exact_out, *exact_gradients = (np.stack(xs) for xs in zip(*exact, strict=True))
    assert_close(out, exact_out.astype(out.dtype), 0.02)
    for name, wanted in zip(FLOATS, exact_gradients, strict=True):
        assert_close(each[name], wanted.astype(out.dtype), 0.03)
        wanted = np.moveaxis(wanted, 0, -1) if name in mapped else wanted.sum(0)
        assert_close(summed[name], wanted.astype(out.dtype), 0.03)


def test_derivatives_of_any_order(x64):
    arrays, _ = make_inputs(np.float64, 2, 4, 6, 2, 3, fewer=(2, 2, 1))
    options = {
        "key_value_seq_starts": [0, 3],
        "is_causal": True,
        "dropout_rate": 0.2,
        "dropout_key": jax.random.key(0),
    }
    check_grads(
        jax.jit(lambda arrays, scale: attend(arrays, scale=scale, **options)),
        (arrays, 0.7),
        order=2,
    )


def test_padding_does_not_reach_the_gradient_of_the_scale():
    query = ARRAYS["query"].copy()
    query[1, 4:] = np.nan
    padded = partial(attend, {**ARRAYS, "query": query}, query_seq_lengths=[9, 4])
    assert np.isfinite(jax.grad(lambda scale: padded(scale=scale).sum())(0.3))


@needs_cuda_build
def test_export_of_gradients():
    def export(shape):
        rows = spec(jax.export.symbolic_shape(shape), jnp.bfloat16)
        function = jax.grad(lambda x: ops.relative_attention(x, x, x, x[0]).sum())
        waivers = [
            jax.export.DisabledSafetyCheck.custom_call(f"jax_gpuops_{t}")
            for t in (FORWARD, BACKWARD)
        ]
        return jax.export.export(jax.jit(function), platforms=["cuda"], disabled_checks=waivers)(
            rows
        )

    # Its scratch is more bytes than int32 can count.
    assert BACKWARD in custom_calls(export("b, 90000, 1, 64").mlir_module())
    for shape in ("2, t, 1, 64", "2, 9, h, 64"):
        with pytest.raises(ValueError, match="gradients need static lengths and heads"):
            export(shape)


def test_forward_mode_agrees_with_the_kernels():
    function = partial(attend, dropout_rate=0.5, dropout_key=jax.random.key(0))
    directions, _ = make_inputs(jnp.bfloat16, 2, 9, 13, 4, 8, seed=1)
    tangent = jax.jvp(function, [ARRAYS], [directions])[1]
    pulled_back = jax.vjp(function, ARRAYS)[1](tangent)[0]
    dots = [np.vdot(np.float64(pulled_back[name]), np.float64(directions[name])) for name in FLOATS]
    assert sum(dots) == pytest.approx((np.float64(tangent) ** 2).sum(), rel=0.02)


@needs_cuda_build
@pytest.mark.parametrize(
    ("dtype", "size", "gap"), [("f4", 64, "the dtype float32"), ("f2", 136, "heads of size 136")]
)
def test_what_no_kernel_covers(dtype, size, gap):
    arrays, _ = make_inputs(dtype, 1, 4, 4, 1, size)
    assert not custom_calls(cuda_lowering(attend, arrays))
    with pytest.raises(ValueError, match=f"implementation='cuda' has no kernel for {gap}"):
        cuda_lowering(partial(attend, implementation="cuda"), arrays)


@needs_cuda_build
def test_kernels_cover_first_order_reverse_mode():
    function = partial(attend, implementation="cuda")
    with pytest.raises(ValueError, match="no kernel for forward-mode derivatives"):
        cuda_lowering(lambda x: jax.jvp(function, [x], [x]), ARRAYS)
    with pytest.raises(ValueError, match="no kernel for derivatives of this order"):
        cuda_lowering(
            jax.hessian(lambda query: function({**ARRAYS, "query": query}).sum()), COTANGENT
        )


@needs_cuda_build
@pytest.mark.parametrize("window", [None, 256])
def test_no_buffer_is_quadratic(window):
    def largest(frames):
        rows, bias = spec((1, frames, 8, 128), jnp.bfloat16), spec((8, 128), jnp.bfloat16)
        arrays = dict(
            zip(FLOATS, [*[rows] * 3, spec((2 * frames - 1, 8, 128)), bias, bias], strict=True)
        )
        text = cuda_lowering(partial(gradients, local_window_size=window), arrays, rows)
        assert set(custom_calls(text)) == {FORWARD, BACKWARD}
        return max(
            math.prod(map(int, x.split("x"))) for x in re.findall(r"tensor<([\dx]+)x[a-z]", text)
        )

    assert largest(180_000) <= 10 * largest(18_000)


@needs_cuda_build
def test_gradient_of_vmap_keeps_one_copy_of_the_positions():
    def loss(positions, queries):
        return jax.vmap(lambda query: attend({**ARRAYS, "query": query, "positions": positions}))(
            queries
        ).sum()

    text = cuda_lowering(
        jax.grad(loss), ARRAYS["positions"], spec((1000, *COTANGENT.shape), jnp.bfloat16)
    )
    assert not re.search(r"1000x\S*x21x4x8x", text)
    results = custom_calls(text)[BACKWARD].split("->")[-1]
    assert "1000" not in re.findall(r"tensor<\S*xf32>", results)[0]


def test_dropout_mask_does_not_depend_on_the_batch_size(implementation):
    def kept(batch):
        zeros = jnp.zeros((batch, 16, 2, 16), jnp.bfloat16)
        # With these values, the result is the weights.
        value = zeros + jnp.eye(16, dtype=zeros.dtype)[:, None]
        options = {"dropout_rate": 0.5, "dropout_key": jax.random.key(0)}
        weights = ops.relative_attention(
            zeros, zeros, value, zeros[0], **options, implementation=implementation
        )
        return np.asarray(weights != 0)

    largest = kept(5)
    assert 0.4 < largest.mean() < 0.6
    for batch in (1, 2):
        np.testing.assert_array_equal(kept(batch), largest[:batch])


@pytest.mark.filterwarnings("ignore")  # From flax, torch and transformers.
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_layer_matches_parakeet(monkeypatch, import_peer, dtype):
    nnx = import_peer("flax.nnx")
    torch = import_peer("torch")
    parakeet = import_peer("transformers.models.parakeet.modeling_parakeet")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples/fastconformer")
    from encoder import SelfAttention, Size, sinusoids

    size, lengths = Size(heads=4, head_size=64, dtype=dtype), np.array([150, 97])
    ours, rng = SelfAttention(size, nnx.Rngs(0)), np.random.default_rng(0)
    config = parakeet.ParakeetEncoderConfig(
        hidden_size=size.width,
        num_attention_heads=size.heads,
        attention_bias=False,
        attn_implementation="eager",
    )
    theirs = parakeet.ParakeetEncoderAttention(config, 0).eval()

    def shared(parameter, scale):
        parameter[...] = jnp.asarray(scale * rng.standard_normal(parameter.shape), dtype)
        return torch.tensor(np.float32(parameter[...]))

    weights = {"bias_u": shared(ours.content_bias, 1), "bias_v": shared(ours.position_bias, 1)}
    linears = {
        "q": ours.query,
        "k": ours.key,
        "v": ours.value,
        "o": ours.out,
        "relative_k": ours.position,
    }
    for name, linear in linears.items():
        weights[f"{name}_proj.weight"] = shared(linear.kernel, size.width**-0.5).T
    theirs.load_state_dict(weights)

    x = rng.standard_normal((2, 150, size.width)).astype(dtype)
    frames, is_frame = torch.tensor(np.float32(x)), torch.tensor(np.arange(150) < lengths[:, None])
    with torch.no_grad():
        distances = parakeet.ParakeetEncoderRelPositionalEncoding(config)(frames)
        expected = theirs(frames, distances, is_frame[:, None, None])[0].numpy()
    no_cache = jnp.zeros((2, 0, size.heads, size.head_size), dtype)
    masked = partial(ops.relative_attention, key_value_seq_lengths=lengths)
    with jax.default_matmul_precision("highest"):
        actual = ours(x, sinusoids(150, 150, size), no_cache, no_cache, masked)[0]
    assert_close(actual, expected.astype(dtype), 1e-4 if dtype == np.float32 else 0.02)
