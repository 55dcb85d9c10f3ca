"""Which implementation a call asks for."""

from typing import Any, Literal, NamedTuple

import jax

Implementation = Literal["cuda", "xla"] | None


class Choice(NamedTuple):
    """Goes with every primitive that a call stages out, those of its derivatives too.

    Functions share primitives, so only this can say at lowering which one the user called.
    """

    function: str
    implementation: Implementation
    # The setting of jax_enable_x64 at the call. A `with` block that set it may have ended by the
    # time that the call is differentiated or lowered.
    x64: bool

    def no_kernel_for(self, gap: str) -> ValueError:
        return ValueError(
            f"{self.function}: implementation='cuda' has no kernel for {gap}; "
            "implementation=None or 'xla' handles it"
        )


def choose(function: str, implementation: Any) -> Choice:
    if implementation is not None and implementation not in ("cuda", "xla"):
        raise ValueError(
            f"{function}: implementation must be None, 'cuda' or 'xla'; got {implementation!r}"
        )
    return Choice(function, implementation, jax.enable_x64.value)
