"""Puts a call on four devices, with its batch axis sharded in each of JAX's three ways."""

import math
import re

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding

MODES = ["automatic", "explicit", "shard_map"]


def make_mesh(mode, devices, shape=(4,)):
    axis_type = AxisType.Auto if mode == "automatic" else AxisType.Explicit
    return jax.make_mesh(
        shape,
        ("x", "y")[: len(shape)],
        (axis_type,) * len(shape),
        devices=devices[: math.prod(shape)],
    )


def batch_specs(call):
    return tuple(jax.P("x") if batched else jax.P() for batched in call.is_batched)


def shardings(mesh, specs):
    return tuple(NamedSharding(mesh, spec) for spec in specs)


def in_mode(call, mode):
    if mode != "shard_map":
        return call.function
    return jax.shard_map(call.function, in_specs=batch_specs(call), out_specs=jax.P("x"))


def gradient_of(call, function):
    """For every float operand. The result is its own cotangent, so no loss needs summing."""

    def gradient(*operands):
        def of_floats(floats):
            return function(*(floats.get(i, x) for i, x in enumerate(operands)))

        result, pull_back = jax.vjp(
            of_floats, {i: jnp.asarray(operands[i]) for i in call.differentiable}
        )
        return pull_back(result)[0]

    return gradient


def collectives(text):
    """The collectives of a compiled program, by name."""
    names = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
    return re.findall(rf" ({names})(?:-start)?\(", text)


def summed_arrays(text):
    """How many arrays a compiled program all-reduces; XLA may combine several in one operation."""
    return sum(
        len(re.findall("%", x)) for x in re.findall(r" all-reduce(?:-start)?\((.*?)\)", text)
    )
