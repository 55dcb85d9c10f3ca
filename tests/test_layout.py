from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads

import jax_gpuops as ops
import references
from support import (
    MOVABLE,
    ONE_PER_WIDTH,
    assert_rounds,
    assert_same_bits,
    cuda_lowering,
    custom_calls,
    map_in_numpy,
    needs_cuda_build,
    place_view,
    random_array,
    spec,
    summable_array,
)


@pytest.fixture
def strided_copy(implementation):
    return partial(ops.strided_copy, implementation=implementation)


@pytest.fixture
def transpose(implementation):
    return partial(ops.transpose, implementation=implementation)


@pytest.fixture
def concatenate(implementation):
    return partial(ops.concatenate, implementation=implementation)


def check_view(strided_copy, dtype, shape, strides, before=0, after=0):
    """On an array that has `before` and `after` elements to spare around the view."""
    offset, size = place_view(shape, strides, before, after)
    x = random_array(size, dtype)
    assert_same_bits(
        strided_copy(x, shape, strides, offset), references.strided_copy(x, shape, strides, offset)
    )


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_every_dtype(strided_copy, transpose, concatenate, x64, dtype):
    x = random_array((33, 35), dtype)
    assert_same_bits(transpose(x), x.T)
    assert_same_bits(strided_copy(x, (33, 35), (35, -1), 34), x[:, ::-1])
    assert_same_bits(concatenate([x, x[:, :3]], 1), np.hstack([x, x[:, :3]]))


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((256, 384), (1, 0)),
        ((301, 257), (1, 0)),
        ((3, 1001, 32), (0, 2, 1)),  # Rows that are padded apart in shared memory.
        ((5, 37, 41, 3), (0, 3, 1, 2)),
        ((5, 3, 37, 41), (0, 2, 3, 1)),
        ((3, 50, 7, 64), (0, 2, 1, 3)),
        ((50, 70, 3), (1, 0, 2)),
        ((301, 7, 263), (2, 1, 0)),  # Boxes cut all three axes.
        ((6,) * 6, (5, 3, 1, 4, 2, 0)),
        ((3, 2) * 4, (7, 6, 5, 4, 3, 2, 1, 0)),
        ((2,) * 12, (*range(6, 12), *range(6))),
        ((2, 0, 3), (2, 0, 1)),
        ((), ()),
    ],
    ids=str,
)
def test_transpose(transpose, x64, dtype, shape, axes):
    x = random_array(shape, dtype)
    assert_same_bits(transpose(x, axes), x.transpose(axes))


@pytest.mark.parametrize(
    "shape", [(2**21 + 1, 3), (2903, 2897), (200003, 64), (114, 99991)], ids=str
)
def test_transpose_of_many_full_boxes(transpose, shape):
    x = random_array(shape, np.uint8)
    assert_same_bits(transpose(x), x.T)


every_view = pytest.mark.parametrize(
    ("shape", "strides"),
    [
        ((3, 22, 67), (2000, 77, 1)),  # Crop.
        ((40, 224, 3), (672, -3, 1)),  # Flip.
        ((10001,), (-1,)),
        ((5003,), (2,)),
        ((301,), (1001,)),
        ((50, 400), (160, 1)),  # Frames.
        ((500, 5), (1, 1)),
        ((70, 301), (0, 1)),  # Broadcasts.
        ((301, 70), (1, 0)),
        ((40, 50), (-3, -200)),
        ((9, 1, 7, 5), (-99, 5, 13, -2)),
        ((3, 0, 2), (9, 3, 1)),
        ((), ()),
    ],
    ids=str,
)


@every_view
@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
def test_gradients_of_views(strided_copy, x64, dtype, shape, strides):
    offset, size = place_view(shape, strides, 13, 2)
    cotangent = summable_array((2, *shape), dtype)
    copy = jax.vmap(lambda x: strided_copy(x, shape, strides, offset))
    (gradient,) = jax.vjp(copy, np.zeros((2, size), dtype))[1](cotangent)
    positions = references.strided_copy(np.arange(size), shape, strides, offset)
    assert_rounds(
        gradient, references.scatter_add(np.zeros((2, size), dtype), positions, cotangent, 1), dtype
    )


@every_view
@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
def test_views(strided_copy, x64, dtype, shape, strides):
    check_view(strided_copy, dtype, shape, strides)
    check_view(strided_copy, dtype, shape, strides, before=13, after=2)


