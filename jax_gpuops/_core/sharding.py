"""Shardings that are part of a type: explicit mesh axes, and varying axes under shard_map."""

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jax_gpuops._core.reductions import all_reduce
from jax_gpuops._core.signature import Aval, Shape, Signature, Size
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


def is_sharded(x: jax.Array, axes: Collection[int]) -> bool:
    """Whether explicit mesh axes split one of these axes of `x`."""
    return any(jax.typeof(x).sharding.spec[axis] is not None for axis in axes)


def merge_axes(x: jax.Array, *counts: int) -> jax.Array:
    """Reshapes `x` to an axis for each count, which is made of that many of its axes."""
    groups = [range(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(counts)])]
    x = unsharded(x, [axis for group in groups for axis in group[1:]])
    sharding = jax.typeof(x).sharding
    spec = PartitionSpec(*(sharding.spec[group[0]] if group else None for group in groups))
    return _reshape(x, [math.prod(x.shape[axis] for axis in group) for group in groups], spec)


def split_axes(x: jax.Array, *shapes: Shape) -> jax.Array:
    """The inverse of `merge_axes`: each axis of `x` becomes axes of one of these shapes."""
    mesh, entries = jax.typeof(x).sharding.mesh, jax.typeof(x).sharding.spec
    spec = []
    for entry, shape in zip(entries, shapes, strict=True):
        shards = math.prod(mesh.shape[name] for name in jax.tree.leaves(entry))
        spec += [
            entry if axis == 0 and (shards == 1 or size % shards == 0) else None
            for axis, size in enumerate(shape)
        ]
    return _reshape(x, [size for shape in shapes for size in shape], PartitionSpec(*spec))


def _reshape(x: jax.Array, shape: Sequence[Size], spec: PartitionSpec) -> jax.Array:
    sharding = jax.typeof(x).sharding
    is_split = bool(_axis_names(sharding.spec))
    return lax.reshape(x, shape, out_sharding=sharding.update(spec=spec) if is_split else None)


def as_mesh_axes(function: str, axis_name: Hashable | None) -> tuple[Hashable, ...]:
    """The mesh axes that a function's `axis_name` names."""
    if axis_name is None:
        return ()
    names = tuple(axis_name) if isinstance(axis_name, (tuple, list)) else (axis_name,)
    manual = jax.sharding.get_abstract_mesh().manual_axes
    if not all(name in manual for name in names):
        raise ValueError(
            f"{function}: axis_name must name mesh axes of a surrounding shard_map, which are "
            f"{manual}; got {axis_name!r}"
        )
    return names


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
    splits_along = signature.splits_along(avals)
    result: list[str | tuple[str, ...] | None] = [None] * len(signature.shape)
    taken: set[str] = set()
    for aval, along in zip(avals, splits_along, strict=True):
        for axis, entry in enumerate(aval.sharding.spec):
            names = set(jax.tree.leaves(entry))
            if along[axis] and result[axis] is None and not names & taken:
                result[axis] = entry
                taken |= names
    operands = [
        PartitionSpec(*(entry if runs else None for entry, runs in zip(result, along, strict=True)))
        for along in splits_along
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
    manual = avals[0].manual_axis_type
    manual = manual.update(varying=manual.varying - frozenset(signature.invariant_along))
    return [
        avals[0].update(
            shape=shape,
            dtype=dtype,
            weak_type=signature.weak_type,
            manual_axis_type=manual,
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
        if signature.combined_axis is not None:
            return function(*operands, split_by=jax.tree.leaves(work[signature.combined_axis]))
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
