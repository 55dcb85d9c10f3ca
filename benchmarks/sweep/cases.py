"""For each function, a random workload and jax.numpy's way to do it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_gpuops as ops
from benchmarks.sweep.draw import FLOATS, NUMBERS, Draw
from benchmarks.workload import DTYPES
from benchmarks.workloads import diagonal
from examples.fastconformer.plain_attention import plain_attention
from jax_gpuops._core.shapes import with_size

# Rows under this many bytes are narrow.
NARROW_BYTES = 128
# Told that ids are sorted, XLA is many times slower on wider rows, or fails to launch.
XLA_SORTED_WIDTH = 4096
# cuDNN's gradients fail past CUDA's limit on a grid's later axes.
CUDNN_MAX_BATCH = 65535


@dataclass(frozen=True)
class Case:
    detail: str
    operands: Sequence[np.ndarray]
    ours: Callable[..., Any]
    xla: Callable[..., Any]
    # Whether it, or its gradient, is a scatter of narrow rows by unsorted indices.
    scatters_narrow: bool = False
    gradient_scatters_narrow: bool = False
    # Further spellings in jax.numpy. The fastest counts.
    other_spellings: Sequence[Callable[..., Any]] = ()


def widen(x: jax.Array) -> jax.Array:
    return x.astype(np.float32) if jnp.issubdtype(x.dtype, jnp.floating) else x


def in_f32(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """XLA's half-precision scatters are wrong, and slower than with casts around them."""

    def widened(first: jax.Array, *rest: jax.Array) -> jax.Array:
        return function(*map(widen, (first, *rest))).astype(first.dtype)

    return widened


def same(name: str, *operands: np.ndarray, **options: Any) -> Case:
    detail = " ".join(f"{key}={value}" for key, value in options.items())
    return Case(detail, operands, *(partial(getattr(x, name), **options) for x in (ops, jnp)))


def _is_narrow(x: np.ndarray, axis: int) -> bool:
    return math.prod(x.shape[axis + 1 :]) * x.itemsize < NARROW_BYTES


def shear(name: str, d: Draw) -> Case:
    dtype = d.dtype()
    elements = d.elements(dtype, 3)
    rows = d.between(2, min(elements**0.5, 3000))
    narrow = d.choice(rows, rows + d.between(1, 4 * rows))
    batch, wide, offset = d.size(elements / rows / narrow), narrow + rows - 1, rows - 1
    if name == "diag_gather":
        x = d.values(dtype, (batch, rows, wide))
        return Case("", [x], lambda x: ops.diag_gather(x, offset, narrow), diagonal.by_reshape)

    def padded(y: jax.Array) -> jax.Array:
        flat = jnp.pad(y, [(0, 0), (0, 0), (0, rows - 2)]).reshape(batch, -1)
        return jnp.pad(flat, [(0, 0), (offset, 1)]).reshape(batch, rows, wide)

    y = d.values(dtype, (batch, rows, narrow))
    return Case("", [y], lambda y: ops.diag_scatter(y, offset, wide), padded)


def _indexed(d: Draw, dtype: str, arrays: int, index_bytes: int) -> tuple[np.ndarray, int, int]:
    """Data, an axis of it, and how many indices there are along that."""
    data = d.values(dtype, d.shape(d.elements(dtype, arrays, index_bytes), 1, 2, 2, 3))
    axis = d.choice(0, *range(data.ndim))
    return data, axis, d.between(data.shape[axis] / 8, data.shape[axis] * 2)


def gather(d: Draw) -> Case:
    data, axis, count = _indexed(d, d.dtype(), 2, 1)
    options = {"axis": axis, "mode": "fill"}
    take = partial(jnp.take, **options)
    return Case(
        f"axis={axis}",
        [data, d.indices(data.shape[axis], (count,))],
        partial(ops.gather, **options),
        in_f32(take) if d.only_floats else take,
        gradient_scatters_narrow=_is_narrow(data, axis),
    )


def take_along_axis(d: Draw) -> Case:
    data, axis, count = _indexed(d, d.dtype(), 2, 4)
    options = {"axis": axis, "mode": "fill"}
    take = partial(jnp.take_along_axis, **options)
    return Case(
        f"axis={axis}",
        [data, d.indices(data.shape[axis], with_size(data.shape, axis, count))],
        partial(ops.take_along_axis, **options),
        in_f32(take) if d.only_floats else take,
        gradient_scatters_narrow=True,
    )


def scatter_add(d: Draw) -> Case:
    dtype = d.dtype((*FLOATS, "i32"))
    data, axis, count = _indexed(d, dtype, 3, 1)
    return Case(
        f"axis={axis}",
        [
            data,
            d.indices(data.shape[axis], (count,)),
            d.values(dtype, with_size(data.shape, axis, count)),
        ],
        partial(ops.scatter_add, axis=axis, mode="fill"),
        in_f32(lambda x, i, updates: x.at[(*[slice(None)] * axis, i)].add(updates)),
        scatters_narrow=_is_narrow(data, axis),
    )


