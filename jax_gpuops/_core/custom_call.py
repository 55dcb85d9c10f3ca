"""Calls a handler in the form that XLA's partitioner can split along the leading axes.

The partitioner splits the first `num_batch_dims` axes of every buffer of at least that rank, and
replicates the others. So a shared operand loses its leading 1s, and the rest gain enough of them
to outrank it; handlers align shapes from the last axis and see no difference. Every buffer also
gains a last axis of size 1, as JAX before 0.12 does not split a call that has only batch axes.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_gpuops._core.signature import Aval, Shape, Signature


def custom_call(
    target: str, signature: Signature, *operands: jax.Array, **attributes: Any
) -> jax.Array:
    """Runs the handler `jax_gpuops_<target>`. For use inside a CUDA lowering."""
    runs_along = signature.runs_along(operands)
    batch_rank = _batch_rank(signature.shape, operands, runs_along)
    shared = [batch_rank > 0 and not any(along[:batch_rank]) for along in runs_along]
    shapes = [
        (*(_without_leading_ones(x.shape) if is_shared else x.shape), 1)
        for x, is_shared in zip(operands, shared, strict=True)
    ]
    shared_rank = max(map(len, itertools.compress(shapes, shared)), default=-1)
    padding = (1,) * max(shared_rank + 1 - batch_rank, 0)
    result = _custom_call_p.bind(
        *(
            x.reshape(shape if is_shared else padding + shape)
            for x, shape, is_shared in zip(operands, shapes, shared, strict=True)
        ),
        target=f"jax_gpuops_{target}",
        shape=(*padding, *signature.shape, 1),
        dtype=signature.dtype,
        batch_rank=len(padding) + batch_rank,
        attributes=tuple(attributes.items()),
    )
    return result.reshape(signature.shape)


def _without_leading_ones(shape: Shape) -> Shape:
    return tuple(itertools.dropwhile(lambda size: size == 1, shape))


def _batch_rank(shape: Shape, operands: Sequence[jax.Array], runs_along: list[list[bool]]) -> int:
    """How many leading axes there are on which each operand is either always split or never."""
    sizes = itertools.chain(shape, *(x.shape for x in operands))
    if any(map(jax.export.is_symbolic_dim, sizes)):
        return 0
    rank, first_pattern = 0, None
    for axis, size in enumerate(shape):
        if size == 1 and all(x.shape[axis] == 1 for x in operands):
            continue
        pattern = [along[axis] for along in runs_along]
        first_pattern = first_pattern or pattern
        if not any(pattern) or pattern != first_pattern:
            break
        rank = axis + 1
    return rank


def _sharding_rule(operands: Sequence[Aval], result: Aval, batch_rank: int) -> str:
    """Shardy's rule: the batch axes share their factors, and every other axis has its own."""
    sizes = list(result.shape[:batch_rank])

    def name(factor: int) -> str:
        last_letter = ord("z") - ord("i")
        return chr(ord("i") + factor) if factor <= last_letter else f"z_{factor - last_letter}"

    def factors(aval: Aval) -> str:
        split = batch_rank if aval.ndim >= batch_rank else 0
        own = range(len(sizes), len(sizes) + aval.ndim - split)
        sizes.extend(aval.shape[split:])
        return f"[{', '.join(map(name, [*range(split), *own]))}]"

    mapping = f"({', '.join(map(factors, operands))})->({factors(result)})"
    listed = ", ".join(f"{name(factor)}={size}" for factor, size in enumerate(sizes))
    return f"#sdy.op_sharding_rule<{mapping} {{{listed}}}, custom>"


def _custom_call_lowering(
    ctx: Any,
    *operands: Any,
    target: str,
    batch_rank: int,
    attributes: tuple[tuple[str, Any], ...],
    **_: Any,
) -> Any:
    extra = {}
    if batch_rank:
        rule = _sharding_rule(ctx.avals_in, ctx.avals_out[0], batch_rank)
        extra["sdy.sharding_rule"] = mlir.ir.Attribute.parse(rule)
        extra["mhlo.frontend_attributes"] = mlir.ir_attribute({"num_batch_dims": str(batch_rank)})
    return jax.ffi.ffi_lowering(target, extra_attributes=extra)(ctx, *operands, **dict(attributes))


def _custom_call_abstract_eval(*avals: Aval, shape: Shape, dtype: Any, **_: Any) -> Aval:
    sharding = avals[0].sharding.update(spec=jax.P())
    return avals[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


_custom_call_p = Primitive("jax_gpuops_custom_call")
_custom_call_p.def_abstract_eval(_custom_call_abstract_eval)
mlir.register_lowering(_custom_call_p, _custom_call_lowering)
