"""Times each scatter strategy where the planner chooses it, beside the best of the others.

    python -m benchmarks.strategies

A strategy earns its place by winning somewhere by 15%.
"""

from collections.abc import Callable
from functools import partial

import jax

import jax_gpuops as ops
from benchmarks.timing import microseconds
from jax_gpuops._core import native
from jax_gpuops._ops.indexing.scatter_plan import only_strategies

Case = tuple[Callable[..., jax.Array], *tuple[jax.Array, ...]]

_LEAST_WIN = 1.15
_KEY = jax.random.key(0)


def _sums(size: int, count: int, width: int, is_sorted: bool = False) -> Case:
    ids = jax.random.randint(_KEY, (count,), 0, size)
    function = partial(ops.segment_sum, num_segments=size, indices_are_sorted=is_sorted)
    return function, jax.random.normal(_KEY, (count, width)), ids.sort() if is_sorted else ids


def _bags(count: int, length: int, width: int) -> Case:
    ids = jax.random.randint(_KEY, (count, length), 0, 100_000)
    return ops.embedding_bag, jax.random.normal(_KEY, (100_000, width)), ids


def _unique_rows(count: int, width: int) -> Case:
    table = jax.numpy.zeros((count, width))
    function = partial(ops.scatter_add, unique_indices=True)
    return function, table, jax.random.permutation(_KEY, count), table


def _writes(size: int, count: int) -> Case:
    ids = jax.random.randint(_KEY, (count,), 0, size)
    return ops.scatter_set, jax.numpy.zeros(size), ids, jax.random.normal(_KEY, (count,))


_CASES: dict[str, tuple[str, Callable[[], Case]]] = {
    "table": ("16M elements into 1,000", lambda: _sums(1000, 1 << 24, 1)),
    "partition": ("16M elements into 1M", lambda: _sums(1 << 20, 1 << 24, 1)),
    "sort": ("1M rows of 128 into 100,000", lambda: _sums(100_000, 1 << 20, 128)),
    "presorted": ("1M sorted rows of 32 into 100,000", lambda: _sums(100_000, 1 << 20, 32, True)),
    "few": ("256 rows of 4,096 into 1,000", lambda: _sums(1000, 256, 4096)),
    "bags": ("65,536 bags of 8 rows of 64", lambda: _bags(65536, 8, 64)),
    "direct": ("1M unique rows of 16", lambda: _unique_rows(1 << 20, 16)),
    "winners": ("16M elements written into 1M", lambda: _writes(1 << 20, 1 << 24)),
}


def _time(strategy: str, case: Case) -> float | None:
    """None if the strategy cannot run the case."""
    function, *operands = case
    with only_strategies(strategy):
        try:
            compiled = jax.jit(function).lower(*operands).compile()
        except ValueError:
            return None
    return microseconds(lambda: compiled(*operands))


def main() -> None:
    print("| strategy | workload | time | next best | its time | wins by | met |")
    print("|---|---|--:|---|--:|--:|---|")
    strategies = native.module.scatter.strategies
    for strategy in strategies:
        workload, make = _CASES[strategy]
        case = make()
        times = {name: time for name in strategies if (time := _time(name, case))}
        own, rival = times.pop(strategy), min(times, key=times.__getitem__)
        win = times[rival] / own
        cells = [strategy, workload, f"{own:.0f}", rival, f"{times[rival]:.0f}", f"{win:.2f}x"]
        print("|", " | ".join([*cells, "yes" if win >= _LEAST_WIN else "no"]), "|")


if __name__ == "__main__":
    main()
