"""Runs a program that was lowered for a GPU on the CPU, with handlers that launch nothing.

They make all of their checks and plans, and leave their results unwritten.
"""

import jax

from jax_gpuops._core import native

if native.handlers:
    for target, checker in native.module.checkers.items():
        jax.ffi.register_ffi_target(target, checker, platform="cpu")


def export_for_any_platform(function, *operands):
    checks = jax.export.DisabledSafetyCheck
    waived = [checks.platform(), *map(checks.custom_call, native.handlers)]
    export = jax.export.export(jax.jit(function), platforms=["cuda"], disabled_checks=waived)
    return export(*operands)


def run_on_cpu(function, *operands):
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu):
        jax.block_until_ready(function(*jax.device_put(operands, cpu)))


def check_calls(function, *operands):
    run_on_cpu(export_for_any_platform(function, *operands).call, *operands)
