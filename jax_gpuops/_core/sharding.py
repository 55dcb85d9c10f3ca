"""Shardings that are part of a type: explicit mesh axes, and varying axes under shard_map."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jax_gpuops._core.reductions import all_reduce
from jax_gpuops._core.signature import Aval, Shape, Signature
from jax_gpuops._core.sums import widen


def _varying(x: jax.Array) -> frozenset[Hashable]:
    return jax.typeof(x).manual_axis_type.varying


def vary_alike(operands: Sequence[jax.Array]) -> list[jax.Array]:
    """Under shard_map, makes each operand vary wherever one does; the transpose is the psum."""
    union = frozenset().union(*map(_varying, operands))
    return [
        x
        if _varying(x) == union
        else lax.pcast(x, tuple(sorted(union - _varying(x), key=str)), to="varying")
        for x in operands
    ]


def varying_only_in(operands: Sequence[jax.Array], other: jax.Array) -> list[Hashable]:
    """The mesh axes of a shard_map along which an operand varies and `other` does not."""
    return sorted(frozenset().union(*map(_varying, operands)) - _varying(other), key=str)


def unsharded(x: jax.Array, axes: Collection[int] | None = None) -> jax.Array:
    """Gathers these axes of `x`, or all, from explicit mesh axes. JAX reshapes no others."""
    sharding = jax.typeof(x).sharding
    spec = [None if axes is None or a in axes else entry for a, entry in enumerate(sharding.spec)]
    if spec == list(sharding.spec):
        return x
    return jax.sharding.reshard(x, sharding.update(spec=PartitionSpec(*spec)))


def flatten(x: jax.Array) -> jax.Array:
    """`x.ravel()`, for an operation that needs all of it on each device."""
    return unsharded(x).ravel()


def _mesh(avals: Sequence[Aval]) -> AbstractMesh:
    meshes = [aval.sharding.mesh for aval in avals]
    return next((mesh for mesh in meshes if not mesh.empty), meshes[0])


def _specs(
    avals: Sequence[Aval], signature: Signature
) -> tuple[list[PartitionSpec], PartitionSpec]:
    """How each operand must be sharded, and how the work is.

    Along each axis, the work follows the first operand that is sharded there.
    """
    runs_along = signature.splits_along(avals)
    result: list[str | tuple[str, ...] | None] = [None] * len(signature.shape)
    taken: set[str] = set()
    for aval, along in zip(avals, runs_along, strict=True):
        for axis, entry in enumerate(aval.sharding.spec):
            names = set(jax.tree.leaves(entry))
            if along[axis] and result[axis] is None and not names & taken:
                result[axis] = entry
                taken |= names
    operands = [
        PartitionSpec(*(entry if runs else None for entry, runs in zip(result, along, strict=True)))
        for along in runs_along
    ]
    return operands, PartitionSpec(*result)


def shard_alike(operands: Sequence[jax.Array], signature: Signature) -> list[jax.Array]:
    """On explicit mesh axes, reshards the operands so that each shard can work alone."""
    avals = [jax.typeof(x) for x in operands]
    mesh = _mesh(avals)
    if not mesh.explicit_axes:
        return list(operands)
    wanted = [NamedSharding(mesh, spec) for spec in _specs(avals, signature)[0]]
    return [
        x if aval.sharding == sharding else jax.sharding.reshard(x, sharding)
        for x, aval, sharding in zip(operands, avals, wanted, strict=True)
    ]


def _result_specs(avals: Sequence[Aval], signature: Signature) -> list[PartitionSpec]:
    work = _specs(avals, signature)[1]

    def spec(shape: Shape) -> PartitionSpec:
        reduced = {*signature.reduced_axes, *(a for a, n in enumerate(shape) if n == 1)}
        return PartitionSpec(*(None if a in reduced else entry for a, entry in enumerate(work)))

    return [spec(shape) for shape, _ in signature.results]


def result_avals(avals: Sequence[Aval], signature: Signature) -> list[Aval]:
    # Derived from an operand's, which keeps the varying axes.
    return [
        avals[0].update(
            shape=shape,
            dtype=dtype,
            weak_type=signature.weak_type,
            sharding=NamedSharding(_mesh(avals), spec),
        )
        for (shape, dtype), spec in zip(
            signature.results, _result_specs(avals, signature), strict=True
        )
    ]


def automatic_devices(ctx: mlir.LoweringRuleContext, avals: Sequence[Aval]) -> int:
    """How many devices the partitioner has for what `per_shard` lowers in this context."""
    context, mesh = ctx.module_context.axis_context, _mesh(avals)
    if mesh.empty:
        return getattr(context, "num_devices", 1)
    return math.prod(mesh.shape[axis] for axis in mesh.auto_axes)


def _axis_names(spec: PartitionSpec) -> list[Hashable]:
    return jax.tree.leaves(tuple(spec))


def per_shard(
    function: Callable[..., list[jax.Array]], avals: Sequence[Aval], signature: Signature
) -> Callable[..., list[jax.Array]]:
    """On explicit mesh axes, runs `function` on each shard, so that it need not know of them."""
    mesh = _mesh(avals)
    if not any(_axis_names(aval.sharding.spec) for aval in avals):
        return function
    operand_specs, work = _specs(avals, signature)
    result_specs = _result_specs(avals, signature)
    # For each result, the mesh axes along which the shards hold only partial results.
    partial_along = [
        tuple(a for a in _axis_names(work) if a not in _axis_names(spec)) for spec in result_specs
    ]

    def with_reductions_finished(*shards: jax.Array) -> list[jax.Array]:
        operands = vary_alike(shards)
        if partial_along[0] and signature.reduction == "sum":
            # Partial sums stay wide, so that the whole sum is rounded once.
            operands = [widen(x) if x.dtype == signature.dtype else x for x in operands]
            if signature.initial is not None:
                # Only one shard may add the initial values.
                is_first = lax.axis_index(partial_along[0]) == 0
                operands[signature.initial] = jnp.where(is_first, operands[signature.initial], 0)
        results = zip(function(*operands), partial_along, signature.results, strict=True)
        return [
            all_reduce(signature.reduction, x, axes).astype(dtype) if axes else x
            for x, axes, (_, dtype) in results
        ]

    return jax.shard_map(
        with_reductions_finished,
        mesh=mesh,
        in_specs=tuple(operand_specs),
        out_specs=result_specs,
        axis_names=frozenset(mesh.explicit_axes),
        # Inside a shard_map that tracks what varies, this one must too.
        check_vma=any(aval.manual_axis_type.varying for aval in avals),
    )
