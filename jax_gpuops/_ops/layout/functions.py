"""concatenate, strided_copy and transpose."""

from collections.abc import Sequence

import jax

from jax_gpuops._core import arguments, promotion, sharding
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.signature import Shape
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops.layout.primitives import concatenate_p, strided_p, transpose_p


def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, implementation: Implementation = None
) -> jax.Array:
    """The arrays joined along `axis`, in one launch for up to 1,024 of them.

    Args:
      arrays: at least one, equally shaped but for `axis`. They are promoted as in jax.numpy.
      axis: the axis to join along; `None` flattens the arrays first.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      The joined array, in the promoted dtype.

    Examples:
      >>> concatenate([[[1], [2]], [[3, 4], [5, 6]]], axis=1).tolist()
      [[1, 3, 4], [2, 5, 6]]
    """
    choice = choose("concatenate", implementation)
    if not isinstance(arrays, (list, tuple)) and arguments.rank_of(arrays) == 0:
        raise TypeError(f"concatenate: arrays must be a list or tuple of arrays; got {arrays!r}")
    names = ["arrays"] * len(arrays)
    parts = promotion.as_operands("concatenate", names, *arrays, may_be_keys=True)
    if not parts:
        raise ValueError("concatenate: arrays must hold at least one array; got none")
    if axis is not None:
        axis = arguments.as_axis("concatenate", axis, arguments.rank_of(parts[0]))
    return _concatenate(parts, axis, choice)


@jitted(1, 2)
@moves_keys
def _concatenate(parts: list[jax.Array], axis: int | None, choice: Choice) -> jax.Array:
    if axis is None:
        parts, axis = [sharding.flatten(x) for x in parts], 0
    first = parts[0].shape
    for number, x in enumerate(parts):
        if x.ndim != len(first) or (*x.shape[:axis], *x.shape[axis + 1 :]) != (
            *first[:axis],
            *first[axis + 1 :],
        ):
            raise ValueError(
                f"concatenate: arrays[{number}] must be shaped like arrays[0] {first} on every "
                f"axis but {axis}; got {x.shape}"
            )
    parts = promotion.promote_all("concatenate", **{f"arrays[{n}]": x for n, x in enumerate(parts)})
    return concatenate_p(*parts, axis=axis, choice=choice)


_MAX_RANK = 64  # As in NumPy.


def strided_copy(
    x: ArrayLike,
    shape: Sequence[int],
    strides: Sequence[int],
    offset: int = 0,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """`out[i] = x.ravel()[offset + sum(i * strides)]`: slices, flips, broadcasts and windows.

    Args:
      x: an array of any dtype.
      shape: the static shape of the result.
      strides: static, in elements. They may be zero, negative or overlapping.
      offset: static, in elements. A view that leaves `x` is refused.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      A new array of this `shape`, in the dtype of `x`.

    Examples:
      >>> strided_copy([0, 1, 2, 3, 4], (2, 3), (2, -1), offset=2).tolist()
      [[2, 1, 0], [4, 3, 2]]
    """
    choice = choose("strided_copy", implementation)
    x = arguments.as_data("strided_copy", "x", x)
    shape, strides = (
        arguments.as_ints("strided_copy", *pair, most=_MAX_RANK)
        for pair in (("shape", shape), ("strides", strides))
    )
    return _strided_copy(
        x, shape, strides, arguments.as_int("strided_copy", "offset", offset), choice
    )


@jitted(1, 2, 3, 4)
@moves_keys
def _strided_copy(
    x: jax.Array, shape: Shape, strides: Shape, offset: int, choice: Choice
) -> jax.Array:
    if len(shape) != len(strides) or min(shape, default=0) < 0:
        raise ValueError(
            f"strided_copy: shape must be sizes, one for each of the strides {strides}; got {shape}"
        )
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    lowest, highest = (offset + sum(bound(reach, 0) for reach in reaches) for bound in (min, max))
    if 0 not in shape and (lowest < 0 or highest >= x.size):
        raise ValueError(
            f"strided_copy: the view must lie in [0, {x.size}); shape {shape}, strides {strides} "
            f"and offset {offset} reach from {lowest} to {highest}"
        )
    # The stride of an axis of one element is never used, and may be of any size.
    view = tuple(
        (size, stride * (size > 1)) for size, stride in zip(shape, strides, strict=True)
    ) or ((1, 0),)
    flat = arguments.with_rank(sharding.flatten(x), len(view))
    return strided_p(flat, view=view, offset=offset, choice=choice).reshape(shape)


def transpose(
    x: ArrayLike, axes: Sequence[int] | None = None, *, implementation: Implementation = None
) -> jax.Array:
    """`x` with axis `axes[i]` in place `i`; by default, with its axes reversed.

    Returns:
      A new array, whose axis `i` has the size `x.shape[axes[i]]`.

    Examples:
      >>> transpose([[1, 2, 3], [4, 5, 6]]).tolist()
      [[1, 4], [2, 5], [3, 6]]
    """
    choice = choose("transpose", implementation)
    x = arguments.as_data("transpose", "x", x)
    rank = arguments.rank_of(x)
    order = (
        tuple(range(rank - 1, -1, -1))
        if axes is None
        else arguments.as_axes("transpose", "axes", axes, rank)
    )
    if len(order) != rank:
        raise ValueError(f"transpose: axes must name each of the {rank} axes once; got {axes!r}")
    return _transpose(x, order, choice)


@jitted(1, 2)
@moves_keys
def _transpose(x: jax.Array, order: tuple[int, ...], choice: Choice) -> jax.Array:
    return transpose_p(x, order=order, choice=choice)
