"""What is staged out for a GPU. Only the tests marked `gpu` need one."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_gpuops as ops
from calls import CALLS, every_call
from jax_gpuops._core import native
from support import cuda_lowering, custom_calls, needs_cuda_build, spec

pytestmark = needs_cuda_build


def types_of(custom_call):
    return re.findall(r"tensor<(\S*?)>", custom_call.rsplit(" : ", 1)[1])


@every_call
def test_implementation_chooses_the_target(call):
    for implementation, targets in [(None, call.targets), ("cuda", call.targets), ("xla", [])]:
        function = jax.jit(partial(call.function, implementation=implementation))
        assert set(custom_calls(cuda_lowering(function, *call.operands))) == set(targets)
    assert all(f"jax_gpuops_{target}" in native.handlers for target in call.targets)


@pytest.mark.parametrize("name", CALLS)
def test_cpu_placement(name):
    call, function = CALLS[name], name.split()[0]
    operands = jax.device_put(call.operands, jax.devices("cpu")[0])
    call.check(call.function(*operands))
    message = f"^{function}: implementation='cuda' needs the computation placed on"
    with pytest.raises(ValueError, match=message):
        call.function(*operands, implementation="cuda")


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("where", lambda f, x: f(x, 1, 0)),
        ("logical_or", lambda f, x: f(x, x)),
        ("nonzero", lambda f, x: f(x)),
        ("compress", lambda f, x: f(x, x[:, None], 0, size=1)),
        ("allclose", lambda f, x: f(x, x, x)),
        ("embedding_bag", lambda f, x: f(x, [0], offsets=[0, 1], combiner="mean")),
        ("gather", lambda f, x: jax.jit(jax.grad(lambda x: f(x, 0)))(x)),
    ],
)
def test_borrowed_primitives_report_the_function_called(name, run):
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu), pytest.raises(ValueError, match=f"^{name}: implementation="):
        run(partial(getattr(ops, name), implementation="cuda"), jnp.ones(2))


@every_call
@pytest.mark.gpu
def test_compiled_program_calls_the_kernel(call):
    compiled = jax.jit(call.function).lower(*call.operands).compile()
    for target in call.targets:
        assert f'custom_call_target="jax_gpuops_{target}"' in compiled.as_text()


def test_every_handler_is_called():
    assert {f"jax_gpuops_{t}" for call in CALLS.values() for t in call.targets} == set(
        native.handlers
    )


def test_gather_shapes_and_attributes():
    take = partial(ops.gather, mode="wrap", fill_value=0x0102)
    line = custom_calls(cuda_lowering(take, spec((9, 4), "u2"), spec((2, 3), "i1")))["gather_v1"]
    assert types_of(line) == ["9x4x1xui16", "1x1x2x3x1x1xi8", "1x1x2x3x4x1xui16"]
    for attribute in ("axis = 1 :", "mode = 2 :", f"fill = dense<{0x0102010201020102}>"):
        assert attribute in line
    assert 'num_batch_dims = "4"' in line


def test_mod_expands_no_operand():
    text = cuda_lowering(partial(ops.mod, fmod=True), spec((5, 1)), spec((3,)))
    line = custom_calls(text)["mod_v1"]
    assert [np.prod([int(n) for n in t.split("x")[:-1]]) for t in types_of(line)] == [5, 3, 15]
    assert "fmod = true" in line


def test_vmap_is_one_call_on_the_table_as_it_is():
    text = cuda_lowering(
        jax.vmap(jax.vmap(ops.gather, (None, 0)), (None, 0)), spec((9, 4)), spec((2, 3, 5), "i4")
    )
    assert text.count("custom_call @") == 1
    assert types_of(custom_calls(text)["gather_v1"])[0] == "9x4x1xf32"
    assert "while" not in text


def test_vmap_over_an_inner_axis_moves_no_data():
    text = cuda_lowering(jax.vmap(ops.gather, (1, None), 1), spec((9, 4, 2)), spec((3,), "i4"))
    assert "transpose" not in text


@pytest.mark.parametrize(("chosen", "targets"), [(None, ["diag_scatter_v1"]), ("xla", [])])
def test_implementation_carries_over_to_the_gradient(chosen, targets):
    gradient = jax.grad(lambda x: ops.diag_gather(x, 2, 3, implementation=chosen).sum())
    assert list(custom_calls(cuda_lowering(gradient, spec((3, 5))))) == targets


@pytest.mark.parametrize(
    ("function", "operands", "gap"),
    [
        (ops.gather, (spec((4,), jnp.int4), spec((2,), "i4")), "the sub-byte dtype int4"),
        (ops.mod, (spec((2, 1) * 4 + (2,)), spec((1, 2) * 4 + (1,))), "9 axes after merging"),
    ],
)
def test_what_no_kernel_covers(function, operands, gap):
    assert not custom_calls(cuda_lowering(function, *operands))
    message = f"^{function.__name__}: implementation='cuda' has no kernel for {gap}"
    with pytest.raises(ValueError, match=message):
        cuda_lowering(partial(function, implementation="cuda"), *operands)


def bags_of_each(table, indices, **kw):
    """Maps each leading axis, and shares an operand where it has size 1."""
    if table.ndim == 1:
        return ops.embedding_bag(table, indices, **kw)
    axes = [None if len(x) == 1 else 0 for x in (table, indices)]
    operands = (x[0] if len(x) == 1 else x for x in (table, indices))
    return jax.vmap(partial(bags_of_each, **kw), axes)(*operands)


def add_ones(operand, indices, **kw):
    return ops.scatter_add_along_axis(operand, indices, 1, **kw)


@pytest.mark.parametrize("function", [ops.take_along_axis, add_ones, bags_of_each])
def test_indexed_axis_does_not_merge_with_a_batch_axis(function):
    data, indices = (2, 1, 2, 1, 2, 1, 2, 2, 3), (1, 2, 1, 2, 1, 2, 1, 2, 3)
    assert custom_calls(cuda_lowering(function, spec(data[1:]), spec(indices[1:], "i4")))
    operands = spec(data), spec(indices, "i4")
    assert not custom_calls(cuda_lowering(function, *operands))
    with pytest.raises(ValueError, match="no kernel for 9 axes after merging"):
        cuda_lowering(partial(function, implementation="cuda"), *operands)


def test_parts_of_complex_sums_count_as_an_axis():
    operands = spec((1, 2, 1, 2, 1, 2, 2, 3), "c8"), spec((2, 1, 2, 1, 2, 1, 2, 3), "i4")
    assert custom_calls(cuda_lowering(ops.take_along_axis, *operands))
    assert not custom_calls(cuda_lowering(add_ones, *operands))


@pytest.mark.parametrize(
    ("function", "target"),
    [(ops.gather, "scatter_add_v2"), (ops.embedding_bag, "weighted_row_sums_v2")],
)
def test_table_gradient_needs_no_wide_copy(function, target):
    table, indices = spec((50257, 768), jnp.bfloat16), spec((4096, 32), "i4")
    text = cuda_lowering(
        lambda x, i, c: jax.vjp(lambda x: function(x, i), x)[1](c),
        table,
        indices,
        jax.eval_shape(function, table, indices),
    )
    scratch_bytes = 256 * int(types_of(custom_calls(text)[target])[-1].split("x")[0])
    assert scratch_bytes <= 5 * 4 * indices.size + 9 * 2**20
    assert "768xf32" not in text
    assert ("32x768x" in text) == (function is ops.gather)


@pytest.mark.parametrize(("length", "dtype"), [(2**31 - 1, "i32"), (2**31, "i64")])
def test_compress_gradient_has_slots_no_wider_than_needed(x64, length, dtype):
    gradient = jax.grad(lambda x, condition: ops.compress(condition, x, 0, size=9).sum())
    calls = custom_calls(cuda_lowering(gradient, spec((length, 2)), spec((length,), bool)))
    assert types_of(calls["compress_slots_v1"])[1].endswith(dtype)


def test_scatter_add_may_overwrite_its_operand():
    text = cuda_lowering(ops.scatter_add, spec((99999, 8)), spec((3,), "i4"), spec((3, 8)))
    assert "output_tuple_indices = [], operand_index = 2" in custom_calls(text)["scatter_add_v2"]
    text = cuda_lowering(ops.scatter_add, spec((99999, 8)), spec((9999,), "i4"), spec((9999, 8)))
    assert "output_tuple_indices = [0], operand_index = 2" in custom_calls(text)["scatter_add_v2"]


def test_many_axes_that_merge_are_covered():
    assert custom_calls(cuda_lowering(ops.mod, spec((2,) * 20), spec((2,) * 10)))
