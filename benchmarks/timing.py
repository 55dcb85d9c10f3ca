"""Wall-clock timing of asynchronous calls."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

QUEUES = 3
QUEUE_SECONDS = 0.03


def microseconds(
    call: Callable[[], Any],
    wait: Callable[[Any], Any] = jax.block_until_ready,
    seconds: float = QUEUE_SECONDS,
) -> float:
    """The time of one call in a queue of them: the median over a few queues."""

    def run_queue(length: int) -> float:
        start = time.perf_counter()
        for _ in range(length - 1):
            call()
        wait(call())
        return (time.perf_counter() - start) / length

    run_queue(1)
    length = max(3, round(seconds / run_queue(3)))
    return 1e6 * statistics.median(run_queue(length) for _ in range(QUEUES))


def copy_bytes_per_microsecond() -> float:
    """Bytes read and written by a large copy on the device."""
    source = jax.random.bits(jax.random.key(0, impl="rbg"), (1 << 28,), jnp.uint32)
    copy = jax.jit(jnp.copy)
    return 2 * source.nbytes / microseconds(lambda: copy(source))
