"""Which implementation a call asks for."""

import functools
import os
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, cast

import jax

Implementation = Literal["cuda", "xla"] | None

_VARIABLE = "JAX_GPUOPS_IMPLEMENTATION"


class Choice(NamedTuple):
    """Goes with every primitive that a call stages out, those of its derivatives too.

    Functions share primitives, so only this can say at lowering which one the user called.
    """

    function: str
    implementation: Implementation
    # The setting of jax_enable_x64 at the call. A `with` block that set it may have ended by the
    # time that the call is differentiated or lowered.
    x64: bool

    def no_kernel_for(self, unsupported: str) -> ValueError:
        return ValueError(
            f"{self.function}: implementation='cuda' has no kernel for {unsupported}; "
            "implementation=None or 'xla' handles it"
        )


def _checked(name: str, implementation: str | None) -> Implementation:
    if implementation is not None and implementation not in ("cuda", "xla"):
        raise ValueError(f"{name} must be None, 'cuda' or 'xla'; got {implementation!r}")
    return cast(Implementation, implementation)


# JAX makes a user context part of the key of `jit`'s caches.
_default = jax.make_user_context(_checked(_VARIABLE, os.environ.get(_VARIABLE) or None))


def default_implementation(implementation: Implementation) -> AbstractContextManager[None]:
    """A context in which `implementation=None` means this implementation, on the calling thread.

    Outside any, the environment variable `JAX_GPUOPS_IMPLEMENTATION` decides, as it was when the
    package was imported. A jitted function is traced again when the setting changes.

    Args:
      implementation: `"cuda"`, `"xla"`, or `None` to choose by device.

    Returns:
      A context manager.

    Examples:
      >>> with default_implementation("xla"):
      ...     mod([7, -7], 3).tolist()
      [1, 2]
    """
    return _default(_checked("default_implementation: implementation", implementation))


# A lookup takes a fraction of the time of making a Choice, which every eager call would pay.
_cached_choice = functools.cache(Choice)


def choose(function: str, implementation: str | None) -> Choice:
    if implementation is None:
        implementation = _default.value
    else:
        _checked(f"{function}: implementation", implementation)
    return _cached_choice(function, implementation, jax.enable_x64.value)
