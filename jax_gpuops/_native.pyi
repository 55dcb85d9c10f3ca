architectures: str
"""The GPU architectures built, as CMake spells them; empty without CUDA."""

handlers: dict[str, dict[str, object]]
"""XLA FFI handlers, as capsules, by target name and stage."""

# The rest is absent without CUDA.

def driver_version() -> int:
    """The newest CUDA that the driver supports, as 12080 for 12.8; 0 without a driver."""

def driver_problem(version: int, /) -> str:
    """Why this build cannot run on such a driver, and the cure; empty if it can."""

def explain(status: int, /) -> str:
    """The message that a handler gives for a CUDA error code."""

def count_captured_calls() -> int:
    """For tests: how many calls XLA has recorded into CUDA graphs."""

def emulate_device(
    compute_capability: int = ..., multiprocessors: int = ..., shared_bytes: int = ...
) -> None:
    """For tests: from now on no device has more than these limits. Without any, it has its own."""