def scatter_add_along_axis(d: Draw) -> Case:
    dtype = d.dtype((*FLOATS, "i32"))
    data, axis, count = _indexed(d, dtype, 3, 4)
    shape = with_size(data.shape, axis, count)

    def add_at(x: jax.Array, indices: jax.Array, updates: jax.Array) -> jax.Array:
        places = jnp.indices(shape, sparse=True)
        return x.at[(*places[:axis], indices, *places[axis + 1 :])].add(updates)

    return Case(
        f"axis={axis}",
        [data, d.indices(data.shape[axis], shape), d.values(dtype, shape)],
        partial(ops.scatter_add_along_axis, axis=axis, mode="fill"),
        in_f32(add_at),
        scatters_narrow=True,
    )


def segment_sum(d: Draw) -> Case:
    dtype, is_sorted = d.dtype((*FLOATS, "i32")), d.choice(False, False, True)
    data = d.values(dtype, d.shape(d.elements(dtype, 1.5, 1), 1, 2, 2))
    segments = d.between(2, len(data))
    ids = d.indices(segments, data.shape[:1])
    xla = partial(jax.ops.segment_sum, num_segments=segments)
    tells_xla = is_sorted and data[0].size <= XLA_SORTED_WIDTH
    return Case(
        f"into {segments}{', sorted' * is_sorted}",
        [data, np.sort(ids) if is_sorted else ids],
        partial(ops.segment_sum, num_segments=segments, indices_are_sorted=is_sorted),
        in_f32(xla),
        scatters_narrow=not is_sorted and _is_narrow(data, 0),
        other_spellings=[in_f32(partial(xla, indices_are_sorted=True))] if tells_xla else [],
    )


def embedding_bag(d: Draw) -> Case:
    dtype = d.dtype(FLOATS)
    elements = d.elements(dtype, 2, 1)
    width, bag = d.between(4, min(elements / 8, 2048)), d.between(2, min(elements / 8, 100))
    table = d.values(dtype, (d.between(elements / width / 30, elements / width), width))
    return Case(
        "",
        [table, d.indices(len(table), (d.size(elements / width / bag), bag))],
        partial(ops.embedding_bag, mode="fill"),
        in_f32(lambda table, indices: jnp.take(table, indices, 0).sum(1)),
        gradient_scatters_narrow=_is_narrow(table, 0),
    )


def mod(d: Draw) -> Case:
    dtype = d.dtype(NUMBERS)
    shape = d.shape(d.elements(dtype, 3), 1, 2, 3)
    divisors = d.values(dtype, d.broadcast_from(shape))
    return same(
        "mod", d.values(dtype, shape), np.where(divisors == 0, divisors.dtype.type(1), divisors)
    )


def where(d: Draw) -> Case:
    dtype = d.dtype()
    shape = d.shape(d.elements(dtype, 3), 1, 2, 3, 4)
    return same(
        "where",
        d.mask(d.broadcast_from(shape)),
        d.values(dtype, shape),
        d.values(dtype, d.broadcast_from(shape)),
    )


def logical(name: str, d: Draw) -> Case:
    shape = d.shape(d.elements("bool", 3), 1, 2, 3, 4)
    others = [] if name == "logical_not" else [d.mask(d.broadcast_from(shape))]
    return same(name, d.mask(shape), *others)


def astype(d: Draw) -> Case:
    dtype = d.dtype(NUMBERS)
    source, target = d.choice((dtype, "bool"), ("bool", dtype))
    x = d.values(source, d.shape(d.elements(dtype, 1, 1), 1, 2, 3))
    return Case(
        f"to {target}", [x], *(lambda x, m=m: m.astype(x, DTYPES[target]) for m in (ops, jnp))
    )


def reduction(name: str, d: Draw) -> Case:
    dtype = d.choice("bool", d.dtype())
    x = d.values(dtype, d.shape(d.elements(dtype, 1), 1, 2, 3, 4))
    if name != "count_nonzero" and d.choice(False, True):
        x = np.full_like(x, name == "all")  # So that nothing can stop early.
    return same(name, x, axis=tuple(a for a in range(x.ndim) if d.choice(False, True)) or None)


def allclose(d: Draw) -> Case:
    dtype = d.dtype(FLOATS)
    x = d.values(dtype, d.shape(d.elements(dtype, 2), 1, 2, 3))
    return same("allclose", x, d.choice(x, d.values(dtype, d.broadcast_from(x.shape))))


def nonzero(d: Draw) -> Case:
    mask = d.mask(d.shape(d.elements("bool", 1, 8), 1, 1, 2))
    return same("nonzero", mask, size=d.between(mask.size / 16, mask.size))


