"""What Python and the handlers must agree on. None of these tests needs a GPU."""

import itertools
import re
from functools import partial

import jax
import numpy as np
import pytest

import jax_gpuops as ops
import strategies
from calls import every_call
from checking import check_calls, export_for_any_platform, run_on_cpu
from jax_gpuops._core import native
from jax_gpuops._core.signature import Signature
from jax_gpuops._ops.attention import problem as attention
from jax_gpuops._ops.indexing import scatter_plan
from strategies import PROBLEMS
from support import cuda_lowering, custom_calls, needs_cuda_build, spec

pytestmark = needs_cuda_build


def test_codes_that_exported_programs_store():
    assert native.module.codes == {
        "mode": {"fill": 0, "clip": 1, "wrap": 2, "drop": 3},
        "logic": {"and": 0, "or": 1, "xor": 2},
        "order": {"any": 2, "sorted": 3, "all_zero": 4, "unique": 5, "grouped": 6},
        "combiner": {"sum": 0, "mean": 1, "max": 2, "min": 3, "softmax": 4},
        "map": {"product": 0, "softmax": 1, "softmax_tangent": 2},
        "reduction": {"sum": 0, "max": 1, "min": 2, "last": 3},
        "path": {"best": 0, "portable": 1, "smallest": 2},
    }
    assert " ".join(native.module.graph_operands) == (
        "receivers senders order features weights at_receivers second "
        "ties_at_senders ties_at_receivers tie_weights"
    )


FLAGS, TABLE, IDS = spec((4,), bool), spec((4, 2)), spec((4,), "i4")
HEADS = *[spec((1, 4, 1, 8), "f2")] * 3, spec((7, 1, 8), "f2")


@pytest.mark.parametrize(
    ("function", "operands", "attribute"),
    [
        (ops.logical_and, (FLAGS, FLAGS), "logic = 0"),
        (ops.logical_or, (FLAGS, FLAGS), "logic = 1"),
        (ops.logical_xor, (FLAGS, FLAGS), "logic = 2"),
        (partial(ops.gather, mode="fill"), (TABLE, IDS), "mode = 0"),
        (partial(ops.gather, mode="clip"), (TABLE, IDS), "mode = 1"),
        (partial(ops.scatter_add, mode="wrap"), (TABLE, IDS, TABLE), "mode = 2"),
        (lambda *xs: ops.segment_sum(*xs, 9), (TABLE, IDS), "mode = 3"),
        (lambda *xs: ops.segment_sum(*xs, 9), (TABLE, IDS), "reduction = 0"),
        (lambda *xs: ops.segment_sum(*xs, 9), (TABLE, IDS), "method = 2"),
        (lambda *xs: ops.segment_sum(*xs, 9, True), (TABLE, IDS), "method = 3"),
        (ops.embedding_bag, (TABLE, IDS), "method = 4"),
        (ops.relative_attention, HEADS, "path = 0"),
        (partial(ops.relative_attention, implementation="cuda_portable"), HEADS, "path = 1"),
        (partial(ops.relative_attention, implementation="cuda_smallest"), HEADS, "path = 2"),
        (ops.all, (FLAGS,), "negate = true"),
        (ops.any, (FLAGS,), "negate = false"),
    ],
)
def test_calls_carry_their_codes(function, operands, attribute):
    (line,) = custom_calls(cuda_lowering(function, *operands)).values()
    assert re.search(rf"\b{attribute}\b", line)


def test_attention_kernels_cover_the_functions_limits():
    limits = native.module.attention
    assert limits.max_sequence == attention.MAX_SEQUENCE
    assert limits.max_heads == attention.MAX_HEADS
    assert limits.unlimited == attention.UNLIMITED


@every_call
def test_handlers_accept_what_python_stages_out(call):
    check_calls(call.function, *call.operands)


@pytest.mark.parametrize(
    ("condition", "y", "complaint"),
    [
        (np.zeros((4, 1), "f4"), np.zeros((4, 1), "f4"), "`condition` of shape \\(4\\)"),
        (np.zeros((4, 1), bool), np.zeros((3, 1), "f4"), "`y` of shape \\(3\\)"),
        (np.zeros((4, 1), bool), np.zeros((4, 1), "f2"), "`y` of shape \\(4\\)"),
    ],
)
def test_handler_errors_name_the_operand(condition, y, complaint):
    where = jax.ffi.ffi_call("jax_gpuops_where_v1", spec((4, 1)))
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"where: the buffer {complaint}"):
        run_on_cpu(where, condition, np.zeros((4, 1), "f4"), y)