@given(data=st.data(), dtype=st.sampled_from(ONE_PER_WIDTH), before=st.integers(0, 20))
def test_random_views(strided_copy, x64, data, dtype, before):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 5, 16, 19]), max_size=4))
    strides = [
        data.draw(st.sampled_from([0, 1, 1, 2, 3, 16, 48, 101, 999]))
        * data.draw(st.sampled_from([1, -1]))
        for _ in shape
    ]
    check_view(strided_copy, dtype, shape, strides, before)


def test_empty_view_may_lie_anywhere(strided_copy):
    assert strided_copy([1.0], (0, 3), (99, 99), 10**30).shape == (0, 3)


@pytest.mark.parametrize("dtype", ONE_PER_WIDTH, ids=str)
@pytest.mark.parametrize(
    ("rows", "widths"),
    [
        (5, [0, 3, 16]),
        (1, [1001, 0, 37, 3000]),
        (301, [1001, 37, 3000]),
        (180001, [3, 1, 2]),
        (1100, [960, 16]),
        (300, range(1, 100)),
    ],
    ids=str,
)
def test_concatenate_widths(concatenate, x64, dtype, rows, widths):
    parts = [random_array((rows, width), dtype, seed) for seed, width in enumerate(widths)]
    assert_same_bits(concatenate(parts, -1), np.hstack(parts))


@pytest.mark.parametrize("count", [16, 17, 1024, 1025])
def test_concatenate_many(concatenate, count):
    parts = [random_array((2, n % 5), np.int16, n) for n in range(count)]
    assert_same_bits(concatenate(parts, 1), np.hstack(parts))


@needs_cuda_build
def test_a_thousand_arrays_take_one_launch():
    text = cuda_lowering(ops.concatenate, [spec((n + 1,)) for n in range(1000)])
    assert text.count("custom_call @") == len(custom_calls(text)) == 1


@given(data=st.data(), dtype=st.sampled_from(ONE_PER_WIDTH))
def test_random_concatenations(concatenate, x64, data, dtype):
    shape = data.draw(st.lists(st.integers(0, 6), min_size=1, max_size=4))
    axis = data.draw(st.integers(0, len(shape) - 1))
    sizes = data.draw(st.lists(st.integers(0, 20), min_size=1, max_size=5))
    parts = [random_array((*shape[:axis], n, *shape[axis + 1 :]), dtype, n) for n in sizes]
    assert_same_bits(concatenate(parts, axis), np.concatenate(parts, axis))


def test_concatenate_promotes_and_flattens(concatenate):
    assert_same_bits(concatenate([np.int8([[1]]), np.float16([2, 3])], None), np.float16([1, 2, 3]))
    assert concatenate(np.eye(2)).tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize("weak", [int, jnp.asarray, partial(jnp.full, 1)])
def test_concatenate_wraps_no_weak_integer(concatenate, weak):
    byte = np.uint8([1])
    assert_same_bits(concatenate([byte, weak(255)], None), np.uint8([1, 255]))
    assert_same_bits(concatenate([weak(300), byte, np.int8(2)], None), np.int16([300, 1, 2]))
    for value in (300, -1):
        with pytest.raises(ValueError, match=f"concatenate: arrays holds {value}, .* of uint8"):
            concatenate([byte, byte, weak(value)], None)


@pytest.mark.parametrize("in_axis", [0, 1, 2])
def test_vmap(strided_copy, transpose, concatenate, in_axis):
    x, shared = random_array((4, 4, 4), "f4"), random_array((4, 2), "f4")
    for ours, reference in [
        (transpose, np.transpose),
        (
            lambda x: strided_copy(x, (3, 5), (-2, 1), 7),
            lambda x: references.strided_copy(x, (3, 5), (-2, 1), 7),
        ),
        (lambda x: concatenate([shared, x], 1), lambda x: np.hstack([shared, x])),
    ]:
        assert_same_bits(jax.vmap(ours, in_axis)(x), map_in_numpy(reference, [x], [in_axis]))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
