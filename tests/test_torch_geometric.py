"""Layers of graph networks against PyTorch Geometric's, with the same weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
from support import assert_close, random_array, skewed_ids

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.xdist_group("torch_geometric"),
]
NODES, COUNT, WIDTH, HEADS, CHANNELS = 500, 9000, 24, 4, 8


def gcn(p, x, senders, receivers):
    degrees = ops.segment_sum(jnp.ones(COUNT), receivers, NODES)
    scales = jnp.where(degrees > 0, jnp.maximum(degrees, 1) ** -0.5, 0)
    weights = scales[senders] * scales[receivers]
    return ops.propagate(x @ p["lin.weight"].T, senders, receivers, weights=weights) + p["bias"]


def sage(combiner):
    def layer(p, x, senders, receivers):
        neighbours = ops.propagate(x, senders, receivers, combiner=combiner)
        neighbours = jnp.where(neighbours == -jnp.inf, 0, neighbours)
        return neighbours @ p["lin_l.weight"].T + p["lin_l.bias"] + x @ p["lin_r.weight"].T

    return layer


def gat(p, x, senders, receivers):
    x = (x @ p["lin.weight"].T).reshape(NODES, HEADS, CHANNELS)
    logits = ops.gather((x * p["att_src"]).sum(-1), senders) + ops.gather(
        (x * p["att_dst"]).sum(-1), receivers
    )
    weights = ops.segment_softmax(jax.nn.leaky_relu(logits, 0.2), receivers, NODES)
    return ops.propagate(x, senders, receivers, weights=weights).reshape(NODES, -1) + p["bias"]


LAYERS = {
    "GCN": (gcn, lambda nn: nn.GCNConv(WIDTH, 16, add_self_loops=False)),
    "GraphSAGE mean": (sage("mean"), lambda nn: nn.SAGEConv(WIDTH, 16)),
    "GraphSAGE max": (sage("max"), lambda nn: nn.SAGEConv(WIDTH, 16, aggr="max")),
    "GAT": (gat, lambda nn: nn.GATConv(WIDTH, CHANNELS, HEADS, add_self_loops=False)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_results_and_gradients(import_peer, name):
    torch, (ours, make) = import_peer("torch"), LAYERS[name]
    torch.manual_seed(0)
    layer = make(import_peer("torch_geometric.nn"))
    x = random_array((NODES, WIDTH), "f4")
    edges = np.stack([skewed_ids("uniform", COUNT, NODES, 2), skewed_ids("zipf", COUNT, NODES)])
    their_x = torch.tensor(x, requires_grad=True)
    theirs = layer(their_x, torch.tensor(edges).long())
    cotangent = random_array(theirs.shape, "f4", 1)
    theirs.backward(torch.tensor(cotangent))

    parameters = {key: value.detach().numpy() for key, value in layer.named_parameters()}
    with jax.default_matmul_precision("highest"):
        result, pull_back = jax.vjp(jax.jit(lambda p, x: ours(p, x, *edges)), parameters, x)
        to_parameters, to_x = pull_back(cotangent)
    assert_close(result, theirs.detach().numpy(), 1e-5)
    assert_close(to_x, their_x.grad.numpy(), 1e-4)
    for key, value in layer.named_parameters():
        assert_close(to_parameters[key], value.grad.numpy(), 1e-4)
