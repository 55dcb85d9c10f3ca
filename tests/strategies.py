"""Chooses a scatter's strategy, and observes which one ran."""

import contextlib

from jax_gpuops._core import native
from jax_gpuops._ops.indexing.scatter_plan import only_strategies

STRATEGIES = native.module.scatter.strategies if native.handlers else []

# (segments, updates, row shape, strategy), for each way in which a strategy holds a row.
PROBLEMS = {
    "table": (50, 999, (), "table"),
    "table in chunks": (300, 20011, (3,), "table"),
    "table in strips": (3001, 5003, (19,), "table"),
    "table in ranges": (60013, 30011, (2,), "table"),
    "partition": (70001, 100003, (), "partition"),
    "sparse elements": (200003, 9001, (), "sort"),
    "partition of rows": (30011, 20011, (3,), "partition"),
    "partition in strips": (9001, 12007, (7,), "partition"),
    "narrow rows": (100003, 5003, (3,), "sort"),
    "odd rows": (1009, 3001, (37,), "sort"),
    "aligned rows": (2003, 3001, (16,), "sort"),
    "wide rows": (101, 1501, (2, 264), "sort"),
    "few rows": (1009, 251, (37,), "few"),
}


def only(*names):
    """A build without CUDA has no strategies to choose among."""
    return only_strategies(*names) if STRATEGIES else contextlib.nullcontext()


def _counts():
    return [native.module.scatter.count_calls(i) for i in range(len(STRATEGIES))]


@contextlib.contextmanager
def expecting(*names):
    """Fails unless exactly these strategies run meanwhile. Wait for the results inside it."""
    before = _counts()
    yield
    ran = {name for name, old, new in zip(STRATEGIES, before, _counts(), strict=True) if new > old}
    assert ran == set(names), f"expected {names}, but {ran} ran"