@pytest.mark.parametrize(
    ("examples", "rows", "widths"),
    [
        (3, 1, [5, 1001, 2]),
        (5, 7, [16, 0, 32, 48]),
        (67, 3, [3001, 2500, 3]),
        (41, 29, [960, 16, 32]),
        (9, 2, range(1, 70)),
    ],
    ids=str,
)
def test_concatenate_repeats_unmapped_parts(concatenate, dtype, examples, rows, widths):
    axes = [0 if n % 3 == 1 else None for n in range(len(widths))]
    parts = [
        random_array((rows, width) if axis is None else (examples, rows, width), dtype, width)
        for width, axis in zip(widths, axes, strict=True)
    ]
    joined = jax.vmap(lambda *xs: concatenate(xs, 1), axes)(*parts)
    assert_same_bits(joined, map_in_numpy(lambda *xs: np.hstack(xs), parts, axes))


@pytest.mark.parametrize(
    ("outer", "inner"),
    [((0, 0, None), (0, None, None)), ((0, None, None), (0, 0, None)), ((1, None, 0), (0, 0, 0))],
)
def test_concatenate_under_nested_vmaps(concatenate, outer, inner):
    def part(width, outer_axis, inner_axis):
        shape = [2, width] if inner_axis is None else [4, 2, width]
        if outer_axis is not None:
            shape.insert(outer_axis, 3)
        return random_array(shape, "f4", width)

    def joined(*xs):
        return map_in_numpy(lambda *xs: np.hstack(xs), xs, inner)

    parts = list(map(part, (5, 6, 7), outer, inner))
    ours = jax.vmap(jax.vmap(lambda *xs: concatenate(xs, 1), inner), outer)
    assert_same_bits(ours(*parts), map_in_numpy(joined, parts, outer))


@needs_cuda_build
def test_unmapped_parts_are_not_copied():
    join = jax.vmap(lambda prefix, x: ops.concatenate([prefix, x]), (None, 0))
    assert "tensor<7x3x5" not in cuda_lowering(join, spec((3, 5)), spec((7, 4, 5)))


def test_gradients_to_second_order(strided_copy, transpose, concatenate, x64):
    x = jnp.asarray(random_array((2, 3, 4), "f8"))
    for function in [
        lambda x: transpose(x, (1, 2, 0)),
        lambda x: strided_copy(x, (2, 4, 3), (0, -2, 1), 9),
        jax.vmap(lambda x: strided_copy(x, (4, 3), (2, 1))),
        lambda x: strided_copy(x, (2, 5, 3), (-2, 0, 7), 3),
        lambda x: concatenate([x, jnp.ones((2, 1, 4)), x[:, 1:]], 1),
        lambda x: jax.vmap(lambda y: concatenate([x[0], y], 1))(x),
    ]:
        check_grads(lambda x, f=function: f(x) ** 2, (x,), order=2)


@needs_cuda_build
def test_more_than_eight_axes_go_to_xla():
    assert not custom_calls(cuda_lowering(ops.transpose, spec((2,) * 9)))


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (
            ops.strided_copy,
            ([1, 2, 3], (2,), (3,)),
            ValueError,
            r"must lie in \[0, 3\).*from 0 to 3",
        ),
        (ops.strided_copy, ([1, 2, 3], (2,), (-1,)), ValueError, "from -1 to 0"),
        (ops.strided_copy, ([1], (1, 1), (1,)), ValueError, "one for each of the strides"),
        (ops.strided_copy, ([1], (-1,), (1,)), ValueError, r"got \(-1,\)"),
        (ops.strided_copy, ([1], (1,), (0.5,)), TypeError, "strides must be a static integer"),
        (ops.transpose, ([[1]], (0, 0)), ValueError, "axes must not repeat an axis"),
        (ops.transpose, ([[1]], (0,)), ValueError, "axes must name each of the 2 axes once"),
        (ops.concatenate, ([],), ValueError, "at least one array"),
        (ops.concatenate, (5,), TypeError, "a list or tuple of arrays; got 5"),
        (
            ops.concatenate,
            ([[[1]], [[1, 2]]],),
            ValueError,
            r"arrays\[1\] must be shaped like arrays\[0\] \(1, 1\)",
        ),
        (ops.concatenate, ([np.uint32([1]), np.int32([1])],), TypeError, r"arrays\[0\] is uint32"),
    ],
)
def test_bad_calls(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)


def test_strided_copy_of_a_sub_byte_dtype():
    x = (np.arange(23) % 8).astype(jnp.int4)
    assert ops.strided_copy(x, (3, 2), (7, 1), 6).tolist() == [[6, 7], [5, 6], [4, 5]]
