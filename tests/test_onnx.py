"""The node test cases that the onnx package generates."""

import functools
import warnings

import jax
import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.case.node import collect_testcases

import jax_gpuops as ops
from support import assert_same_bits


def gather_elements(data, indices, axis=0, **keywords):
    return ops.take_along_axis(data, indices, axis, **keywords)


def concat(*arrays, **keywords):
    return ops.concatenate(arrays, **keywords)


def transpose(data, perm=None, **keywords):
    return ops.transpose(data, perm, **keywords)


def compress(data, condition, *, size, **keywords):
    return ops.compress(condition, data, size=size(keywords.get("axis", 0)), **keywords)


def nonzero(data, *, size, **keywords):
    return jax.numpy.stack(ops.nonzero(data, size=size(1), **keywords))


NODES = {
    "And": ops.logical_and,
    "Compress": compress,
    "Concat": concat,
    "NonZero": nonzero,
    "Not": ops.logical_not,
    "Or": ops.logical_or,
    "Transpose": transpose,
    "Where": ops.where,
    "Xor": ops.logical_xor,
    "Gather": ops.gather,
    "GatherElements": gather_elements,
    "Mod": ops.mod,
}


@functools.cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


@pytest.mark.xdist_group("onnx")
@pytest.mark.parametrize("node_type", NODES)
def test_node_cases(implementation, x64, node_type):
    cases = [c for c in all_cases() if [n.op_type for n in c.model.graph.node] == [node_type]]
    # JAX has no arrays of strings.
    cases = [c for c in cases if all(x.dtype != object for x in c.data_sets[0][0])]
    assert cases
    for case in cases:
        (node,) = case.model.graph.node
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        for inputs, (expected,) in case.data_sets:
            if node_type in ("Compress", "NonZero"):
                attributes["size"] = expected.shape.__getitem__
            function = functools.partial(
                NODES[node_type], **attributes, implementation=implementation
            )
            for call in (function, jax.jit(function)):
                assert_same_bits(call(*inputs), np.asarray(expected), any_nan=True)
