"""Calls a handler in the form that XLA's partitioner can split along the leading axes.

The partitioner splits the first `num_batch_dims` axes of every buffer of at least that rank, and
replicates the others. So a shared operand loses its leading 1s, and the rest gain enough of them
to outrank it; handlers align shapes from the last axis and see no difference. Every buffer also
gains a last axis of size 1, as JAX before 0.12 does not split a call that has only batch axes.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_gpuops._core.signature import Aval, Shape, Signature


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
    scratch_bytes: Any = 0,
    overwrites: int | None = None,
    **attributes: Any,
) -> list[jax.Array]:
    """Runs the handler `jax_gpuops_<target>`. For use inside a CUDA lowering.

    Scratch, if any, is a last result, which each shard gets whole. The first result may reuse the
    buffer of the operand at position `overwrites`.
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
        # The partitioner would follow the shared operand that comes after a split one, but always
        # follows a first operand that is split. Handlers that can meet this order count their
        # operands from the last; scatter_add's never meets it.
        buffers.insert(0, buffers[shared.index(False)])
    results = _custom_call_p.bind(
        *buffers,
        target=f"jax_gpuops_{target}",
        results=(*(((*padding, *shape, 1), dtype) for shape, dtype in signature.results), *scratch),
        batch_rank=len(padding) + batch_rank,
        overwrites=overwrites,
        attributes=_Attributes(attributes),
    )
    return [x.reshape(shape) for x, (shape, _) in zip(results, signature.results, strict=False)]


def pattern(element: bytes) -> np.ndarray:
    """An attribute that gives a kernel one element's bits, repeated to 16 bytes."""
    return np.frombuffer(element * (16 // len(element)), np.int64)


@dataclass(frozen=True, eq=False)
class _Attributes:
    """Hashed by identity, since a primitive's parameters must be hashable and arrays are not."""

    values: dict[str, Any]


def _scratch_shape(size: Any) -> Shape:
    """In rows, since an exported program computes each of its sizes in int32 with x64 off."""
    return -(-size // 256), 256, 1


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
    ctx: Any,
    *operands: Any,
    target: str,
    batch_rank: int,
    overwrites: int | None,
    attributes: _Attributes,
    **_: Any,
) -> Any:
    extra = {}
    if batch_rank:
        rule = _sharding_rule(ctx.avals_in, ctx.avals_out, batch_rank)
        extra["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
        extra["mhlo.frontend_attributes"] = mlir.ir_attribute({"num_batch_dims": str(batch_rank)})
    aliases = {} if overwrites is None else {overwrites: 0}
    lowering = jax.ffi.ffi_lowering(target, operand_output_aliases=aliases, extra_attributes=extra)
    return lowering(ctx, *operands, **attributes.values)


def _custom_call_abstract_eval(*avals: Aval, results: Any, **_: Any) -> list[Aval]:
    sharding = avals[0].sharding.update(spec=jax.P())
    return [
        avals[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
        for shape, dtype in results
    ]


_custom_call_p = Primitive("jax_gpuops_custom_call")
_custom_call_p.multiple_results = True
_custom_call_p.def_abstract_eval(_custom_call_abstract_eval)
mlir.register_lowering(_custom_call_p, _custom_call_lowering)
