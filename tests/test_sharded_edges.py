"""With the edges on four devices, each reduces its own, and only per-segment results cross."""

import re
from functools import partial

import jax
import numpy as np
import pytest

import jax_gpuops as ops
from checking import export_for_any_platform
from graphs import make_edges, nonzero_terms
from jax_gpuops._core import native
from meshes import collectives, make_mesh
from support import assert_close, custom_calls

NODES, COUNT = 7, 404


def segments(name, row):
    return lambda x, w, senders, receivers, **kw: getattr(ops, name)(
        w[(..., *row)], receivers, NODES, **kw
    )


def messages(combiner):
    return lambda x, w, *edges, **kw: ops.propagate(
        x, *edges, weights=w[..., 0], combiner=combiner, **kw
    )


# Each takes nodes, an array for each edge, senders and receivers.
USES = {
    **{
        f"segment_{kind}": segments(f"segment_{kind}", ())
        for kind in ("sum", "mean", "max", "min", "softmax")
    },
    **{f"narrow segment_{kind}": segments(f"segment_{kind}", [0]) for kind in ("mean", "max")},
    **{f"propagate {combiner}": messages(combiner) for combiner in ("sum", "mean", "max")},
    "edge_dot": lambda x, w, *edges, **_: ops.edge_dot(x, x, *edges),
}


def with_gradients(function, x, w, *edges):
    result, pull_back = jax.vjp(lambda x, w: function(x, w, *edges), x, w)
    return result, *pull_back(result)


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("mode", ["explicit", "shard_map"])
@pytest.mark.parametrize(("dtype", "groups"), [("f4", False), ("f2", True)])
def test_only_results_for_segments_cross_devices(name, mode, dtype, groups):
    operands = (
        nonzero_terms((NODES, 2, 8), dtype) / 8,
        nonzero_terms((COUNT, 2, 8), dtype, 1),
        *make_edges(COUNT, NODES, NODES, "uniform"),
    )
    expected = jax.jit(partial(with_gradients, USES[name]))(*operands)

    def function(x, w, *edges, **kw):
        return USES[name](
            x, w, *(ops.group_ids(ids, NODES) if groups else ids for ids in edges), **kw
        )

    specs = (jax.P(), *[jax.P("x")] * 3)
    if mode == "shard_map":
        out_specs = jax.P("x") if len(expected[0]) == COUNT else jax.P()
        function = jax.shard_map(
            partial(function, axis_name="x"), in_specs=specs, out_specs=out_specs
        )
    function = partial(with_gradients, function)
    with jax.set_mesh(make_mesh(mode, jax.devices("cpu"))):
        sharded = jax.device_put(operands, specs)
        compiled = jax.jit(function).lower(*sharded).compile()
        jax.tree.map(
            partial(assert_close, tolerance=1e-5 if dtype == "f4" else 2e-3),
            compiled(*sharded),
            expected,
        )
        lowered = (
            export_for_any_platform(function, *sharded).mlir_module() if native.handlers else ""
        )
    assert set(collectives(compiled.as_text())) == {"all-reduce"}
    for line in re.findall(r"= (.*?) all-reduce(?:-start)?\(", compiled.as_text()):
        assert not re.search(rf"\b({COUNT}|{COUNT // 4})\b", line)
    # No kernel sees more than its shard of the edges.
    assert not any(re.search(rf"[<x]{COUNT}x", line) for line in custom_calls(lowered).values())


def test_groups_made_for_another_sharding_still_give_the_right_values():
    data, (_, ids) = nonzero_terms((COUNT, 16), "f4"), make_edges(COUNT, NODES, NODES)
    cpus = jax.devices("cpu")
    with jax.default_device(cpus[0]):
        whole, expected = jax.device_get(
            (ops.group_ids(ids, NODES), ops.segment_sum(data, ids, NODES))
        )
    with jax.set_mesh(make_mesh("explicit", cpus)):
        np.testing.assert_array_equal(
            ops.segment_sum(*jax.device_put((data, whole), jax.P("x"))), expected
        )
        by_shard = jax.device_get(ops.group_ids(jax.device_put(ids, jax.P("x")), NODES))
    # On the kernels too, where there are any.
    np.testing.assert_array_equal(ops.segment_sum(data, by_shard), expected)
