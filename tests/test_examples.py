import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import jax_gpuops as ops
from attention_reference import make_inputs
from support import HAS_GPU

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_demo_names_the_implementation(capsys):
    assert run("demo.py", capsys).count("our CUDA kernel" if HAS_GPU else "the XLA lowering") == 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From flax and optax.
def test_embedding_model_learns_and_repeats(capsys, import_peer):
    import_peer("flax.nnx")
    ours, theirs = run("train_embedding.py", capsys).splitlines()[1:]
    assert ours.endswith("bit-identical")
    our_loss, their_loss = (float(line.split()[2].rstrip(",")) for line in (ours, theirs))
    assert our_loss == pytest.approx(their_loss, abs=1e-2)
    assert our_loss < 2.5  # Guessing gives ln 16 = 2.77.


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From optax.
def test_graph_attention_network_learns_and_repeats(capsys, import_peer):
    import_peer("optax")
    report = run("train_gat.py", capsys)
    assert report.endswith("bit-identical\n")
    assert float(report.split()[1].rstrip(",")) < 0.5  # A node's own features give about 1.6.


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From flax.
def test_encoder_agrees_with_jax_and_when_streaming(capsys, monkeypatch, import_peer):
    import_peer("flax.nnx")
    # The small model, on a GPU too. The example exits if a difference is too large.
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    with jax.default_matmul_precision("highest"):
        assert run("fastconformer", capsys).count("differ by") == 3


@pytest.mark.parametrize("masks", [{}, {"chunk_size": 2}, {"chunk_size": 2, "left_chunks": 0}])
def test_plain_attention_takes_our_options(masks):
    plain = runpy.run_path(str(EXAMPLES / "fastconformer/plain_attention.py"))["plain_attention"]
    arrays, _ = make_inputs(np.float32, 1, 6, 6, 2, 4)
    with jax.default_matmul_precision("highest"):
        results = [attend(**arrays, **masks) for attend in (plain, ops.relative_attention)]
    np.testing.assert_allclose(*results, atol=1e-5)


def test_sharded_embedding_needs_one_all_reduce(capsys):
    assert run("sharded_embedding.py", capsys).endswith("collectives: all-reduce\n")
