"""Checks and times PyTorch's spellings of a workload."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax

from benchmarks.timing import microseconds

TORCH_PEERS = ("torch", "torch-compile")


def wants_torch(peers: Sequence[str]) -> bool:
    return any(peer in peers for peer in TORCH_PEERS)


def _wait(result: Any) -> Any:
    import torch

    torch.accelerator.synchronize()
    return result


def time_torch(
    spellings: Iterable[Callable[..., Any]],
    bind: Callable[[Callable[..., Any]], Callable[[], Any]],
    verify: Callable[[Any], None],
    peers: Sequence[str],
) -> float:
    """The least microseconds of any spelling, eager or compiled as `peers` asks.

    `bind` gives a spelling its inputs, and `verify` gets its results as JAX arrays.
    """
    import torch

    times = []
    for eager in spellings:
        results = _wait(jax.tree.map(lambda x: x.detach().contiguous(), bind(eager)()))
        verify(jax.tree.map(jax.dlpack.from_dlpack, results))
        del results
        torch.compiler.reset()
        functions = {"torch": eager, "torch-compile": torch.compile(eager, dynamic=False)}
        times += [microseconds(bind(f), _wait) for peer, f in functions.items() if peer in peers]
    torch.cuda.empty_cache()
    return min(times)
