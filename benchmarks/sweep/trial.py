"""One workload of the sweep: drawn from its seed, checked, and timed through one interface."""

import math
import zlib
from collections.abc import Callable
from functools import partial
from threading import BrokenBarrierError
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.small import EAGER_RATIO
from benchmarks.sweep.cases import CASES, widen
from benchmarks.sweep.draw import Draw
from benchmarks.timing import microseconds_in_turns
from benchmarks.workload import DTYPES, show

INTERFACES = ("jit", "vmap", "eager")
SMALLEST_BYTES = 1 << 10
# Times XLA's time.
LIMIT, NARROW_SCATTER_LIMIT, CPU_LIMIT = 1.1, 1.5, 1.2
# Below this, an eager call's time is Python's.
SMALL_BYTES = 32 << 20
# Sums differ by their order and by where they are rounded; anything else agrees exactly.
ERROR = 0.1
_QUICK_SECONDS, _ROUNDS = 0.002, 7
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Plan(NamedTuple):
    function: str
    is_gradient: bool
    seed: int
    number: int
    count: int
    largest_bytes: int

    @property
    def name(self) -> str:
        return f"{self.function}{' gradient' * self.is_gradient} #{self.number}"


def _pulled_back(function: Callable[..., Any], cotangent: jax.Array, *operands: jax.Array) -> Any:
    floats = {i: x for i, x in enumerate(operands) if jnp.issubdtype(x.dtype, jnp.floating)}
    of_floats = jax.vjp(
        lambda xs: function(*(xs.get(i, x) for i, x in enumerate(operands))), floats
    )
    return of_floats[1](cotangent)


def _results(function: Callable[..., Any], operands: list[jax.Array]) -> list[np.ndarray]:
    return jax.device_get(jax.tree.leaves(function(*operands)))


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape:
        return False
    if a.tobytes() == b.tobytes():
        return True
    return jnp.issubdtype(a.dtype, jnp.floating) and bool(
        np.linalg.norm(np.float32(a) - np.float32(b)) <= ERROR * np.linalg.norm(np.float32(b))
    )


def _all_agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    return all(_agree(a, b) for a, b in zip(ours, theirs, strict=True))


class Trial:
    def __init__(self, plan: Plan) -> None:
        rng = np.random.default_rng([plan.seed, zlib.crc32(plan.name.encode())])
        # Each number has its own stretch of the sizes, so that any count covers them all.
        growth = (plan.largest_bytes / SMALLEST_BYTES) ** (
            (plan.number + rng.random()) / plan.count
        )
        self.interface = INTERFACES[(plan.number + plan.seed) % len(INTERFACES)]
        examples = int(rng.choice([2, 5, 16, 61])) if self.interface == "vmap" else 1
        draw = Draw(rng, SMALLEST_BYTES * growth, examples, plan.is_gradient)
        case = CASES[plan.function](draw)
        self.is_narrow = case.gradient_scatters_narrow if plan.is_gradient else case.scatters_narrow
        self.operands = list(case.operands)
        self.functions = [case.ours, case.xla, *case.other_spellings]

        axes = [
            0 if i == 0 or draw.choice(False, True) else None for i in range(len(self.operands))
        ]
        if plan.function == "relative_attention":
            axes = [0, 0, 0, None, None, None]
        if self.interface == "vmap":
            self.functions = [jax.vmap(f, axes) for f in self.functions]
            self.operands = [
                x if axis is None else np.stack([x] * examples)
                for x, axis in zip(self.operands, axes, strict=True)
            ]
        shapes = " ".join(show(*x.shape) for x in self.operands[:3])
        dtype = _DTYPE_NAMES[self.operands[plan.function in ("where", "compress")].dtype]
        self.name = f"{plan.name}, {self.interface}: {dtype} {shapes} {case.detail}".strip()
        if plan.is_gradient:
            result = jax.eval_shape(self.functions[0], *self.operands)
            self.operands.insert(0, draw.values(_DTYPE_NAMES[result.dtype], result.shape))
            self.functions = [partial(_pulled_back, f) for f in self.functions]
        if self.interface != "eager":
            self.functions = [jax.jit(f) for f in self.functions]
        # jnp.mod's derivative in half precision rounds its quotient before taking the floor.
        self.is_checked = not (plan.function == "mod" and plan.is_gradient)
        self.bytes = sum(x.nbytes for x in self.operands)
        self.times = [math.inf] * len(self.functions)

    def failure(self) -> str | None:
        """What keeps the results from agreeing. This also compiles every function."""
        operands = jax.device_put(self.operands)
        try:
            ours, theirs, *_ = (_results(f, operands) for f in self.functions)
            self.bytes += sum(x.nbytes for x in ours)
            if not self.is_checked or _all_agree(ours, theirs):
                return None
            # The peer may be the one that is off, in half precision.
            exact = _results(self.functions[1], [widen(x) for x in operands])
        except (RuntimeError, ValueError) as error:
            return str(error).splitlines()[0]
        return None if _all_agree(ours, exact) else "the results differ"

    @property
    def limit(self) -> float:
        if jax.default_backend() != "gpu":
            return CPU_LIMIT
        if self.is_narrow:
            return NARROW_SCATTER_LIMIT
        return EAGER_RATIO if self.interface == "eager" and self.bytes < SMALL_BYTES else LIMIT

    def measure(self) -> None:
        """Keeps each side's best time."""
        operands = jax.device_put(self.operands)
        calls = [partial(f, *operands) for f in self.functions]
        times = microseconds_in_turns(calls, seconds=_QUICK_SECONDS)
        self.times = list(map(min, self.times, times))

    def row(self) -> dict[str, Any]:
        ours, xla = self.times[0], min(self.times[1:])
        row = {"name": self.name, "MiB": self.bytes / 2**20, "ours": ours, "xla": xla}
        return {
            **row,
            "x xla": ours / xla,
            "limit": f"{self.limit:g}",
            "met": ours <= self.limit * xla,
        }


def run_share(barrier: Any, timing: Any, plans: list[Plan]) -> list[dict[str, Any]]:
    """All workers compile at once. Then each has the machine to itself while it times."""
    try:
        trials = [(trial, trial.failure()) for trial in map(Trial, plans)]
        pending = [trial for trial, failure in trials if not failure]
        barrier.wait()
        with timing:
            # The host's time for a call drifts by a fifth, so a loss is timed again after the rest.
            for _ in range(_ROUNDS):
                for trial in pending:
                    trial.measure()
                pending = [trial for trial in pending if not trial.row()["met"]]
        # Freeing the programs and arrays would slow the next worker's calls.
        barrier.wait()
    except BrokenBarrierError:
        return []  # The worker that failed reports why.
    except BaseException:
        barrier.abort()
        raise
    return [
        {"name": trial.name, "failure": failure} if failure else trial.row()
        for trial, failure in trials
    ]
