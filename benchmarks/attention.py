"""relative_attention beside the fastest routes that JAX and PyTorch have to the same result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax

import jax_gpuops as ops
from benchmarks.measure import check, draw_inputs
from benchmarks.timing import microseconds
from benchmarks.torch_peer import time_torch, wants_torch
from benchmarks.workload import TOLERANCE, Input, show, values
from examples.fastconformer.plain_attention import plain_attention

COLUMNS = [
    "name",
    "ours",
    "portable",
    "floor",
    "xla",
    "torch",
    "x peer",
    "x peer, portable",
    "target",
    "met",
    "ours MB",
    "xla MB",
]
# Of the largest value. The peers round the position scores, and sum bias gradients, in bf16.
PEER_ERROR = 0.1
PORTABLE_ERROR = 0.04


@dataclass(frozen=True)
class AttentionWorkload:
    shape: tuple[int, int, int, int]
    trains: bool
    # Times the best peer's speed: on Hopper, and with the portable kernels.
    targets: tuple[float, float] | None = None
    window: int | None = None
    has_peers: bool = True  # Their memory is quadratic.

    @property
    def name(self) -> str:
        window = f", window {self.window}" if self.window else ""
        passes = "with gradients" if self.trains else "forward"
        return f"relative_attention {show(*self.shape)}{window}, {passes}"

    @property
    def inputs(self) -> list[Input]:
        """A cotangent, then query, key, value, positions and the biases."""
        _, frames, *head = self.shape
        return [
            values("bf16", *s) for s in [*[self.shape] * 4, (2 * frames - 1, *head), head, head]
        ]

    def jitted(self, attention: Callable[..., jax.Array], **options: Any) -> Callable[..., Any]:
        def forward(*arrays: jax.Array) -> jax.Array:
            return attention(
                *arrays[:4], content_bias=arrays[4], position_bias=arrays[5], **options
            )

        def run(cotangent: jax.Array, *arrays: jax.Array) -> list[jax.Array]:
            if not self.trains:
                return [forward(*arrays)]
            out, pull_back = jax.vjp(forward, *arrays)
            return [out, *pull_back(cotangent)]

        return jax.jit(run)


WORKLOADS = [
    AttentionWorkload((32, 376, 8, 128), False, (2.5, 2)),  # Parakeet, 30 s
    AttentionWorkload((8, 1500, 16, 64), False, (4, 3.3)),
    AttentionWorkload((1, 7500, 8, 128), False, (3, 2)),  # Parakeet, ten minutes
    AttentionWorkload((32, 376, 8, 128), True, (1.7, 1.3)),
    AttentionWorkload((8, 1500, 16, 64), True, (2.5, 2)),
    AttentionWorkload((1, 7500, 8, 128), True, (2, 1.5)),
    AttentionWorkload((61, 214, 4, 80), True),
    AttentionWorkload((1, 18000, 8, 128), True, has_peers=False),
    AttentionWorkload((1, 13500, 8, 128), True, window=256, has_peers=False),
    AttentionWorkload((1, 135000, 8, 128), True, window=256, has_peers=False),
]


def _without_positions(
    query: jax.Array, key: jax.Array, value: jax.Array, *_: Any, **__: Any
) -> jax.Array:
    return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")


def torch_attention(pads_positions: bool, *arrays: Any) -> Any:
    from torch.nn import functional

    query, key, value, positions, content_bias, position_bias = arrays
    _, frames, _, size = query.shape
    positions = functional.pad(positions, (0, 0, 0, 0, 0, int(pads_positions)))
    band = ((query + position_bias) * size**-0.5).transpose(1, 2) @ positions.permute(1, 2, 0)
    bias = band.flatten(2)[..., frames - 1 : -1].unflatten(2, (frames, -1))[..., :frames]
    # Without gradients, PyTorch faults on a bias that is a misaligned view.
    bias = bias if bias.requires_grad else bias.contiguous()
    by_head = (x.transpose(1, 2) for x in (query + content_bias, key, value))
    return functional.scaled_dot_product_attention(*by_head, bias).transpose(1, 2)


def _time_torch(
    workload: AttentionWorkload, inputs: list[jax.Array], expected: Any, peers: Sequence[str]
) -> float:
    import torch

    cotangent, *arrays = map(torch.from_dlpack, inputs)
    arrays = [x.requires_grad_(workload.trains) for x in arrays]

    def run(attention: Callable[..., Any]) -> list[Any]:
        out = attention(*arrays)
        return [out, *(torch.autograd.grad(out, arrays, cotangent) if workload.trains else ())]

    spellings = [partial(torch_attention, pads_positions) for pads_positions in (False, True)]
    verify = partial(check, f"{workload.name}, PyTorch", expected=expected, tolerance=PEER_ERROR)
    return time_torch(spellings, lambda f: partial(run, f), verify, peers)


def measure(workload: AttentionWorkload, peers: Sequence[str]) -> dict[str, Any]:
    inputs = draw_inputs(workload.inputs)
    row: dict[str, Any] = {"name": workload.name}
    expected = None

    def record(who: str, function: Any, error: float) -> None:
        nonlocal expected
        compiled = function.lower(*inputs).compile()
        expected = expected or compiled(*inputs)
        check(f"{workload.name}, {who}", compiled(*inputs), expected, error)
        time = microseconds(partial(compiled, *inputs))
        if time < row.get(who, float("inf")):
            row[who], row[f"{who} MB"] = time, compiled.memory_analysis().temp_size_in_bytes / 1e6

    ours = partial(workload.jitted, ops.relative_attention, local_window_size=workload.window)
    record("ours", ours(implementation="cuda"), 0)
    record("portable", ours(implementation="cuda_portable"), PORTABLE_ERROR)
    if not workload.has_peers:
        return row
    row["floor"] = microseconds(partial(workload.jitted(_without_positions), *inputs))
    for pads_positions in (False, True) if "xla" in peers else ():
        record("xla", workload.jitted(plain_attention, pads_positions=pads_positions), PEER_ERROR)
    if wants_torch(peers):
        row["torch"] = _time_torch(workload, inputs, expected, peers)
    if peer_times := [row[who] for who in ("xla", "torch") if who in row]:
        ratios = [min(peer_times) / row[who] for who in ("ours", "portable")]
        row["x peer"], row["x peer, portable"] = ratios
        if workload.targets:
            row["target"] = "{:g}x, {:g}x".format(*workload.targets)
            row["met"] = all(
                r * TOLERANCE >= t for r, t in zip(ratios, workload.targets, strict=True)
            )
    return row
