"""`python -m jax_gpuops`: describes the installation and checks it."""

import platform
import sys
from importlib import metadata
from pathlib import Path

import jax

from jax_gpuops import _self_check
from jax_gpuops._core import native


def _versions() -> str:
    found = [
        f"{distribution.name} {distribution.version}"
        for name in ("jax-gpuops", "jax", "jaxlib", "numpy")
        for distribution in list(metadata.distributions(name=name))[:1]
    ]
    return ", ".join([*found, f"Python {platform.python_version()}"])


def _default_implementation() -> str:
    device = jax.devices()[0]
    if "cuda" not in device.client.platform_version.lower():
        return (
            f"xla, because JAX's default device ({device.device_kind}) is not an NVIDIA GPU. "
            "To use one, install the cuda13 extra and a driver for CUDA 13"
        )
    if native.problem:
        return f"an error, because {native.problem}"
    return "cuda, because JAX's default device is an NVIDIA GPU"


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
