"""Whether the kernels can run on this machine's GPUs and driver."""

import functools
import warnings
from typing import NamedTuple

import jax

from jax_gpuops._core import native


class Gpu(NamedTuple):
    name: str
    compute_capability: tuple[int, ...]


def local_gpus() -> list[Gpu]:
    try:
        devices = jax.local_devices(backend="cuda")
    except RuntimeError:  # JAX has no CUDA plug-in, or that found no GPU.
        return []
    return [Gpu(d.device_kind, tuple(map(int, d.compute_capability.split(".")))) for d in devices]


def why_no_kernels() -> str | None:
    """The cause and the cure, if a GPU of this process or its driver is too old for the kernels.

    One old GPU decides for all, since JAX lowers a function once for every device. Without a GPU
    nothing is too old: the program is then being lowered for another machine.
    """
    gpus = local_gpus()
    for name, capability in gpus:
        if capability < (8, 0):
            has_newer = any(gpu.compute_capability >= (8, 0) for gpu in gpus)
            return (
                f"the kernels need a GPU of compute capability 8.0 or more, and the {name} has "
                + ".".join(map(str, capability))
                + (". Hide it with CUDA_VISIBLE_DEVICES to use them on the others" * has_newer)
            )
    return native.driver_problem() if gpus else None


@functools.cache
def warn_once(cause: str) -> None:
    warnings.warn(
        f"jax_gpuops is running through XLA, which may be slower and whose sums may differ from "
        f"run to run, because {cause}. JAX_GPUOPS_IMPLEMENTATION=xla silences this warning.",
        RuntimeWarning,
        stacklevel=1,
    )
