"""diag_gather and its transpose, diag_scatter. Both shift row i by offset - i, in opposite ways."""

import jax
import numpy as np

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.signature import Size
from jax_gpuops._core.staging import jitted, small_operand
from jax_gpuops._ops.diagonal.primitives import diag_gather_p, diag_scatter_p


def diag_gather(
    x: ArrayLike, offset: ArrayLike, out_len: int, *, implementation: Implementation = None
) -> jax.Array:
    """`out[..., i, k] = x[..., i, offset + k - i]`, or 0 where `x` has no such column.

    With `x` of shape `(..., T, 2T - 1)`, `offset = T - 1` and `out_len = T`, this is the relative
    shift of Transformer-XL and Conformer.

    Args:
      x: an array of shape `(..., T, R)` and any dtype.
      offset: any integer scalar. It may be traced or mapped.
      out_len: the static length of the result's last axis.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      `(..., T, out_len)`, in the dtype of `x`.

    Examples:
      >>> diag_gather([[1, 2, 3], [4, 5, 6]], 1, 2).tolist()
      [[2, 3], [4, 5]]
    """
    return _checked_shear(
        "diag_gather", diag_gather_p, "x", x, offset, "out_len", out_len, implementation
    )


def diag_scatter(
    y: ArrayLike, offset: ArrayLike, width: int, *, implementation: Implementation = None
) -> jax.Array:
    """`out[..., i, offset + k - i] = y[..., i, k]`, and 0 elsewhere: `diag_gather`'s transpose.

    Args:
      y: an array of shape `(..., T, L)` and any dtype.
      offset: any integer scalar. It may be traced or mapped.
      width: the static length of the result's last axis.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      `(..., T, width)`, in the dtype of `y`.

    Examples:
      >>> diag_scatter([[2, 3], [4, 5]], 1, 3).tolist()
      [[0, 2, 3], [4, 5, 0]]
    """
    return _checked_shear(
        "diag_scatter", diag_scatter_p, "y", y, offset, "width", width, implementation
    )


def _checked_shear(
    function: str,
    primitive: Operation,
    x_name: str,
    x: ArrayLike,
    offset: ArrayLike,
    width_name: str,
    width: Size,
    implementation: Implementation,
) -> jax.Array:
    choice = choose(function, implementation)
    x = arguments.as_data(function, x_name, x)
    if arguments.rank_of(x) < 2:
        raise ValueError(f"{function}: {x_name} must have at least 2 axes; got shape {np.shape(x)}")
    width = arguments.as_size(function, width_name, width)
    if type(offset) is not int:
        offset = arguments.as_integers(function, "offset", offset)
        if offset.ndim != 0:
            raise ValueError(f"{function}: offset must be a scalar; got shape {offset.shape}")
    if not isinstance(offset, jax.Array):
        offset = small_operand(x, _saturated, int(offset), np.int64 if choice.x64 else np.int32)
    return _shear(primitive, x, offset, width, choice)


def _saturated(offset: int, dtype: type[np.integer]) -> np.ndarray:
    limits = np.iinfo(dtype)
    return np.asarray(min(max(offset, limits.min), limits.max), dtype)


@jitted(0, 3, 4)
@moves_keys
def _shear(
    primitive: Operation, x: jax.Array, offset: jax.Array, width: int, choice: Choice
) -> jax.Array:
    span = width + sum(x.shape[-2:])
    arguments.check_indexable(choice.function, "the sum of the rows and both widths", span)
    return primitive(x, arguments.with_rank(offset, x.ndim), width=width, choice=choice)
