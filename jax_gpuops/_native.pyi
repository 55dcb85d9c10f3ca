architectures: str
"""The GPU architectures built, as CMake spells them; empty without CUDA."""

handlers: dict[str, object]
"""XLA FFI handlers, as capsules, by target name."""

def explain(status: int, /) -> str:
    """The message that a handler gives for a CUDA error code. Absent without CUDA."""
