"""Calls a handler in the form that XLA's partitioner can split along the leading axes.

The partitioner splits the first `num_batch_dims` axes of every buffer of at least that rank, and
replicates the others. So a shared operand loses its leading 1s, and the rest gain enough of them
to outrank it; handlers align shapes from the last axis and see no difference. Every buffer also
gains a last axis of size 1, as JAX before 0.12 does not split a call that has only batch axes.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_gpuops._core import native
from jax_gpuops._core.signature import Aval, Result, Shape, Signature, Size


def custom_call(
    target: str, signature: Signature, *operands: jax.Array, **options: Any
) -> jax.Array:
    """`custom_call_with_results` for a handler with one result."""
    (result,) = custom_call_with_results(target, signature, *operands, **options)
    return result


def custom_call_with_results(
    target: str,
    signature: Signature,
    *operands: jax.Array,
    scratch_bytes: Size = 0,
    aliases: Mapping[int, int] | None = None,
    **attributes: Any,
) -> list[jax.Array]:
    """Runs the handler `jax_gpuops_<target>`. For use inside a CUDA lowering.

    Scratch, if any, is a last result, which each shard gets whole. `aliases` maps the position of
    an operand to that of the result which may reuse its buffer.
    """
    runs_along = signature.runs_along(operands)
    batch_rank = _batch_rank(signature, operands, runs_along)
    shared = [batch_rank > 0 and not any(along[:batch_rank]) for along in runs_along]
    shapes = [
        (*(_without_leading_ones(x.shape) if is_shared else x.shape), 1)
        for x, is_shared in zip(operands, shared, strict=True)
    ]
    scratch = [] if scratch_bytes == 0 else [(_scratch_shape(scratch_bytes), np.dtype(np.uint8))]
    unsplit = [*itertools.compress(shapes, shared), *(shape for shape, _ in scratch)]
    padding = (1,) * (max(map(len, unsplit), default=0) + 1 - batch_rank if batch_rank else 0)
    buffers = [
        x.reshape(shape if is_shared else padding + shape)
        for x, shape, is_shared in zip(operands, shapes, shared, strict=True)
    ]
    if shared[0] and shared != sorted(shared, reverse=True):
        # Given the order shared, split, shared, the partitioner would replicate the whole call. It
        # never does if the first operand is split, so a split one is repeated in front. Handlers
        # count their operands from the last, and ignore it.
        buffers.insert(0, buffers[shared.index(False)])
    extra = len(buffers) - len(operands)
    results = _custom_call_p.bind(
        *buffers,
        target=f"jax_gpuops_{target}",
        results=(*(((*padding, *shape, 1), dtype) for shape, dtype in signature.results), *scratch),
        batch_rank=len(padding) + batch_rank,
        aliases=tuple((extra + operand, result) for operand, result in (aliases or {}).items()),
        attributes=_Attributes(attributes),
    )
    return [x.reshape(shape) for x, (shape, _) in zip(results, signature.results, strict=False)]


def pattern(element: np.ndarray | np.generic) -> np.ndarray:
    """An attribute that gives a kernel one element's bits, repeated to fill a vector."""
    bits = element.tobytes()
    return np.frombuffer(bits * (native.module.vector_bytes // len(bits)), np.int64)


def code(enum: str, name: str) -> int:
    """An attribute that gives a kernel this member of one of its enums."""
    return native.module.codes[enum][name]


@dataclass(frozen=True, eq=False)
class _Attributes:
    """Hashed by identity, since a primitive's parameters must be hashable and arrays are not."""

    values: dict[str, Any]


def _scratch_shape(size: Size) -> Shape:
    """In rows, since an exported program computes each of its sizes in int32 with x64 off."""
    row = native.module.scratch_alignment
    return -(-size // row), row, 1


def _without_leading_ones(shape: Shape) -> Shape:
    return tuple(itertools.dropwhile(lambda size: size == 1, shape))


def _batch_rank(
    signature: Signature, operands: Sequence[jax.Array], runs_along: list[list[bool]]
) -> int:
    """How many leading axes there are on which each operand is either always split or never."""
    sizes = itertools.chain(signature.shape, *(x.shape for x in operands))
    if any(map(jax.export.is_symbolic_dim, sizes)):
        return 0
    rank, first_pattern = 0, None
    for axis, size in enumerate(signature.shape):
        if any(other.shape[axis] != size for other in signature.others):
            break
        if size == 1 and all(x.shape[axis] == 1 for x in operands):
            continue
        pattern = [along[axis] for along in runs_along]
        first_pattern = first_pattern or pattern
        if not any(pattern) or pattern != first_pattern:
            break
        rank = axis + 1
    return rank


def _sharding_rule(operands: Sequence[Aval], results: Sequence[Aval], batch_rank: int) -> str:
    """Shardy's rule: the batch axes share their factors, and every other axis has its own."""
    sizes = list(results[0].shape[:batch_rank])

    def name(factor: int) -> str:
        last_letter = ord("z") - ord("i")
        return chr(ord("i") + factor) if factor <= last_letter else f"z_{factor - last_letter}"

    def factors(aval: Aval) -> str:
        split = batch_rank if aval.ndim >= batch_rank else 0
        own = range(len(sizes), len(sizes) + aval.ndim - split)
        sizes.extend(aval.shape[split:])
        return f"[{', '.join(map(name, [*range(split), *own]))}]"

    mapping = f"({', '.join(map(factors, operands))})->({', '.join(map(factors, results))})"
    # JAX 0.10 parses these as int32. An axis that has one factor is split whatever size that has.
    listed = ", ".join(f"{name(i)}={min(size, 2**31 - 1)}" for i, size in enumerate(sizes))
    return f"#sdy.op_sharding_rule<{mapping} {{{listed}}}, custom>"


def _custom_call_lowering(
    ctx: mlir.LoweringRuleContext,
    *operands: mlir.ir.Value,
    target: str,
    batch_rank: int,
    aliases: tuple[tuple[int, int], ...],
    attributes: _Attributes,
    **_: Any,
) -> Any:
    extra = {}
    if batch_rank:
        rule = _sharding_rule(cast(Sequence[Aval], ctx.avals_in), ctx.avals_out, batch_rank)
        extra["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
        extra["mhlo.frontend_attributes"] = mlir.ir_attribute({"num_batch_dims": str(batch_rank)})
    lowering = jax.ffi.ffi_lowering(
        target, operand_output_aliases=dict(aliases), extra_attributes=extra
    )
    return lowering(ctx, *operands, **attributes.values)


def _custom_call_abstract_eval(*avals: Aval, results: Sequence[Result], **_: Any) -> list[Aval]:
    sharding = avals[0].sharding.update(spec=jax.P())
    return [
        avals[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
        for shape, dtype in results
    ]


_custom_call_p = Primitive("jax_gpuops_custom_call")
_custom_call_p.multiple_results = True
_custom_call_p.def_abstract_eval(_custom_call_abstract_eval)
mlir.register_lowering(_custom_call_p, _custom_call_lowering)
