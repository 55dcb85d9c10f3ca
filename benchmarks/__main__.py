"""Prints Markdown tables of microseconds, and checks every result on the way."""

import argparse
import importlib.util
import json
import os
import re
from pathlib import Path
from typing import Any

# PyTorch shares the GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.5")

import jax

from benchmarks import attention, growth, small
from benchmarks.measure import measure
from benchmarks.table import print_table
from benchmarks.timing import copy_bytes_per_microsecond
from benchmarks.torch_peer import TORCH_PEERS, wants_torch
from benchmarks.workload import Workload
from benchmarks.workloads import WORKLOADS

PEERS = ["xla", *TORCH_PEERS]
LARGE_COLUMNS = ["name", "ours", "floor", "xla", "torch", "x floor", "x peer", "target", "met"]
SMALL_COLUMNS = ["name", "ours chained", "xla chained", "ours eager", "xla eager", "met"]


def parse_arguments() -> argparse.Namespace:
    has_torch = importlib.util.find_spec("torch") is not None and jax.default_backend() == "gpu"
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=PEERS if has_torch else ["xla"]
    )
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    arguments = parser.parse_args()
    if wants_torch(arguments.peers) and not has_torch:
        parser.error(f"the peers {' and '.join(TORCH_PEERS)} need PyTorch and a GPU")
    return arguments


def large_row(workload: Workload, peers: list[str], bandwidth: float) -> dict[str, Any]:
    times = measure(workload, peers)
    ours, floor = times["ours"], workload.floor_bytes / bandwidth
    row: dict[str, Any] = {"name": workload.name, **times, "floor": floor, "x floor": ours / floor}
    if peer_times := [time for who, time in times.items() if who != "ours"]:
        row["x peer"] = min(peer_times) / ours
        if target := workload.target:
            row |= {"target": str(target), "met": target.is_met(ours, floor, min(peer_times))}
    return row


def main() -> None:
    arguments = parse_arguments()
    tables = [
        (LARGE_COLUMNS, WORKLOADS, lambda w: large_row(w, arguments.peers, bandwidth)),
        (attention.COLUMNS, attention.WORKLOADS, lambda w: attention.measure(w, arguments.peers)),
        (growth.COLUMNS, growth.WORKLOADS, growth.measure),
        (SMALL_COLUMNS, small.CALLS, small.measure),
    ]
    names = [
        w.name for _, listed, _ in tables for w in listed if re.search(arguments.pattern, w.name)
    ]
    if not names:
        raise SystemExit(f"no workload matches {arguments.pattern!r}; --list prints the names")
    if arguments.list:
        print(*names, sep="\n")
        return

    device, bandwidth = jax.devices()[0].device_kind, copy_bytes_per_microsecond()
    print(f"{device}, jax {jax.__version__}, copy at {bandwidth / 1e6:.2f} TB/s; microseconds")
    rows = []
    for columns, listed, measure_row in tables:
        rows += print_table(columns, (measure_row(w) for w in listed if w.name in names))
    if arguments.json:
        run = {"device": device, "jax": jax.__version__, "bytes per microsecond": bandwidth}
        arguments.json.write_text(
            json.dumps({**run, "peers": arguments.peers, "rows": rows}, indent=1)
        )


if __name__ == "__main__":
    main()
