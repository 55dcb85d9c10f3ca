"""The operands of the graph primitives.

Every array is `(..., rows, heads, channels)`, where a row is a node or an edge. Ids have one head
and one channel, and weights may have one channel. Leading axes number examples, and broadcast.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import jax
import numpy as np
from jax import lax

from jax_gpuops._core import sharding
from jax_gpuops._core.signature import Shape, Size
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds, static

ROWS = -3

# The arrays in which a sum over the edges is linear.
Factor = Literal["senders", "receivers", "weights"]
FACTORS: tuple[Factor, ...] = ("senders", "receivers", "weights")


def _brief(value: Any) -> str:
    """Leaves out what is absent, so that a jaxpr stays readable."""
    items = ((field.name, getattr(value, field.name)) for field in fields(value))
    shown = (
        name if x is ... else f"{name}={x}" for name, x in items if x is not None and x is not False
    )
    return f"({', '.join(shown)})"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class End:
    """The senders or the receivers: their ids, what is known of those, and the nodes' arrays."""

    ids: Any
    size: Size = static()
    is_sorted: bool = static(default=False)
    sorted_ids: Any = None
    order: Any = None
    group_size: Size | None = static(default=None)
    features: Any = None
    # Only in the derivatives of a maximum or a minimum. One end has the features that it was taken
    # of. The other has its result, and `holds_extremum`.
    primal: Any = None
    holds_extremum: bool = static(default=False)

    __repr__ = _brief

    @classmethod
    def of(cls, grouped: GroupedIds, features: jax.Array | None = None) -> Self:
        def as_column(ids: jax.Array | None) -> jax.Array | None:
            return None if ids is None else sharding.merge_axes(ids, ids.ndim, 0, 0)

        return cls(
            as_column(grouped.ids),
            grouped.num_segments,
            grouped.is_sorted and grouped.ids.ndim == 1,
            as_column(grouped.sorted_ids),
            as_column(grouped.order),
            grouped.group_size,
            features,
        )

    @property
    def is_grouped(self) -> bool:
        """Whether `order` can be used. It cannot if the ids have since been sharded another way."""
        return self.order is not None and self.ids.shape[ROWS] == self.group_size


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Edges:
    """Stands for the sum, over all edges and columns, of the product of its three factors.

    Those are the features at each end and the weights. Each primitive is given two, and computes
    the derivative of that sum by the third. Segments have no senders: their data are the weights.
    If the ends have a `primal`, only the messages that tied for the extremum count.
    """

    senders: End | None
    receivers: End
    weights: Any = None
    primal_weights: Any = None

    __repr__ = _brief

    def factor(self, name: Factor) -> Any:
        if name == "weights":
            return self.weights
        end = getattr(self, name)
        return None if end is None else end.features

    def with_factor(self, name: Factor, value: Any) -> Self:
        if name != "weights":
            value = replace(getattr(self, name), features=value)
        return replace(self, **{name: value})

    def reversed(self) -> Self:
        assert self.senders is not None
        return replace(self, senders=self.receivers, receivers=self.senders)

    @property
    def has_ties(self) -> bool:
        return self.receivers.primal is not None

    @property
    def _first_factor(self) -> Any:
        return next(x for x in map(self.factor, FACTORS) if x is not None)

    @property
    def dtype(self) -> np.dtype:
        """Of the features. Weights for whole rows may be wider."""
        return self._first_factor.dtype

    @property
    def columns(self) -> Shape:
        """The heads and the channels."""
        return self._first_factor.shape[-2:]

    @property
    def count(self) -> Size:
        return self.receivers.ids.shape[ROWS]

    @property
    def examples(self) -> Shape:
        return lax.broadcast_shapes(*(x.shape[:ROWS] for x in jax.tree.leaves(self)))

    def node_positions(self) -> list[int]:
        """Which of the operands have a row for each node."""

        def marked(end: End | None) -> End | None:
            return end and replace(
                end, **{n: True for n in ("features", "primal") if getattr(end, n) is not None}
            )

        marks = jax.tree.leaves((marked(self.senders), marked(self.receivers)))
        return [position for position, mark in enumerate(marks) if mark is True]

    def structure(self) -> Self:
        """As a primitive's parameter: the same, with `...` for each operand."""
        return jax.tree.map(lambda _: ..., self)

    def filled(self, operands: Sequence[Any]) -> Self:
        """The inverse of `structure`."""
        return jax.tree.unflatten(jax.tree.structure(self), operands)
