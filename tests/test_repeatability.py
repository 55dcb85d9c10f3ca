"""The order of a sum follows from the shapes and the ids alone, whatever the GPU."""

from functools import partial

import jax
import numpy as np
import pytest

import jax_gpuops as ops
import strategies
from support import assert_same_bits, random_array, skewed_ids

pytestmark = pytest.mark.gpu


def sums(size, count, *row, is_sorted=False):
    ids = skewed_ids("zipf", count, size)
    function = partial(ops.segment_sum, num_segments=size, indices_are_sorted=is_sorted)
    return function, random_array((count, *row), "f4"), np.sort(ids) if is_sorted else ids


def bags(count, length, width, *, is_ragged=False):
    """The result and both gradients."""
    ids = skewed_ids("zipf", count * length, 20_011).reshape(-1 if is_ragged else (count, length))
    offsets = np.arange(count + 1) * length if is_ragged else None

    def function(table, weights, ids):
        bag = partial(ops.embedding_bag, indices=ids, offsets=offsets)
        result, pull_back = jax.vjp(lambda x, w: bag(x, weights=w), table, weights)
        return result, pull_back(result)

    return function, random_array((20_011, width), "f4"), random_array(ids.shape, "f4"), ids


def along_axis(*shape):
    ids = skewed_ids("zipf", np.prod(shape), shape[1]).reshape(shape)
    data = random_array(shape, "f4")
    return partial(ops.scatter_add_along_axis, axis=1), data, ids, data


def attention_layer(width):
    """The result and its gradient."""

    def layer(x, senders, receivers):
        scores = ops.segment_softmax(ops.edge_dot(x, x, senders, receivers), receivers, len(x))
        return ops.propagate(x, senders, receivers, weights=scores)

    def function(x, *edges):
        result, pull_back = jax.vjp(lambda x: layer(x, *edges), x)
        return result, pull_back(result)

    edges = (skewed_ids("zipf", 300_007, 20_011, seed) for seed in (1, 2))
    return function, random_array((20_011, 2, width), "f4"), *edges


# All are large enough to be shared among many blocks.
CASES = {
    "table": (lambda: sums(300, 3_000_017, 3), ["table"]),
    "table in ranges": (lambda: sums(40_009, 300_007), ["table"]),
    "many tables": (lambda: along_axis(30, 1009, 40), ["table"]),
    "partition": (lambda: sums(300_007, 3_000_017), ["partition"]),
    "partition of rows": (lambda: sums(30_011, 700_001, 7), ["partition"]),
    "sort": (lambda: sums(20_011, 300_007, 24), ["sort"]),
    "sort by CUB": (lambda: sums(300_007, 2**21 + 1, 9), ["sort"]),
    "presorted": (lambda: sums(20_011, 300_007, 24, is_sorted=True), ["presorted"]),
    "few": (lambda: sums(20_011, 200, 2048), ["few"]),
    "short bags": (lambda: bags(9001, 20, 64), ["bags", "sort"]),
    "long bags": (lambda: bags(5, 30_011, 40), ["presorted", "sort"]),
    "graph": (lambda: attention_layer(24), []),
    "ragged bags": (lambda: bags(300, 700, 40, is_ragged=True), ["presorted", "sort"]),
}


@pytest.mark.parametrize("name", CASES)
def test_same_bits_within_the_limits_of_any_gpu(emulate, name):
    make, names = CASES[name]
    function, *operands = make()
    function, operands = jax.jit(function), jax.device_put(operands)
    emulate()
    with strategies.only(*names), strategies.expecting(*names):
        expected = jax.block_until_ready(function(*operands))
        for gpu in ("a100", "l4", "rtx4090", "mig"):
            emulate(gpu)
            jax.tree.map(assert_same_bits, function(*operands), expected)
