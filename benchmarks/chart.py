"""Draws the README's chart from the JSON that `python -m benchmarks` writes."""

import argparse
import json
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

LABELS = {
    "relative_attention (1, 7500, 8, 128), forward": "attention, 7,500 frames",
    "relative_attention (1, 7500, 8, 128), with gradients": "the same with gradients",
    "take_along_axis f32 (8192, 8192), axis 0": "take_along_axis, axis 0",
    "segment_sum bf16 (128256, 4096), 32768 Zipf": "embedding gradient, Llama 3",
    "gather bf16 (16384, 8192), 8192 columns": "gather of columns",
    "compress f32 (64M,), half true, size 40M": "compress",
    "mod i8 (256M,) by scalar": "mod of int8",
    "embedding_bag bf16 (4M, 128), bags (65536, 32)": "embedding_bag",
    "diag_gather bf16 B=64 T=376 R=751": "diag_gather",
    "gather bf16 (128256, 4096), 32768 rows": "gather of rows, Llama 3",
    "segment_sum f32 (1M, 3), 8M uniform": "segment_sum of 3-wide rows",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    run = json.loads(arguments.json.read_text())
    speeds = {row["name"]: row.get("x peer") for row in run["rows"]}
    if missing := [name for name in LABELS if not speeds.get(name)]:
        raise SystemExit(f"{arguments.json} has no times beside a peer for {missing}")

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed"})
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    shown = [speeds[name] for name in LABELS]
    colours = ["#2a6fb0" if speed > 1.05 else "#9aa3ab" for speed in shown]
    axes.bar_label(axes.barh(list(LABELS.values()), shown, color=colours), fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"speed over the faster of XLA and PyTorch, {run['device']}")
    figure.savefig(arguments.image, metadata={"Date": None})


if __name__ == "__main__":
    main()
