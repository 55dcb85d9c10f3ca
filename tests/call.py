"""A call of one of our functions, with the NumPy reference that it is checked against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

import jax_gpuops as ops
from support import (
    FLOATS,
    assert_close,
    assert_same_bits,
    map_in_numpy,
)

BATCH = 8


@dataclass(frozen=True)
class Call:
    function: Callable  # (*operands, implementation)
    reference: Callable
    # In an ordinary call, those whose first axis has size BATCH are batched, and others are shared.
    operands: tuple
    targets: tuple = ()
    tolerance: float = 0  # Relative to the norm, where a result has no single right rounding.
    takes_host_data: bool = False  # Besides its operands: a Python scalar, say.

    @property
    def is_batched(self):
        return [x.shape[:1] == (BATCH,) for x in self.operands]

    @property
    def differentiable(self):
        """The positions of the operands that the result has gradients for."""
        floats = [i for i, x in enumerate(self.operands) if x.dtype in FLOATS]
        return floats if self.reference(*self.operands).dtype in FLOATS else []

    def check(self, result, operands=None):
        expected = self.reference(*(self.operands if operands is None else operands))
        for actual, wanted in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
            if self.tolerance:
                assert_close(actual, wanted, self.tolerance)
            else:
                assert_same_bits(actual, wanted, any_nan=True)


def pulled_back(function, primal, cotangent):
    """The cotangent of `primal`. Under explicit sharding, `cotangent` may be sharded in any way."""
    result, pull_back = jax.vjp(function, primal)
    return pull_back(sharded_like(result, cotangent))[0]


def sharded_like(model, x):
    sharding = jax.typeof(model).sharding
    return jax.sharding.reshard(x, sharding) if sharding.mesh.explicit_axes else x


# Jitted, since an eager one would transfer its constant.
full_like = jax.jit(jnp.full_like, static_argnums=(1, 2), static_argnames="shape")


def call(name, reference, *operands, target=None, tolerance=0, **options):
    """For a function and a reference that take the same options."""
    function = partial(getattr(ops, name), **options)
    return Call(function, partial(reference, **options), operands, (target,), tolerance)


def mapped(single, *operands):
    """A call under vmap, over those of these operands that are batched."""
    axes = [0 if x.shape[:1] == (BATCH,) else None for x in operands]
    return under_vmap(single, operands, axes)


def _mapped_alike(operands, axes):
    """vmap takes only operands whose mapped axes have one explicit sharding: here, the first's."""
    pairs = list(zip(operands, axes, strict=True))
    first = next(jax.typeof(x).sharding.spec[axis] for x, axis in pairs if axis is not None)

    def aligned(x, axis):
        sharding = jax.typeof(x).sharding
        spec = [None if entry == first else entry for entry in sharding.spec]
        if axis is not None:
            spec[axis] = first
        return x if spec == list(sharding.spec) else jax.sharding.reshard(x, jax.P(*spec))

    return [aligned(*pair) for pair in pairs]


def under_vmap(single, operands, axes):
    def function(*operands, **kw):
        return jax.vmap(partial(single.function, **kw), axes)(*_mapped_alike(operands, axes))

    def reference(*operands):
        return map_in_numpy(single.reference, operands, axes)

    return Call(function, reference, tuple(operands), single.targets, single.tolerance)
