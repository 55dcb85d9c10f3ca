"""Promotion as in jax.numpy, except that no integer is wrapped on the way."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import arguments
from jax_gpuops._core.arguments import ArrayLike, is_integer


def as_pair(function: str, names: tuple[str, str], a: ArrayLike, b: ArrayLike) -> tuple[Any, Any]:
    """Two operands for `jit`. A Python int must fit the dtype that it takes from the other."""
    a = a if type(a) is int else arguments.as_array(function, names[0], a)
    b = b if type(b) is int else arguments.as_array(function, names[1], b)
    return _adopt_dtype(function, names[0], a, b), _adopt_dtype(function, names[1], b, a)


def _adopt_dtype(function: str, name: str, x: Any, other: Any) -> Any:
    is_python_int = type(x) is int
    if not is_python_int and (arguments.is_traced(x) or not getattr(x, "weak_type", False)):
        return x
    dtype = jnp.result_type(0, 0 if type(other) is int else other)
    if is_python_int and not is_integer(dtype):
        return arguments.as_float(function, name, x)
    if not is_integer(dtype) or not (is_python_int or is_integer(x.dtype)):
        return x
    if is_python_int or x.dtype != dtype:
        arguments.check_fits(function, name, np.asarray(x), dtype)
    return x if dtype == arguments.index_dtype() else np.asarray(x).astype(dtype)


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
    # Arithmetic with a Python scalar is the one public way to a weak type.
    return x if x.dtype == dtype else x * np.ones((), dtype).item()


def promote_all(function: str, **operands: jax.Array) -> list[jax.Array]:
    common = common_type(function, **operands)
    return [promote(x, *common) for x in operands.values()]
