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


NODES = {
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
    assert cases
    for case in cases:
        (node,) = case.model.graph.node
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        function = functools.partial(NODES[node_type], **attributes, implementation=implementation)
        for inputs, (expected,) in case.data_sets:
            for call in (function, jax.jit(function)):
                assert_same_bits(call(*inputs), np.asarray(expected), any_nan=True)
