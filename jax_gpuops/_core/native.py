"""Loads the native module and registers its handlers with XLA."""

import importlib
from pathlib import Path

import jax

_PACKAGE = Path(__file__).parents[1]


def _explain_import_error(error: ImportError) -> str:
    if isinstance(error, ModuleNotFoundError) and (_PACKAGE.parent / "CMakeLists.txt").exists():
        return (
            f"the source checkout at {_PACKAGE} has no native module, and shadows any installed "
            "jax_gpuops. Start Python in another directory, or run `pip install -e .` there"
        )
    return f"the native module failed to load ({error}). Reinstall jax_gpuops"


def _load() -> tuple[str, dict[str, object], str | None]:
    try:
        module = importlib.import_module("jax_gpuops._native")
    except ImportError as error:
        return "", {}, _explain_import_error(error)
    if not module.handlers:
        cure = "Reinstall it on Linux without JAX_GPUOPS_NO_CUDA"
        return "", {}, f"this jax_gpuops was built without CUDA. {cure}"
    return module.architectures, module.handlers, None


# `problem` is raised by the first lowering that needs a kernel: other platforms work without one.
architectures, handlers, problem = _load()

# At import, so that a program restored by jax.export finds its targets.
for _target, _handler in handlers.items():
    jax.ffi.register_ffi_target(_target, _handler, platform="CUDA")
    jax.ffi.register_ffi_target_as_batch_partitionable(_target)
