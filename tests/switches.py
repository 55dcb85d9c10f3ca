"""JAX's own switches, each as a way to run a function on NumPy operands."""

import jax
import numpy as np
from jax.experimental import checkify


def without_jit(function, operands):
    with jax.disable_jit():
        return function(*operands)


def on_float64_without_jit(function, operands):
    """With x64 off, JAX takes NumPy's 64-bit arrays for 32-bit ones."""
    wider = {np.dtype("f4"): "f8", np.dtype("i4"): "i8"}
    return without_jit(function, [x.astype(wider.get(x.dtype, x.dtype)) for x in operands])


def with_x64_inside_jit(function, operands):
    @jax.jit
    def run():
        with jax.enable_x64():
            return function(*map(jax.numpy.asarray, operands))

    return run()


def with_strict_promotion(function, operands):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        return function(*operands)


def without_transfers(function, operands):
    operands = jax.device_put(operands)
    with jax.transfer_guard("disallow"):
        return function(*operands)


def closed_over_without_transfers(function, operands):
    traced = without_transfers(lambda *xs: jax.jit(lambda: function(*xs)).trace(), operands)
    # To lower any program, JAX itself copies its constants from a GPU to the host.
    with jax.transfer_guard_host_to_device("disallow"):
        return traced.lower().compile()()


def with_index_checks(function, operands):
    error, result = jax.jit(checkify.checkify(function, checkify.index_checks))(*operands)
    error.throw()
    return result


def with_debugging_checks(function, operands):
    with jax.debug_nans(), jax.checking_leaks(), jax.enable_checks():
        return function(*operands)


SWITCHES = [
    without_jit,
    on_float64_without_jit,
    with_x64_inside_jit,
    with_strict_promotion,
    without_transfers,
    closed_over_without_transfers,
    with_index_checks,
    with_debugging_checks,
]
