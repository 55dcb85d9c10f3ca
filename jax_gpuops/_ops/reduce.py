"""Reductions to a count or a bool: all, any and count_nonzero."""

import math
from collections.abc import Sequence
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
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._core.staging import jitted
from jax_gpuops._ops import truth

Axes = int | Sequence[int] | None


def all(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether every element along `axis` is true or non-zero; True if there is none.

    Examples:
      >>> all([[1, 0], [1, 1]], axis=1).tolist()
      [False, True]
    """
    return _checked_reduce("all", x, axis, keepdims, implementation)


def any(
    x: ArrayLike,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    implementation: Implementation = None,
) -> jax.Array:
    """Whether some element along `axis` is true or non-zero.

    Examples:
      >>> any([[1, 0], [0, 0]], axis=1).tolist()
      [True, False]
    """
    return _checked_reduce("any", x, axis, keepdims, implementation)


def count_nonzero(
    x: ArrayLike,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    implementation: Implementation = None,
) -> jax.Array:
    """How many elements along `axis` are true or non-zero, as int32, or int64 with x64 on.

    Args:
      x: an array of any dtype.
      axis: an axis, several, or `None` for all.
      keepdims: keep the reduced axes, with size 1.
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Examples:
      >>> count_nonzero([[1.5, 0.0], [2.0, -0.0]], axis=0).tolist()
      [2, 0]
    """
    return _checked_reduce("count_nonzero", x, axis, keepdims, implementation)


def _checked_reduce(
    function: str, x: Any, axis: Any, keepdims: Any, implementation: Any
) -> jax.Array:
    choice = choose(function, implementation)
    x = arguments.as_condition(function, "x", x)
    rank = arguments.rank_of(x)
    axes = tuple(range(rank)) if axis is None else arguments.as_axes(function, "axis", axis, rank)
    return reduce_truth(
        function, x, axes, arguments.as_flag(function, "keepdims", keepdims), choice
    )


@jitted(0, 2, 3, 4)
def reduce_truth(
    function: str, x: jax.Array, axes: tuple[int, ...], keepdims: bool, choice: Choice
) -> jax.Array:
    dtype = np.dtype(bool)
    if function == "count_nonzero":
        arguments.check_indexable(
            function, "the number of elements counted", math.prod(x.shape[a] for a in axes)
        )
        dtype = arguments.index_dtype()
    result = reduce_p(x, axes=axes, dtype=dtype, negate=function == "all", choice=choice)
    return result if keepdims else lax.squeeze(result, axes)


# reduce_p counts the true elements, or says if there is one. With `negate`: if none is false.


def _reduce_signature(x: Aval, *, axes: tuple[int, ...], dtype: np.dtype, **_: Any) -> Signature:
    return Signature(sums.reduced_shape(x.shape, axes), dtype)


def _reduce_xla(x: jax.Array, *, axes: tuple[int, ...], dtype: np.dtype, negate: bool) -> jax.Array:
    reduce = jnp.all if negate else jnp.any if dtype == np.bool_ else partial(jnp.sum, dtype=dtype)
    return reduce(truth.is_true_xla(x), axes, keepdims=True)


def _reduce_cuda(signature: Signature, x: jax.Array, *, negate: bool, **_: Any) -> jax.Array:
    x = truth.testable(x)
    return custom_call(
        "reduce_truth_v1", signature, x, mask=truth.truth_mask(x.dtype), negate=negate
    )


reduce_p = Operation(
    "reduce_truth",
    signature=_reduce_signature,
    xla_lowering=_reduce_xla,
    cuda_lowering=_reduce_cuda,
    axis_params=["axes"],
)
