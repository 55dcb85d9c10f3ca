"""propagate and edge_dot: check their arguments and turn them into edges."""

from collections.abc import Hashable
from typing import get_args

import jax
import jax.numpy as jnp

from jax_gpuops._core import arguments, promotion, sharding
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.graph.edges import Edges, End
from jax_gpuops._ops.graph.messages import Combiner, combine_messages, in_real_parts, widen_float8
from jax_gpuops._ops.graph.primitives import MeshAxes, edge_products
from jax_gpuops._ops.grouping.grouped_ids import GroupedIds, as_grouped


def propagate(
    x: ArrayLike,
    senders: ArrayLike | GroupedIds,
    receivers: ArrayLike | GroupedIds,
    num_segments: int | None = None,
    *,
    weights: ArrayLike | None = None,
    combiner: Combiner = "sum",
    indices_are_sorted: bool = False,
    axis_name: Hashable | None = None,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[r] = combine(weights[e] * x[senders[e]] for each edge e with receivers[e] == r)`.

    The kernels never write the messages, at any order of derivative, and their sums have the
    guarantees of `scatter_add`. An edge with an end that is negative or past its axis is padding:
    it reaches no result or gradient, whatever its weight holds.

    Args:
      x: `(N, ...)`, a row for each node that sends.
      senders: `(E,)` integers in any order, or their `group_ids`.
      receivers: the same for the other end of each edge.
      num_segments: the static number of nodes that receive. The default is `N`, or the number that
        `receivers` was grouped for.
      weights: `(E,)`, or with more of the axes of `x`, counted from the front. For `x` of
        `(N, H, F)`, `(E, H)` weighs each head and `(E, H, F)` each channel. They have gradients.
      combiner: `"sum"`, `"mean"`, `"max"` or `"min"`, as the segment function of that name. The
        mean divides by the number of edges that are not padding.
      indices_are_sorted: as in `segment_sum`, of `receivers`.
      axis_name: as in `segment_sum`, for edges that are sharded.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array of shape `(num_segments,) + x.shape[1:]`, in the dtype of `weights * x`.

    Examples:
      >>> propagate([[1.0], [2.0], [4.0]], [0, 1, 2], [2, 2, 0], weights=[1.0, 10.0, 1.0]).tolist()
      [[4.0], [0.0], [21.0]]
    """
    choice = choose("propagate", implementation)
    if not isinstance(combiner, str) or combiner not in get_args(Combiner):
        raise ValueError(
            f"propagate: combiner must be one of {get_args(Combiner)}; got {combiner!r}"
        )
    x = _as_nodes("propagate", "x", x, 1)
    if weights is not None:
        weights = arguments.as_array("propagate", "weights", weights)
    if num_segments is None and not isinstance(receivers, GroupedIds):
        num_segments = x.shape[0]
    senders = as_grouped("propagate", "senders", senders, x.shape[0], size_name="len(x)")
    receivers = as_grouped("propagate", "receivers", receivers, num_segments, indices_are_sorted)
    mesh_axes = sharding.as_mesh_axes("propagate", axis_name)
    return _propagate(x, senders, receivers, weights, combiner, mesh_axes, choice)


def _as_nodes(function: str, name: str, value: ArrayLike, least_rank: int) -> jax.Array:
    arguments.check_one_array(function, name, value)
    x = arguments.as_array(function, name, value)
    if arguments.rank_of(x) < least_rank:
        axes = "one axis" if least_rank == 1 else f"{least_rank} axes"
        raise ValueError(f"{function}: {name} must have at least {axes}; got shape {jnp.shape(x)}")
    return x


def _check_edges(function: str, senders: GroupedIds, receivers: GroupedIds) -> None:
    if senders.ids.ndim != 1 or senders.ids.shape != receivers.ids.shape:
        raise ValueError(
            f"{function}: senders and receivers must be flat and of one length; got shapes "
            f"{senders.ids.shape} and {receivers.ids.shape}"
        )


@jitted(4, 5, 6)
def _propagate(
    x: jax.Array,
    senders: GroupedIds,
    receivers: GroupedIds,
    weights: jax.Array | None,
    combiner: Combiner,
    mesh_axes: MeshAxes,
    choice: Choice,
) -> jax.Array:
    _check_edges("propagate", senders, receivers)
    head_axes = 0
    if weights is not None:
        weights = _spread_weights(weights, (*senders.ids.shape, *x.shape[1:]))
        x, weights = promotion.promote_all("propagate", x=x, weights=weights)
        is_per_channel = weights.ndim == x.ndim
        head_axes = 0 if is_per_channel else weights.ndim - 1
        weights = sharding.merge_axes(weights, 1, head_axes, weights.ndim - 1 - head_axes)
    if combiner == "mean":
        x, weights = jax.tree.map(promotion.to_inexact, (x, weights))
    check = arguments.check_real if combiner in ("max", "min") else arguments.check_summable
    check("propagate", "x", x.dtype)
    features = sharding.merge_axes(x, 1, head_axes, x.ndim - 1 - head_axes)
    edges = Edges(End.of(senders, features), End.of(receivers), weights)
    result = combine_messages(edges, combiner, choice, mesh_axes)
    return sharding.split_axes(
        result, result.shape[:1], x.shape[1 : 1 + head_axes], x.shape[1 + head_axes :]
    )


def _spread_weights(weights: jax.Array, messages: tuple[int, ...]) -> jax.Array:
    """In the shape of some first axes of the messages."""
    pairs = zip(weights.shape[1:], messages[1:], strict=False)
    if (
        weights.shape[:1] != messages[:1]
        or weights.ndim > len(messages)
        or any(n not in (1, full) for n, full in pairs)
    ):
        raise ValueError(
            f"propagate: weights must be shaped like the first axes of the messages {messages}; "
            f"got {weights.shape}"
        )
    while weights.ndim > 1 and weights.shape[-1] == 1:
        weights = weights.squeeze(-1)
    return jnp.broadcast_to(weights, messages[: weights.ndim])


def edge_dot(
    x: ArrayLike,
    y: ArrayLike,
    senders: ArrayLike | GroupedIds,
    receivers: ArrayLike | GroupedIds,
    *,
    indices_are_sorted: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[e] = sum(x[senders[e]] * y[receivers[e]], axis=-1)`, and 0 for padding.

    The kernels never write the gathered rows, at any order of derivative.

    Args:
      x: `(N, ..., F)`, a row for each node that sends.
      y: `(M, ..., F)`, a row for each node that receives.
      senders: as in `propagate`.
      receivers: as in `propagate`.
      indices_are_sorted: as in `propagate`. It spares the gradient of `y` a sort.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array of shape `(E,) + x.shape[1:-1]`, in the dtype of `x * y`.

    Examples:
      >>> x = [[1.0, 2.0], [3.0, 4.0]]
      >>> edge_dot(x, x, [0, 1, -1], [1, 1, 0]).tolist()
      [11.0, 25.0, 0.0]
    """
    choice = choose("edge_dot", implementation)
    x, y = _as_nodes("edge_dot", "x", x, 2), _as_nodes("edge_dot", "y", y, 2)
    senders = as_grouped("edge_dot", "senders", senders, x.shape[0], size_name="len(x)")
    receivers = as_grouped(
        "edge_dot", "receivers", receivers, y.shape[0], indices_are_sorted, "len(y)"
    )
    return _edge_dot(x, y, senders, receivers, choice)


@jitted(4)
def _edge_dot(
    x: jax.Array, y: jax.Array, senders: GroupedIds, receivers: GroupedIds, choice: Choice
) -> jax.Array:
    _check_edges("edge_dot", senders, receivers)
    if x.shape[1:] != y.shape[1:]:
        raise ValueError(
            f"edge_dot: x and y may differ in their first axis alone; got {x.shape} and {y.shape}"
        )
    x, y = promotion.promote_all("edge_dot", x=x, y=y)
    arguments.check_summable("edge_dot", "x", x.dtype)
    ends = (
        End.of(ids, sharding.merge_axes(nodes, 1, x.ndim - 2, 1))
        for ids, nodes in ((senders, x), (receivers, y))
    )
    dots = in_real_parts(
        lambda edges: edge_products(edges, True, choice), widen_float8(Edges(*ends))
    )
    return sharding.split_axes(dots.astype(x.dtype), dots.shape[:1], x.shape[1:-1], ())
