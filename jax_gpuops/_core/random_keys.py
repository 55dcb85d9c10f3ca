"""Lets the functions that only move elements move typed PRNG keys too."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def is_key(x: object) -> bool:
    return isinstance(x, jax.Array) and is_key_dtype(x.dtype)


def is_key_dtype(dtype: np.dtype) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def moves_keys(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Maps `function` over the uint32 words of any keys among its arguments."""

    @functools.wraps(function)
    def of_keys(*arguments: Any) -> jax.Array:
        keys = [x for x in jax.tree.leaves(arguments) if is_key(x)]
        if not keys:
            return function(*arguments)

        def of_words(words: list[jax.Array]) -> jax.Array:
            rest = iter(words)
            return function(*jax.tree.map(lambda x: next(rest) if is_key(x) else x, arguments))

        words = jax.vmap(of_words, -1, -1)([jax.random.key_data(x) for x in keys])
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(keys[0]))

    return of_keys
