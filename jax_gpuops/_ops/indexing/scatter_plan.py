"""Asks the native planner for a scatter's scratch, which XLA must know beforehand."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

import jax
from jax import lax

from jax_gpuops._core import native
from jax_gpuops._core.arguments import is_symbolic
from jax_gpuops._core.custom_call import code
from jax_gpuops._core.shapes import with_size
from jax_gpuops._core.signature import Shape, Shaped, Signature, Size

# What is known of the indices. "all_zero" is for an indexed axis of size 1 that drops no entry, and
# "grouped" for one list as sort_ids returns it.
Order = Literal["any", "sorted", "all_zero", "unique", "grouped"]

# A symbolic size may be large, so the planner sees a problem of about 2 to this power times the
# size of its static part.
_STAND_IN_BITS = 24

# A bit for each strategy that the planner may choose.
_ALL = -1
_allowed = jax.make_user_context(_ALL)


def only_strategies(*names: str) -> AbstractContextManager[None]:
    """For tests and benchmarks: scatters that are compiled in this context use one of these."""
    return _allowed(sum(1 << native.module.scatter.strategies.index(name) for name in set(names)))


class Plan(NamedTuple):
    strategy: str | None  # None if there are no terms, or if no strategy can use their grouping.
    scratch_bytes: Size


def plan(
    signature: Signature,
    axis: int,
    order: Order,
    updates: Shaped,
    indices: Shaped,
    sources_and_weights: Sequence[Shaped] = (),
) -> Plan:
    """With `sources_and_weights`, the updates are a matrix whose rows those look up and scale."""
    scatter, out = native.module.scatter, signature.shape
    lists = lax.broadcast_shapes(*(x.shape for x in (indices, *sources_and_weights)))
    rows = with_size(updates.shape, axis, 1) if sources_and_weights else updates.shape
    terms = lax.broadcast_shapes(with_size(out, axis, 1), lists, rows)
    if 0 in terms:
        return Plan(None, 0)
    looked_up = [updates.shape[axis]] if sources_and_weights else []
    unknowns = sum(map(is_symbolic, (*terms, out[axis], *looked_up)))

    def known(shape: Shape) -> list[int]:
        return [2 << _STAND_IN_BITS // unknowns if is_symbolic(n) else n for n in shape]

    allowed = _allowed.value
    if unknowns and (sources_and_weights or is_symbolic(out[axis])):
        # Only some sizes would suit a table.
        allowed &= ~(1 << scatter.strategies.index("table"))
    chosen = scatter.plan(
        out=known(out),
        updates=known(updates.shape),
        indices=known(indices.shape),
        sources_and_weights=[known(x.shape) for x in sources_and_weights] or None,
        axis=len(out) - 1 - axis,
        itemsize=updates.dtype.itemsize,
        is_complex=updates.dtype.kind == "c",
        order=code("order", order),
        reduction=code("reduction", signature.reduction),
        allowed=allowed,
    )
    if chosen is None and order == "grouped":
        return Plan(None, 0)
    if chosen is None:
        raise ValueError(f"no allowed strategy can scatter terms of shape {terms} into {out}")
    strategy, scratch_bytes = chosen
    if unknowns:
        fixed_bytes, bytes_per_entry = scatter.scratch_bound(strategy)
        # All of a row that shares one index is one entry.
        entries = (n for a, n in enumerate(terms) if a == axis or lists[a] != 1 or out[a] == 1)
        scratch_bytes = fixed_bytes + bytes_per_entry * math.prod(entries)
    return Plan(scatter.strategies[strategy], scratch_bytes)


def call_options(
    signature: Signature, axis: int, order: Order, updates: Shaped, indices: Shaped, *lists: Shaped
) -> dict[str, Any]:
    """The scratch and the attributes from which the handler arrives at the same plan."""
    scratch_bytes = plan(signature, axis, order, updates, indices, lists).scratch_bytes
    override = {} if _allowed.value == _ALL else {"strategies": _allowed.value}
    # The order goes by the name "method", which exported programs store.
    return {"scratch_bytes": scratch_bytes, "method": code("order", order), **override}
