"""Times random workloads of every function and its gradient, and lists the worst ratios first."""

import argparse
import json
import multiprocessing
import os
import re
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.sweep.cases import CASES, DIFFERENTIABLE
from benchmarks.sweep.trial import SMALL_BYTES, Plan, run_share
from benchmarks.table import print_table

COLUMNS = ["name", "MiB", "ours", "xla", "x xla", "limit", "met"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20, help="workloads for each function")
    parser.add_argument("--largest-mib", type=int, default=1024)
    parser.add_argument("--workers", type=int, default=1, help="processes that compile at once")
    parser.add_argument("--worst", type=int, default=10, help="how many rows to print")
    parser.add_argument("--json", type=Path, help="also write every row here")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    plans = [
        Plan(
            function,
            is_gradient,
            arguments.seed,
            number,
            arguments.count,
            arguments.largest_mib << 20,
        )
        for number in range(arguments.count)
        for function in CASES
        for is_gradient in [False, True][: 1 + (function in DIFFERENTIABLE)]
    ]
    plans = [plan for plan in plans if re.search(arguments.pattern, plan.name)]
    if not plans:
        raise SystemExit(f"no workload matches {arguments.pattern!r}")

    workers, context = arguments.workers, multiprocessing.get_context("spawn")
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(0.88 / workers)
    with context.Manager() as manager, ProcessPoolExecutor(workers, context) as pool:
        run = partial(run_share, manager.Barrier(workers), manager.Lock())
        rows = [
            row
            for share in pool.map(run, [plans[i::workers] for i in range(workers)])
            for row in share
        ]

    failures = [f"{row['name']}: {row['failure']}" for row in rows if "failure" in row]
    rows = sorted((row for row in rows if "failure" not in row), key=lambda row: -row["x xla"])
    print_table(COLUMNS, rows[: arguments.worst])
    met = sum(row["met"] for row in rows)
    print(f"\nseed {arguments.seed}: {met} of {len(rows)} are within their limits")
    if large := [1 / row["x xla"] for row in rows if row["MiB"] * 2**20 > SMALL_BYTES]:
        mean = statistics.geometric_mean(large)
        print(f"the {len(large)} above 32 MiB run at {mean:.2f}x XLA's speed, as a geometric mean")
    if arguments.json:
        arguments.json.write_text(json.dumps({"seed": arguments.seed, "rows": rows}, indent=1))
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
