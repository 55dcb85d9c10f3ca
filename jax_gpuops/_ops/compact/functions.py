"""nonzero and compress."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sharding
from jax_gpuops._core.arguments import ArrayLike, HostOrDevice
from jax_gpuops._core.fill import Scalar, as_fill
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.shapes import dense_strides
from jax_gpuops._core.signature import Size
from jax_gpuops._core.staging import at_once, jitted
from jax_gpuops._ops.compact.primitives import compress_p, nonzero_p
from jax_gpuops._ops.elementwise.functions import as_bool
from jax_gpuops._ops.reduce.functions import count_true


def nonzero(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = 0,
    implementation: Implementation = None,
) -> tuple[jax.Array, ...]:
    """The indices of the true or non-zero elements, in row-major order: an array for each axis.

    Args:
      a: an array of any dtype, with at least one axis.
      size: the static length of the results, which are cut short or filled up to it. Without it,
        `a` must not be traced, and the call waits for the count.
      fill_value: a static integer, or a tuple with one for each axis.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      A tuple with an array of length `size` for each axis of `a`: int32, or int64 with x64 on.

    Examples:
      >>> [x.tolist() for x in nonzero([[0, 3], [4, 0]], size=3, fill_value=-1)]
      [[0, 1, -1], [1, 0, -1]]
    """
    choice = choose("nonzero", implementation)
    a = arguments.as_condition("nonzero", "a", a)
    rank = arguments.rank_of(a)
    if rank == 0:
        raise ValueError("nonzero: a must have at least one axis; got a scalar")
    arguments.check_indexable("nonzero", "the size of a", a.size)
    values = fill_value if isinstance(fill_value, tuple) else (fill_value,) * rank
    if len(values) != rank:
        raise ValueError(
            f"nonzero: fill_value must be a scalar or a tuple of {rank}; got {fill_value!r}"
        )
    dtype = arguments.index_dtype()
    fills = tuple(as_fill("nonzero", 0 if x is None else x, dtype) for x in values)
    return find_nonzero(a, _result_size("nonzero", "a", a, size, choice), fills, choice)


def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = 0,
    implementation: Implementation = None,
) -> jax.Array:
    """The slices of `a` along `axis` at which `condition` is true, in order.

    Args:
      condition: flat. If it is shorter than the axis the rest is false; if longer, it must be.
      a: an array of any dtype.
      axis: the axis to select along; `None` flattens `a` first.
      size: as in `nonzero`.
      fill_value: a static scalar.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      An array like `a`, with `size` slices along `axis`.

    Examples:
      >>> compress([True, False, True], [[1, 2, 3], [4, 5, 6]], axis=1).tolist()
      [[1, 3], [4, 6]]
    """
    choice = choose("compress", implementation)
    condition, a = (
        arguments.as_condition("compress", "condition", condition),
        arguments.as_data("compress", "a", a),
    )
    a = np.asarray(a) if arguments.rank_of(a) == 0 and not isinstance(a, jax.Array) else a
    if arguments.rank_of(condition) != 1:
        raise ValueError(f"compress: condition must be flat; got shape {np.shape(condition)}")
    axis = None if axis is None else arguments.as_axis("compress", axis, a.ndim)
    length = a.size if axis is None else a.shape[axis]
    arguments.check_indexable("compress", "the length of the axis", length)
    is_known = not arguments.is_traced(condition) and not arguments.is_symbolic(length)
    if is_known and condition.size > length and arguments.to_host(condition)[length:].any():
        raise ValueError(
            f"compress: condition must be false past the axis's {length} entries; "
            f"got {condition.size} with a true one there"
        )
    size = _result_size("compress", "condition", condition, size, choice)
    fill = as_fill("compress", 0 if fill_value is None else fill_value, a.dtype)
    return _compress(condition, a, axis, size, fill, choice)


def _result_size(
    function: str, name: str, x: HostOrDevice, size: Size | None, choice: Choice
) -> Size:
    if size is not None:
        size = arguments.as_size(function, "size", size)
        arguments.check_indexable(function, "size", size)
        return size
    if arguments.is_traced(x):
        raise TypeError(
            f"{function}: size must be a static integer when {name} is traced; got None"
        )
    with at_once():
        count = count_true(x, tuple(range(x.ndim)), False, choice)
    return int(arguments.to_host(count))


@jitted(1, 2, 3)
def find_nonzero(
    a: jax.Array, size: Size, fills: tuple[Scalar, ...], choice: Choice
) -> tuple[jax.Array, ...]:
    dtype = arguments.index_dtype()
    values = [int(fill.value) for fill in fills]
    fill = values[0] if a.ndim == 1 else -1
    flat = nonzero_p(sharding.flatten(a), size=size, dtype=dtype, fill=fill, choice=choice)
    if a.ndim == 1:
        return (flat,)
    return tuple(
        jnp.where(flat < 0, value, flat // stride % length)
        for value, stride, length in zip(values, dense_strides(a.shape), a.shape, strict=True)
    )


@jitted(2, 3, 4, 5)
@moves_keys
def _compress(
    condition: jax.Array,
    a: jax.Array,
    axis: int | None,
    size: Size,
    fill: Scalar,
    choice: Choice,
) -> jax.Array:
    if axis is None:
        a, axis = sharding.flatten(a), 0
    # Past the axis a condition is false, and past the condition the axis is left out.
    missing = a.shape[axis] - condition.size
    is_true = as_bool(sharding.unsharded(condition), choice)
    is_true = lax.pad(is_true, False, [(0, missing, 0)])
    is_true = lax.expand_dims(is_true, [other for other in range(a.ndim) if other != axis])
    return compress_p(is_true, a, axis=axis, size=size, fill=fill, choice=choice)