def sums(size, count, *row, dtype="f4", is_sorted=False):
    function = partial(ops.segment_sum, num_segments=size, indices_are_sorted=is_sorted)
    return function, np.zeros((count, *row), dtype), np.zeros(count, "i4")


def bags(count, length, width):
    return ops.embedding_bag, np.zeros((99, width), "f4"), np.zeros((count, length), "i4")


def mapped_sums(examples, size, count, width):
    function, data, ids = sums(size, count, width)
    return jax.vmap(function, (0, None)), np.stack([data] * examples), ids


@pytest.mark.parametrize(
    ("make", "strategy"),
    [
        (lambda: sums(300, 200_003, 3), "table"),
        (lambda: sums(1500, 8192, 64), "table"),
        (lambda: mapped_sums(256, 500, 12000, 1), "table"),
        (lambda: sums(300_007, 2_000_003), "partition"),
        (lambda: sums(30_011, 300_007, 7), "partition"),
        # These are sorted by a call of their own.
        (lambda: sums(21696, 8192, 64), "presorted"),
        (lambda: sums(300_007, 2**21 + 1, 9, dtype="f2"), "presorted"),
        (lambda: mapped_sums(61, 14200, 16384, 5), "presorted"),
        (lambda: sums(20_011, 30_011, 72, is_sorted=True), "presorted"),
        (lambda: sums(20_011, 200, 2048), "few"),
        (lambda: bags(1000, 20, 64), "bags"),
        (lambda: bags(5, 3001, 40), "presorted"),
    ],
)
def test_scratch_suffices_for_the_planned_strategy(make, strategy):
    with strategies.expecting(strategy):
        check_calls(*make())


@pytest.mark.parametrize("name", PROBLEMS)
def test_override_reaches_the_handler(name):
    size, count, row, strategy = PROBLEMS[name]
    with strategies.only(strategy), strategies.expecting(strategy):
        check_calls(*sums(size, count, *row))


@pytest.mark.parametrize(
    ("size", "row", "is_sorted", "strategy"),
    [
        (300, (3,), False, "table"),
        (300_007, (), False, "partition"),
        (20_011, (16,), False, "sort"),
        (20_011, (16,), True, "presorted"),
    ],
)
def test_scratch_of_a_symbolic_count_suffices(size, row, is_sorted, strategy):
    function, *operands = sums(size, 3_000_017, *row, dtype="f2", is_sorted=is_sorted)
    (count,) = jax.export.symbolic_shape("count")
    specs = [spec((count, *x.shape[1:]), x.dtype) for x in operands]
    exported = export_for_any_platform(function, *specs)
    with strategies.expecting(strategy):
        run_on_cpu(exported.call, *operands)


def plan(size, count, width, dtype):
    signature = Signature((size, width), np.dtype(dtype))
    return scatter_plan.plan(signature, 0, "any", spec((count, width), dtype), spec((count, 1)))


def test_sort_scratch_holds_two_lists_of_pairs_whatever_the_rows_width():
    narrow, wide = (plan(10**7, 10**7, width, "f2") for width in (16, 1024))
    assert narrow == wide
    assert narrow.strategy == "sort"
    assert 16 * 10**7 <= narrow.scratch_bytes < 19 * 10**7


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 9, 128])
def test_scratch_is_within_the_manuals_bound(width, dtype):
    for size, count in itertools.product([10**2, 10**5, 10**6, 10**7], [10**3, 10**5, 10**8]):
        per_index = max(26, width * np.dtype(dtype).itemsize + 7) if width <= 8 else 18
        if (count + size) * width > 10**9 // 2:
            per_index = max(per_index, 34)
        bound = 33 * 2**20 + count * per_index + size * width // 16
        assert plan(size, count, width, dtype).scratch_bytes <= bound


@pytest.mark.parametrize(
    ("function", "operands", "parameters"),
    [
        (partial(ops.gather, fill_value=-1.5), (TABLE, IDS), ["fill=-1.5", "mode=fill"]),
        (ops.embedding_bag, (TABLE, IDS), ["fill=nan", "orders=('any', 'all_zero')"]),
        (
            partial(ops.propagate, combiner="max"),
            (TABLE, IDS, IDS),
            ["senders=(ids, size=4, features)"],
        ),
        (ops.logical_or, (FLAGS, FLAGS), ["connective=or"]),
        (partial(ops.relative_attention, is_causal=True), HEADS, ["left=None, right=0"]),
    ],
)
def test_parameters_are_readable_in_a_jaxpr(function, operands, parameters):
    text = str(jax.make_jaxpr(function)(*operands))
    for parameter in parameters:
        assert parameter in text
