"""`python -m jax_gpuops`: describes the installation and checks it."""

import platform
import sys
from importlib import metadata
from pathlib import Path

import jax

from jax_gpuops import _self_check
from jax_gpuops._core import machine, native
from jax_gpuops._core.implementation import choose


def _versions() -> str:
    found = [
        f"{distribution.name} {distribution.version}"
        for name in ("jax-gpuops", "jax", "jaxlib", "numpy")
        for distribution in list(metadata.distributions(name=name))[:1]
    ]
    return ", ".join([*found, f"Python {platform.python_version()}"])


def _default_implementation() -> str:
    if chosen := choose("", None).implementation:
        return f"{chosen}, because JAX_GPUOPS_IMPLEMENTATION says so"
    if not machine.local_gpus():
        return (
            f"xla, because JAX's default device ({jax.devices()[0].device_kind}) is not an NVIDIA "
            "GPU. To use one, install the cuda12 or cuda13 extra, whichever its driver supports"
        )
    if cause := machine.why_no_kernels():
        return f"xla, because {cause}"
    if native.problem:
        return f"an error, because {native.problem}"
    return "cuda, because JAX's default device is an NVIDIA GPU that the kernels support"


def main() -> int:
    print("versions:     ", _versions())
    print("package:      ", Path(__file__).parent)
    print("devices:      ", ", ".join(f"{d} ({d.device_kind})" for d in jax.devices()))
    print("architectures:", native.architectures or f"none: {native.problem}")
    print("None runs:    ", _default_implementation())
    failed = False
    for name, fault in _self_check.run():
        print(f"  {name:<24}{'ok' if fault is None else f'FAILED: {fault}'}")
        failed |= fault is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
