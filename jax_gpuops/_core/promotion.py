"""Promotion as in jax.numpy, except that no integer is wrapped on the way."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments, sums
from jax_gpuops._core.arguments import ArrayLike, is_integer
from jax_gpuops._core.random_keys import is_key


def as_operands(
    function: str, names: Sequence[str], *values: ArrayLike, may_be_keys: bool = False
) -> list[Any]:
    """Operands for `jit`. A weak integer must fit the dtype that it takes from the others."""
    # The usual case, which every eager call would otherwise pay several calls for.
    for x in values:
        if not isinstance(x, jax.Array) or not isinstance(x.dtype, np.dtype) or x.weak_type:
            break
    else:
        return list(values)
    if may_be_keys and any(map(is_key, values)):
        dtypes = {str(x.dtype) if is_key(x) else "numbers" for x in values}
        if len(dtypes) > 1:
            raise TypeError(
                f"{function}: {' and '.join(dict.fromkeys(names))} must all be PRNG keys of one "
                f"dtype, or none; got {' and '.join(sorted(dtypes))}"
            )
        return list(values)
    operands = [
        x if type(x) is int else arguments.as_array(function, name, x)
        for name, x in zip(names, values, strict=True)
    ]
    if not any(map(_is_known_weak_integer, operands)):
        return operands
    dtype = jnp.result_type(0, *(x for x in operands if type(x) is not int))
    return [_adopt_dtype(function, name, x, dtype) for name, x in zip(names, operands, strict=True)]


def as_operand_for(function: str, name: str, value: ArrayLike, dtype: np.dtype) -> Any:
    """An operand that will be added to `dtype`. Host integers, and weak ones, must fit that."""
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if type(value) is int:
        return _adopt_dtype(function, name, value, dtype)
    x = arguments.as_array(function, name, value, for_dtype=sums.accumulator_dtype(dtype))
    return _adopt_dtype(function, name, x, dtype)


def _is_known_weak_integer(x: Any) -> bool:
    return type(x) is int or (
        getattr(x, "weak_type", False) and not arguments.is_traced(x) and is_integer(x.dtype)
    )


def _adopt_dtype(function: str, name: str, x: Any, dtype: np.dtype) -> Any:
    if not _is_known_weak_integer(x):
        return x
    is_python_int = type(x) is int
    if not is_integer(dtype):
        return arguments.as_float(function, name, x) if is_python_int else x
    if is_python_int or x.dtype != dtype:
        arguments.check_fits(function, name, arguments.to_host(x), dtype)
    if dtype == arguments.index_dtype():
        return x
    return (np.asarray(x) if is_python_int else x).astype(dtype)


def common_type(function: str, **operands: jax.Array) -> tuple[np.dtype, bool]:
    """The dtype, and whether it is weak."""
    distinct = {(x.dtype, x.weak_type): (name, x) for name, x in reversed(operands.items())}
    arrays = dict(reversed(distinct.values()))
    dtype, weak_type = jax.dtypes.result_type(*arrays.values(), return_weak_type_flag=True)
    are_integers = all(is_integer(x.dtype) or x.dtype == np.bool_ for x in arrays.values())
    holds = all(x.weak_type or np.can_cast(x.dtype, dtype) for x in arrays.values())
    if are_integers and (not holds or jnp.issubdtype(dtype, jnp.inexact)):
        listed = " and ".join(f"{name} is {x.dtype}" for name, x in arrays.items())
        raise TypeError(
            f"{function}: {listed}, which promote to {dtype}, and that cannot hold them; cast them "
            "to one integer dtype" + ("" if arguments.has_x64() else ", or set jax_enable_x64")
        )
    return np.dtype(dtype), bool(weak_type)


def promote(x: jax.Array, dtype: np.dtype, weak_type: bool) -> jax.Array:
    if not weak_type:
        return lax.convert_element_type(x, dtype)
    # Promotion with a Python scalar is the one public way to a weak type. It is a selection, since
    # arithmetic would give an infinity an imaginary part of NaN.
    return x if x.dtype == dtype else jnp.where(True, x, np.zeros((), dtype).item())


def to_inexact(x: jax.Array) -> jax.Array:
    """Integers and bools as the floats that `jnp.true_divide` makes of them."""
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return x.astype(np.float64 if x.dtype.itemsize == 8 else np.float32)


def promote_all(function: str, **operands: jax.Array) -> list[jax.Array]:
    common = common_type(function, **operands)
    return [promote(x, *common) for x in operands.values()]
