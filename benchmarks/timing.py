"""Wall-clock timing of asynchronous calls."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

QUEUES = 3
QUEUE_SECONDS = 0.03


def microseconds_in_turns(
    calls: Sequence[Callable[[], Any]],
    wait: Callable[[Any], Any] = jax.block_until_ready,
    seconds: float = QUEUE_SECONDS,
) -> list[float]:
    """For each, the time of one call in a queue of them: the median over a few queues.

    Their queues alternate, so that a slow spell of the host falls on all alike.
    """

    def run_queue(call: Callable[[], Any], length: int) -> float:
        start = time.perf_counter()
        for _ in range(length - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / length

    for call in calls:
        run_queue(call, 1)
    lengths = [
        1 if run_queue(call, 1) > seconds else max(3, round(seconds / run_queue(call, 3)))
        for call in calls
    ]
    turns = [list(map(run_queue, calls, lengths)) for _ in range(QUEUES)]
    return [1e6 * statistics.median(times) for times in zip(*turns, strict=True)]


def microseconds(
    call: Callable[[], Any], wait: Callable[[Any], Any] = jax.block_until_ready
) -> float:
    return microseconds_in_turns([call], wait)[0]


def copy_bytes_per_microsecond() -> float:
    """Bytes read and written by a large copy on the device."""
    source = jax.random.bits(jax.random.key(0, impl="rbg"), (1 << 28,), jnp.uint32)
    copy = jax.jit(jnp.copy)
    return 2 * source.nbytes / microseconds(lambda: copy(source))
