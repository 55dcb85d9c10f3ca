"""diag_gather and its transpose, diag_scatter. Both shift row i by offset - i, in opposite ways."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike
from jax_gpuops._core.custom_call import custom_call
from jax_gpuops._core.implementation import Choice, Implementation, choose
from jax_gpuops._core.operation import Operation
from jax_gpuops._core.random_keys import moves_keys
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._core.staging import jitted, small_operand
from jax_gpuops._ops import xla_indexing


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

    Examples:
      >>> diag_gather([[1, 2, 3], [4, 5, 6]], 1, 2).tolist()
      [[2, 3], [4, 5]]
    """
    return _checked_shear("diag_gather", "x", x, offset, "out_len", out_len, implementation)


def diag_scatter(
    y: ArrayLike, offset: ArrayLike, width: int, *, implementation: Implementation = None
) -> jax.Array:
    """`out[..., i, offset + k - i] = y[..., i, k]`, and 0 elsewhere: `diag_gather`'s transpose.

    Args:
      y: an array of shape `(..., T, L)` and any dtype.
      offset: any integer scalar. It may be traced or mapped.
      width: the static length of the result's last axis.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> diag_scatter([[2, 3], [4, 5]], 1, 3).tolist()
      [[0, 2, 3], [4, 5, 0]]
    """
    return _checked_shear("diag_scatter", "y", y, offset, "width", width, implementation)


def _checked_shear(
    function: str,
    x_name: str,
    x: Any,
    offset: Any,
    width_name: str,
    width: Any,
    implementation: Any,
) -> jax.Array:
    choice = choose(function, implementation)
    x = arguments.as_data(function, x_name, x)
    if arguments.rank_of(x) < 2:
        raise ValueError(f"{function}: {x_name} must have at least 2 axes; got shape {np.shape(x)}")
    width = arguments.as_size(function, width_name, width)
    arguments.check_indexable(
        function, f"the sum of {width_name} and the last two sizes", width + sum(x.shape[-2:])
    )
    if type(offset) is not int:
        offset = arguments.as_integers(function, "offset", offset)
        if offset.ndim != 0:
            raise ValueError(f"{function}: offset must be a scalar; got shape {offset.shape}")
    if not isinstance(offset, jax.Array):
        offset = small_operand(x, _saturated, int(offset), np.int64 if choice.x64 else np.int32)
    return _shear(function, x, offset, width, choice)


def _saturated(offset: int, dtype: type[np.integer]) -> np.ndarray:
    limits = np.iinfo(dtype)
    return np.asarray(min(max(offset, limits.min), limits.max), dtype)


@jitted(0, 3, 4)
@moves_keys
def _shear(function: str, x: jax.Array, offset: jax.Array, width: int, choice: Choice) -> jax.Array:
    return _SHEARS[function](x, arguments.with_rank(offset, x.ndim), width=width, choice=choice)


def _shear_signature(x: Aval, offset: Aval, *, width: int, **_: Any) -> Signature:
    shape = (*lax.broadcast_shapes(x.shape[:-1], offset.shape[:-1]), width)
    return Signature(shape, x.dtype, x.weak_type, whole_axes=[[-2, -1]])


def _by_reshape(x: jax.Array, offset: jax.Array, width: int, gathers: bool) -> jax.Array:
    """Read with rows one shorter than its own, the wide matrix has the band as its first columns.

    Where the band leaves the matrix, this reads a neighbouring row, which the caller must mask.
    """
    *batch, rows, in_width = x.shape
    wide = in_width if gathers else width
    margin = rows + wide  # The offset is no further from 0.

    def pad(x: jax.Array, before: int, after: int) -> jax.Array:
        return lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0)] * (x.ndim - 1) + [(before, after, 0)])

    def reread(x: jax.Array, start: jax.Array, length: int) -> jax.Array:
        flat = pad(x.reshape(*batch, rows * x.shape[-1]), margin, margin + rows)
        flat = lax.dynamic_slice_in_dim(
            flat, margin + start, rows * length, len(batch), allow_negative_indices=False
        )
        return flat.reshape(*batch, rows, length)

    if gathers:
        return reread(x, offset, wide - 1)[..., :width]
    return reread(pad(x, 0, wide - 1 - in_width), -offset, wide)


def _shear_xla(function: str, x: jax.Array, offset: jax.Array, *, width: int) -> jax.Array:
    rows, in_width = x.shape[-2:]
    gathers = function == "diag_gather"
    narrow, wide = (width, in_width) if gathers else (in_width, width)
    dtype = arguments.index_dtype()
    if offset.dtype == f"u{dtype.itemsize}":
        offset = jnp.minimum(offset, np.asarray(np.iinfo(dtype).max, offset.dtype))
    # Beyond these bounds every row is zeros, and within them nothing below overflows.
    offset = jnp.clip(offset.astype(dtype), -narrow, rows + wide)
    shift = offset - lax.iota(dtype, rows)[:, None]
    columns = lax.iota(dtype, width) + (shift if gathers else -shift)
    is_static = not arguments.is_symbolic(rows + narrow + wide + offset.size)
    can_pad = is_static and xla_indexing.can_pad(x.dtype) and rows + wide < 2**29
    if can_pad and offset.size == 1 and narrow < wide:
        band = _by_reshape(x, offset.reshape(()), width, gathers)
        return jnp.where((columns >= 0) & (columns < in_width), band, np.zeros((), x.dtype))
    return xla_indexing.take(x, jnp.where(columns < 0, in_width, columns), x.ndim - 1, fill=0)


def _shear_cuda(function: str, signature: Signature, *operands: jax.Array, **_: Any) -> jax.Array:
    return custom_call(f"{function}_v1", signature, *operands)


def _shear_transpose_rule(
    transposed: str, cotangent: Any, x: Any, offset: Any, *, width: int, **params: Any
) -> Any:
    shape = x.aval.shape
    sheared = _SHEARS[transposed](cotangent, offset, width=shape[-1], **params)
    return sums.unbroadcast(sheared, shape), None


def _define_shear(function: str, transposed: str) -> Operation:
    return Operation(
        function,
        signature=_shear_signature,
        xla_lowering=partial(_shear_xla, function),
        cuda_lowering=partial(_shear_cuda, function),
        keep_last=2,
        linear_in=[0],
        transpose_rule=partial(_shear_transpose_rule, transposed),
    )


diag_gather_p = _define_shear("diag_gather", transposed="diag_scatter")
_SHEARS = {
    "diag_gather": diag_gather_p,
    "diag_scatter": _define_shear("diag_scatter", transposed="diag_gather"),
}
