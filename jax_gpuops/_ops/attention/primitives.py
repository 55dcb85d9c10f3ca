"""Attention, its tangent, and the tangent's transpose, as primitives.

The tangent has no kernel. It is there to be transposed, which makes reverse mode run the kernels
and leaves every other derivative to the XLA lowering. A mapped axis goes to the front, where it
stays apart from those that the positions' gradient sums.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_gpuops._core import sums
from jax_gpuops._core.batching import ALL_AXES
from jax_gpuops._core.operation import Operation, is_undefined_primal, zero_tangent
from jax_gpuops._core.signature import Aval, Result, Signature
from jax_gpuops._ops.attention import dense, kernels
from jax_gpuops._ops.attention.problem import DIFFERENTIABLE, OPERANDS, Options, Problem

# The result, what it lost to rounding, and each row's peak logit and log-sum.
_SAVED = 3


def _signature(avals: Any, **fields: Any) -> Signature:
    query = avals[0]
    shape = (*lax.broadcast_shapes(*(x.shape[:-3] for x in avals)), *query.shape[-3:])
    gap = None
    if query.dtype not in (jnp.float16, jnp.bfloat16):
        gap = f"the dtype {query.dtype} (only float16 and bfloat16)"
    elif jax.export.is_symbolic_dim(shape[-1]) or shape[-1] > kernels.MAX_HEAD_SIZE:
        gap = f"heads of size {shape[-1]} (at most {kernels.MAX_HEAD_SIZE})"
    elif not jax.export.is_symbolic_dim(strips := kernels.count_strips(shape)) and strips >= 2**30:
        gap = f"{strips} runs of 128 queries, over all heads and batch elements (under 2^30)"
    return Signature(
        shape, query.dtype, whole_axes=[[-3, -2, -1]] * len(avals), **{"gap": gap, **fields}
    )


def _attend_signature(*avals: Aval, options: Options, saves: bool) -> Signature:
    shape = _signature(avals).shape
    saved = [Result(shape, np.dtype(jnp.bfloat16)), Result((*shape[:-1], 2), np.dtype(np.float32))]
    return _signature(avals, others=saved if saves else [])


def _attend_xla(*operands: jax.Array, options: Options, saves: bool) -> list[jax.Array]:
    signature = _attend_signature(*map(jax.typeof, operands), options=options, saves=saves)
    return [dense.attend(Problem(*operands), options), *(jnp.zeros(*x) for x in signature.others)]


def _attend_jvp_rule(primals: Any, tangents: Any, *, saves: bool, **params: Any) -> Any:
    saved = attend_p(*primals, saves=True, **params)
    tangent = _tangent_p(*primals, *saved, *tangents[:DIFFERENTIABLE], **params)
    count = _SAVED if saves else 1
    return saved[:count], [tangent, *map(zero_tangent, saved[1:count])]


# attend_p(*problem) gives a list: the result and, if it `saves`, the rest of what is saved.
attend_p: Operation = Operation(
    "relative_attention",
    signature=_attend_signature,
    xla_lowering=_attend_xla,
    cuda_lowering=lambda signature, *operands, options, saves: kernels.attend(
        signature, Problem(*operands), options
    ),
    keep_last=ALL_AXES,
    jvp_rule=_attend_jvp_rule,
    multiple_results=True,
)


def _tangent_xla(*operands: jax.Array, options: Options) -> jax.Array:
    problem, tangents = Problem(*operands[:OPERANDS]), operands[OPERANDS + _SAVED :]
    primals, tangents = zip(*map(jnp.broadcast_arrays, problem, tangents), strict=True)
    tangent = jax.jvp(dense.of_floats(problem, options), primals, tangents)[1]
    return jnp.broadcast_to(tangent, _signature(operands).shape)


def _tangent_transpose_rule(cotangent: jax.Array, *operands: Any, **params: Any) -> Any:
    known, tangents = operands[:-DIFFERENTIABLE], operands[-DIFFERENTIABLE:]
    avals = [x.aval if is_undefined_primal(x) else x for x in tangents]
    problem = Problem(*known[:OPERANDS])
    # The kernels sum the positions' gradient over the last batch axes that share them, and
    # the scale.
    shared = lax.broadcast_shapes(
        *(x.shape[:-3] for x in (problem.positions, problem.offset, problem.scale, avals[3]))
    )
    summed = next((i for i, size in enumerate(reversed(shared)) if size != 1), len(shared))
    gradients = _gradients_p(*known, cotangent, summed=summed, **params)
    return [None] * len(known) + [
        sums.unbroadcast(gradient, aval.shape).astype(aval.dtype)
        if is_undefined_primal(x)
        else None
        for x, aval, gradient in zip(tangents, avals, gradients, strict=True)
    ]


# _tangent_p(*problem, *saved, *tangents).
_tangent_p: Operation = Operation(
    "relative_attention_tangent",
    signature=lambda *avals, options: _signature(avals, gap="forward-mode derivatives"),
    xla_lowering=_tangent_xla,
    cuda_lowering=None,
    keep_last=ALL_AXES,
    jvp_rule="of the XLA lowering",
    transpose_rule=_tangent_transpose_rule,
)


def _gradients_signature(*avals: Aval, options: Options, summed: int) -> Signature:
    batch, problem = _signature(avals).shape[:-3], Problem(*avals[:OPERANDS])
    wide = sums.accumulator_dtype(problem.query.dtype)
    per_key = Result((*batch, *problem.key.shape[-3:]), problem.key.dtype)
    positions = Result((*batch[:-summed], *[1] * summed, *problem.positions.shape[-3:]), wide)
    bias = Result((*batch, *problem.content_bias.shape[-3:]), wide)
    return _signature(avals, others=[per_key, per_key, positions, bias, bias])


def _gradients_xla(*operands: jax.Array, options: Options, summed: int) -> list[jax.Array]:
    problem = Problem(*operands[:OPERANDS])
    signature = _gradients_signature(*map(jax.typeof, operands), options=options, summed=summed)
    floats = [
        jnp.broadcast_to(x, shape).astype(dtype)
        for x, (shape, dtype) in zip(problem, signature.results, strict=False)
    ]
    pull_back = jax.vjp(dense.of_floats(problem, options), *floats)[1]
    return list(pull_back(jnp.broadcast_to(operands[-1], signature.shape)))


def _gradients_cuda(signature: Signature, *operands: jax.Array, **params: Any) -> list[jax.Array]:
    return kernels.gradients(
        signature, Problem(*operands[:OPERANDS]), *operands[OPERANDS:], **params
    )


# _gradients_p(*problem, *saved, cotangent) gives each batch element its own gradients, but for the
# positions', which is summed over the last `summed` batch axes.
_gradients_p: Operation = Operation(
    "relative_attention_gradients",
    signature=_gradients_signature,
    xla_lowering=_gradients_xla,
    cuda_lowering=_gradients_cuda,
    keep_last=ALL_AXES,
    jvp_rule="of the XLA lowering",
    multiple_results=True,
)