def compress(d: Draw) -> Case:
    dtype = d.dtype()
    x = d.values(dtype, d.shape(d.elements(dtype, 2, 4), 1, 2, 3))
    axis = d.choice(*range(x.ndim))
    size = min(d.between(x.shape[axis] / 4, x.shape[axis]), x.shape[axis])

    # jnp.compress takes a hundred times as long on large arrays.
    def by_take(condition: jax.Array, x: jax.Array) -> jax.Array:
        places = jnp.where(condition, condition.cumsum() - 1, size)
        kept = (
            jnp.full(size, len(condition)).at[places].set(jnp.arange(len(condition)), mode="drop")
        )
        return jnp.take(x, kept, axis, fill_value=False if dtype == "bool" else 0)

    ours = partial(ops.compress, axis=axis, size=size)
    return Case(f"axis={axis} size={size}", [d.mask((x.shape[axis],)), x], ours, by_take)


def strided_copy(d: Draw) -> Case:
    dtype = d.dtype()
    x = d.values(dtype, d.shape(d.elements(dtype, 1.5), 1, 2, 3, 4))
    slices = tuple(
        d.choice(np.s_[:], np.s_[:], np.s_[::-1], np.s_[::2], np.s_[n // 7 : n - n // 9])
        for n in x.shape
    )
    if x[slices].shape == x.shape and x[slices].flags.c_contiguous:
        # jax.numpy would have nothing to copy.
        slices = (*slices[: np.argmax(x.shape)], np.s_[1:])
    view = x[slices]
    strides = [stride // x.itemsize for stride in view.strides]
    offset = (view.ctypes.data - x.ctypes.data) // x.itemsize
    ours = partial(ops.strided_copy, shape=view.shape, strides=strides, offset=offset)
    return Case(f"to {view.shape} by {strides}", [x], ours, lambda x: x[slices])


def transpose(d: Draw) -> Case:
    dtype = d.dtype()
    x = d.values(dtype, d.shape(d.elements(dtype, 2), 2, 3, 4, 5))
    axes = tuple(d.rng.permutation(x.ndim).tolist())
    return same("transpose", x, axes=axes[::-1] if axes == tuple(range(x.ndim)) else axes)


def concatenate(d: Draw) -> Case:
    dtype, count = d.dtype(), d.choice(2, 2, 3, 5, 20)
    shape = d.shape(d.elements(dtype, 2 * count), 1, 2, 3)
    axis = d.choice(*range(len(shape)))
    parts = [
        d.values(dtype, with_size(shape, axis, d.between(shape[axis] / 2, shape[axis] * 1.5)))
        for _ in range(count)
    ]
    return Case(
        f"axis={axis}", parts, *(lambda *xs, m=m: m.concatenate(xs, axis) for m in (ops, jnp))
    )


def relative_attention(d: Draw) -> Case:
    """The size counts the scores, which the peer writes. cuDNN trains on even lengths only."""
    # On a CPU the peer has no f16.
    dtype = d.choice("bf16", "f16" if jax.default_backend() == "gpu" else "bf16")
    scores = d.elements(dtype, 3)
    frames = 2 * d.between(1, min(scores**0.5 / 2, 2000))
    head = (d.between(1, min(scores / frames**2, 16)), d.choice(32, 64, 80, 128))
    batch = d.size(scores / (frames * head[0] * (frames + head[1])))
    if d.only_floats:
        batch = min(batch, CUDNN_MAX_BATCH // d.examples)
    rows = (batch, frames, *head)
    operands = [d.values(dtype, s) for s in (rows, rows, rows, (2 * frames - 1, *head), head, head)]

    def call(attend: Callable[..., jax.Array], *xs: jax.Array) -> jax.Array:
        return attend(*xs[:4], content_bias=xs[4], position_bias=xs[5])

    return Case("", operands, partial(call, ops.relative_attention), partial(call, plain_attention))


_DIFFERENTIABLE = [
    gather,
    take_along_axis,
    scatter_add,
    scatter_add_along_axis,
    segment_sum,
    embedding_bag,
    mod,
    where,
    compress,
    strided_copy,
    transpose,
    concatenate,
    relative_attention,
]
DIFFERENTIABLE: dict[str, Callable[[Draw], Case]] = {
    **{name: partial(shear, name) for name in ("diag_gather", "diag_scatter")},
    **{function.__name__: function for function in _DIFFERENTIABLE},
}
CASES = {
    **DIFFERENTIABLE,
    **{
        f"logical_{name}": partial(logical, f"logical_{name}")
        for name in ("and", "or", "xor", "not")
    },
    **{name: partial(reduction, name) for name in ("all", "any", "count_nonzero")},
    **{function.__name__: function for function in (astype, allclose, nonzero)},
}
