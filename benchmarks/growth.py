"""Time and temporary memory at ten times a benchmark's size, for each kind of kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax

import jax_gpuops as ops
from benchmarks.attention import AttentionWorkload
from benchmarks.measure import draw_inputs
from benchmarks.timing import microseconds
from benchmarks.workload import M
from benchmarks.workloads import booleans, diagonal, gather, layout, mod, scatter

FACTOR = 10
# Growth may pass the factor by this much, since the smaller size gets more help from L2.
SLACK = 1.25
COLUMNS = ["name", "ours", "x time", "MB", "x memory", "met"]


@dataclass(frozen=True)
class Growth:
    scaled: Callable[[int], Any]  # From a factor to a workload.

    @property
    def name(self) -> str:
        return f"tenfold {self.scaled(1).name}"


WORKLOADS = [
    Growth(scaled)
    for scaled in [
        lambda n: diagonal.both_ways("bf16", 64 * n, 376, 751, None, None)[0],
        lambda n: gather.gather("f32", (50257, 768), 65536 * n),
        lambda n: gather.gather("bf16", (16384 * n, 8192), 8192, axis=1),
        lambda n: mod.mod("i8", (256 * M * n,), (), None),
        lambda n: scatter.segment_sum("bf16", (M * n, 128), M * n, "Zipf"),
        lambda n: scatter.segment_sum("f32", (1000,), 32 * M * n, "uniform"),
        lambda n: scatter.segment_sum("f16", (M,), 64 * M * n, "uniform"),
        lambda n: booleans.logical_and((64 * n, 1, 2047), (2047, 2047), None),
        lambda n: booleans.reduction("any", (16384 * n, 12007), 0, None),
        lambda n: booleans.compress(None, n),
        lambda n: layout.transpose("bf16", (16384 * n, 8192), (1, 0), None),
        lambda n: layout.concatenate("bool", (65536 * n,), (1001, 37, 3000), (), None),
        lambda n: AttentionWorkload((32 * n, 376, 8, 128), trains=True),
    ]
]


def _cost(workload: Any) -> tuple[float, int]:
    is_attention = isinstance(workload, AttentionWorkload)
    function = workload.jitted(ops.relative_attention) if is_attention else jax.jit(workload.ours)
    inputs = draw_inputs(workload.inputs)
    compiled = function.lower(*inputs).compile()
    return microseconds(partial(compiled, *inputs)), compiled.memory_analysis().temp_size_in_bytes


def measure(growth: Growth) -> dict[str, Any]:
    with jax.enable_x64():
        (time, memory), (more_time, more_memory) = (_cost(growth.scaled(n)) for n in (1, FACTOR))
    ratios = {"x time": more_time / time, "x memory": max(more_memory, 1) / max(memory, 1)}
    met = max(ratios.values()) <= FACTOR * SLACK
    return {"name": growth.name, "ours": more_time, "MB": more_memory / 1e6, **ratios, "met": met}
