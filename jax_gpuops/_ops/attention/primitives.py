"""Attention, its tangent, and the tangent's transpose, as primitives.

The tangent has no kernel. It is there to be transposed, which makes reverse mode run the kernels
and leaves every other derivative to the XLA lowering. A mapped axis goes to the front, where it
stays apart from those that the positions' gradient sums.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.batching import ALL_AXES
from jax_gpuops._core.operation import Cotangents, Operation, is_undefined_primal, zero_tangent
from jax_gpuops._core.signature import Aval, Result, Shaped, Signature
from jax_gpuops._ops.attention import kernels, xla
from jax_gpuops._ops.attention.problem import DIFFERENTIABLE, Options, Problem, Saved, split


def _signature(avals: Sequence[Shaped], **fields: Any) -> Signature:
    query = avals[0]
    shape = (*lax.broadcast_shapes(*(x.shape[:-3] for x in avals)), *query.shape[-3:])
    if query.dtype not in (jnp.float16, jnp.bfloat16):
        fields.setdefault("unsupported", f"the dtype {query.dtype} (only float16 and bfloat16)")
    return Signature(shape, query.dtype, whole_axes=[[-3, -2, -1]] * len(avals), **fields)


def _attend_signature(*avals: Aval, options: Options, saves: bool) -> Signature:
    (out,) = _signature(avals).results
    saved = Saved(
        out=out,
        rounding=Result(out.shape, np.dtype(jnp.bfloat16)),
        softmax=Result((*out.shape[:-1], 2), np.dtype(np.float32)),
    )
    return _signature(avals, others=saved[1:] if saves else [])


def _attend_xla(*operands: jax.Array, options: Options, saves: bool) -> list[jax.Array]:
    signature = _attend_signature(*map(jax.typeof, operands), options=options, saves=saves)
    return [xla.attend(Problem(*operands), options), *(jnp.zeros(*x) for x in signature.others)]


def _attend_jvp_rule(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array], *, saves: bool, **params: Any
) -> tuple[list[jax.Array], list[Any]]:
    saved = attend_p(*primals, saves=True, **params)
    tangent = _tangent_p(*primals, *saved, *Problem(*tangents).differentiable.values(), **params)
    count = len(saved) if saves else 1
    return saved[:count], [tangent, *map(zero_tangent, saved[1:count])]


# attend_p(*problem) gives a list: all of Saved if it `saves`, and otherwise just `out`.
attend_p: Operation = Operation(
    "relative_attention",
    signature=_attend_signature,
    xla_lowering=_attend_xla,
    cuda_lowering=kernels.attend,
    past_limits=kernels.past_limits,
    keep_last=ALL_AXES,
    jvp_rule=_attend_jvp_rule,
    multiple_results=True,
)


def _tangent_xla(*operands: jax.Array, options: Options) -> jax.Array:
    problem, _, tangents = split(operands)
    primals, tangents = zip(*map(jnp.broadcast_arrays, problem, tangents), strict=True)
    tangent = jax.jvp(xla.of_floats(problem, options), primals, tangents)[1]
    return jnp.broadcast_to(tangent, _signature(operands).shape)


def _tangent_transpose_rule(cotangent: jax.Array, *operands: Any, **params: Any) -> Cotangents:
    problem, saved, tangents = split(operands)
    avals = [x.aval if is_undefined_primal(x) else x for x in tangents]
    # The kernels sum the positions' gradient over the last batch axes on which none of these vary.
    positions_tangent = avals[DIFFERENTIABLE.index("positions")]
    shared = (problem.positions, problem.offset, problem.scale, positions_tangent)
    batch = lax.broadcast_shapes(*(x.shape[:-3] for x in shared))
    summed_axes = next((i for i, size in enumerate(reversed(batch)) if size != 1), len(batch))
    gradients = _gradients_p(*problem, *saved, cotangent, summed_axes=summed_axes, **params)
    return [None] * (len(problem) + len(saved)) + [
        sums.unbroadcast(gradient, aval.shape).astype(aval.dtype)
        if is_undefined_primal(x)
        else None
        for x, aval, gradient in zip(tangents, avals, gradients, strict=True)
    ]


# _tangent_p(*problem, *saved, *tangents).
_tangent_p: Operation = Operation(
    "relative_attention_tangent",
    signature=lambda *avals, options: _signature(avals, unsupported="forward-mode derivatives"),
    xla_lowering=_tangent_xla,
    cuda_lowering=None,
    keep_last=ALL_AXES,
    jvp_rule="of the XLA lowering",
    transpose_rule=_tangent_transpose_rule,
)


def _gradients_signature(*avals: Aval, options: Options, summed_axes: int) -> Signature:
    batch, (problem, _, _) = _signature(avals).shape[:-3], split(avals)
    wide = sums.accumulator_dtype(problem.query.dtype)
    gradients = {
        name: Result(
            (*batch, *x.shape[-3:]), x.dtype if name in ("query", "key", "value") else wide
        )
        for name, x in problem.differentiable.items()
    }
    summed_batch = (*batch[:-summed_axes], *[1] * summed_axes)
    gradients["positions"] = Result((*summed_batch, *problem.positions.shape[-3:]), wide)
    return _signature(avals, others=list(gradients.values())[1:])


def _gradients_xla(*operands: jax.Array, **params: Any) -> list[jax.Array]:
    problem, _, (cotangent,) = split(operands)
    signature = _gradients_signature(*map(jax.typeof, operands), **params)
    floats = [
        jnp.broadcast_to(x, shape).astype(dtype)
        for x, (shape, dtype) in zip(problem, signature.results, strict=False)
    ]
    pull_back = jax.vjp(xla.of_floats(problem, params["options"]), *floats)[1]
    return list(pull_back(jnp.broadcast_to(cotangent, signature.shape)))


# _gradients_p(*problem, *saved, cotangent) gives each batch element its own gradients, but for the
# positions', which is summed over the last `summed_axes` batch axes.
_gradients_p: Operation = Operation(
    "relative_attention_gradients",
    signature=_gradients_signature,
    xla_lowering=_gradients_xla,
    cuda_lowering=kernels.gradients,
    past_limits=kernels.past_limits,
    keep_last=ALL_AXES,
    jvp_rule="of the XLA lowering",
    multiple_results=True,
)
