"""Makes a primitive whose operands are an `Edges`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax

from jax_gpuops._core import arguments, native
from jax_gpuops._core.operation import Operation, Rule, is_undefined_primal, zero_tangent
from jax_gpuops._core.signature import Aval, Signature
from jax_gpuops._ops.graph import kernels, xla
from jax_gpuops._ops.graph.edges import FACTORS, ROWS, Edges


class EdgeOperation:
    """An `Operation` that is called with an `Edges`, and whose rules get one too.

    Args:
      signature: `(edges) -> Signature`, to which this adds what holds for all graphs.
      lowering: `(backend, edges) -> result`, where `backend` is the module `xla` or `kernels`.
      jvp_rule: `(edges, tangents) -> (result, tangent)`. A tangent that is zero is None.
        Without a rule, the primitive is linear in each factor.
      transpose_rule: `(cotangent, edges, factor) -> cotangent` of that factor, which is an aval.
    """

    def __init__(
        self,
        name: str,
        *,
        signature: Callable[..., Signature],
        lowering: Rule,
        jvp_rule: Rule | None = None,
        transpose_rule: Rule | None = None,
        **options: Any,
    ) -> None:
        def full_signature(*avals: Aval, edges: Edges, **params: Any) -> Signature:
            edges = edges.filled(avals)
            return _with_graph_rules(signature(edges, **params), edges)

        def jvp(
            primals: Sequence[jax.Array], tangents: Sequence[Any], *, edges: Edges, **params: Any
        ) -> Any:
            rule = jvp_rule or self._multilinear_jvp
            return rule(edges.filled(primals), edges.filled(tangents), **params)

        def transpose(cotangent: jax.Array, *operands: Any, edges: Edges, **params: Any) -> Any:
            assert transpose_rule is not None
            (linear,) = (x for x in operands if is_undefined_primal(x))
            known = edges.filled([x.aval if x is linear else x for x in operands])
            (factor,) = (name for name in FACTORS if edges.filled(operands).factor(name) is linear)
            result = transpose_rule(cotangent, known, factor, **params)
            return [result if x is linear else None for x in operands]

        self._operation = Operation(
            name,
            signature=full_signature,
            xla_lowering=lambda *xs, edges, **params: lowering(xla, edges.filled(xs), **params),
            cuda_lowering=lambda _, *xs, edges, **params: lowering(
                kernels, edges.filled(xs), **params
            ),
            past_limits=_past_limits,
            keep_last=-ROWS,
            jvp_rule=jvp,
            symbolic_zeros=True,
            transpose_rule=transpose if transpose_rule else None,
            **options,
        )

    def __call__(self, edges: Edges, **params: Any) -> Any:
        return self._operation(*jax.tree.leaves(edges), edges=edges.structure(), **params)

    def _multilinear_jvp(self, edges: Edges, tangents: Edges, **params: Any) -> Any:
        result = self(edges, **params)
        tangent = multilinear_tangent(lambda x: self(x, **params), edges, tangents)
        return result, zero_tangent(result) if tangent is None else tangent


def multilinear_tangent(
    function: Callable[[Edges], jax.Array], edges: Edges, tangents: Edges
) -> jax.Array | None:
    """The tangent of a function that is linear in each factor, or None if it is zero."""
    terms = [
        function(edges.with_factor(name, tangent))
        for name in FACTORS
        if (tangent := tangents.factor(name)) is not None
    ]
    return sum(terms[1:], terms[0]) if terms else None


def _with_graph_rules(signature: Signature, edges: Edges) -> Signature:
    nodes, operands = edges.node_positions(), len(jax.tree.leaves(edges))
    reduces_edges = len(signature.shape) + ROWS in signature.reduced_axes
    is_float = jax.dtypes.issubdtype(edges.dtype, jax.numpy.floating)
    return replace(
        signature,
        whole_axes=[[ROWS] if reduces_edges or i in nodes else [] for i in range(operands)],
        tables=nodes,
        kernel_rank=sum(size != 1 for size in edges.examples) + 2,
        # XLA's own sums of integers are exact, and so repeatable.
        unsupported=None if is_float else f"messages of {edges.dtype}",
    )


def _past_limits(signature: Signature, *avals: Aval, edges: Edges, **_: Any) -> str | None:
    edges, most = edges.filled(avals), native.module.max_32_bit_count
    shapes = [(*edges.examples, edges.count, 1, 1), signature.shape, *(x.shape for x in avals)]
    for rows in (math.prod(shape[:-2]) for shape in shapes):
        if not arguments.is_symbolic(rows) and rows > most:
            return f"{rows} edges or nodes (at most {most})"
    return None
