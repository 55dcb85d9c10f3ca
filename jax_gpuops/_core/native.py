"""Loads the native module and registers its handlers with XLA."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import jax

_PACKAGE = Path(__file__).parents[1]


def _explain_import_error(error: ImportError) -> str:
    if isinstance(error, ModuleNotFoundError) and (_PACKAGE.parent / "CMakeLists.txt").exists():
        return (
            f"the source checkout at {_PACKAGE} has no native module, and shadows any installed "
            "jax_gpuops. Start Python in another directory, or run `pip install -e .` there"
        )
    return f"the native module failed to load ({error}). Reinstall jax_gpuops"


def _load() -> tuple[ModuleType | None, str | None]:
    try:
        module = importlib.import_module("jax_gpuops._native")
    except ImportError as error:
        return None, _explain_import_error(error)
    if not module.handlers:
        cure = "Reinstall it on this machine without JAX_GPUOPS_NO_CUDA"
        return module, f"this jax_gpuops was built without CUDA. {cure}"
    return module, None


# `problem` is raised by the first lowering that needs a kernel: other platforms work without one.
# So only a CUDA lowering may use the module's planners, codes and limits.
if TYPE_CHECKING:
    from jax_gpuops import _native as module

    problem: str | None
else:
    module, problem = _load()
architectures: str = "" if problem else module.architectures
handlers: dict[str, dict[str, object]] = {} if problem else module.handlers


def driver_problem() -> str | None:
    return None if problem else module.driver_problem(module.driver_version()) or None


# At import, so that a program restored by jax.export finds its targets.
for _target, _stages in handlers.items():
    jax.ffi.register_ffi_target(_target, _stages, platform="CUDA")
    jax.ffi.register_ffi_target_as_batch_partitionable(_target)
