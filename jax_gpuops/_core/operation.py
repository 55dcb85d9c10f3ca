"""Makes a JAX primitive from an operation's rules."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NoReturn, cast

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jax_gpuops._core import machine, native, sharding
from jax_gpuops._core.batching import align_mapped_axes, shift_axes
from jax_gpuops._core.implementation import Choice
from jax_gpuops._core.signature import Aval, Signature

Rule = Callable[..., Any]
# What a transpose rule returns: a cotangent for each linear operand, and None for the others.
Cotangents = Sequence[jax.Array | None]
# What vmap passes for each operand: where its mapped axis is, or None if it has none.
MappedAxes = Sequence[int | None]

# In a transpose rule, this stands for a linear operand. It has only an `aval`.
UndefinedPrimal = ad.UndefinedPrimal
is_undefined_primal = ad.is_undefined_primal

# More than any cluster holds. Far enough past it, XLA's sizes overflow and it aborts the process.
_MAX_RESULT_BITS = 50


class Operation:
    """A primitive with a kernel and an XLA lowering. Calling it binds it.

    Each rule gets the call's keyword parameters after the arguments listed. Those that stage out
    further operations (`batching_rule`, `jvp_rules`, `transpose_rule`) also get `choice`.

    Args:
      signature: `(*operands) -> Signature`.
      xla_lowering: `(*operands) -> result`, in JAX.
      cuda_lowering: `(signature, *operands) -> result`, in JAX around `custom_call`. None for a
        primitive without a kernel, whose signature then says what is `unsupported`.
      past_limits: `(signature, *operands) -> str | None`. Says how a call exceeds its kernel's own
        limits, which it may read from the native module.
      keep_last: the number of trailing axes that must stay last, or `(**params) ->` that number.
        vmap puts its axis before them.
      axis_params: the parameters that hold an axis or a tuple of them, which vmap renumbers.
      batching_rule: `(operands, mapped_axes) -> (result, mapped_axis)`. The default gives every
        operand the mapped axis and binds again. Some operand is always mapped.
      jvp_rules: for each operand, None or `(tangent, result, *operands) -> tangent`.
      jvp_rule: instead, `(operands, tangents) -> (result, tangent)` for all operands at once, or
        "of the XLA lowering" for derivatives that no kernel covers.
      symbolic_zeros: whether `jvp_rule` gets None for a tangent that is known to be zero.
      linear_in: instead, the operands in which together it is linear.
      is_constant: instead, declares that the derivative is zero. With none of these four,
        differentiating the primitive is an error.
      transpose_rule: `(cotangent, *operands) -> cotangents`, for a linear operation.
      multiple_results: whether it returns a list. Its rules then take and return lists of results.
    """

    def __init__(
        self,
        name: str,
        *,
        signature: Callable[..., Signature],
        xla_lowering: Rule,
        cuda_lowering: Rule | None,
        past_limits: Callable[..., str | None] = lambda *_, **__: None,
        keep_last: int | Callable[..., int] = 0,
        axis_params: Collection[str] = (),
        batching_rule: Rule | None = None,
        jvp_rules: Sequence[Rule | None] = (),
        jvp_rule: Rule | Literal["of the XLA lowering"] | None = None,
        symbolic_zeros: bool = False,
        linear_in: Collection[int] = (),
        is_constant: bool = False,
        transpose_rule: Rule | None = None,
        multiple_results: bool = False,
    ) -> None:
        self._signature = signature
        self._xla_lowering = xla_lowering
        self._cuda_lowering = cuda_lowering
        self._past_limits = past_limits

        self._primitive = primitive = Primitive(f"gpuops_{name}")
        primitive.multiple_results = multiple_results
        primitive.def_impl(partial(xla.apply_primitive, primitive))
        primitive.def_abstract_eval(self._abstract_eval)
        for platform, choose in [(None, self._for_other_platforms), ("cuda", self._for_cuda)]:
            mlir.register_lowering(primitive, _as_called(self._lower, choose), platform=platform)
        batching_rule = batching_rule or partial(self._align_and_bind, keep_last, axis_params)
        batching.fancy_primitive_batchers[primitive] = _as_called(self._batch, batching_rule)
        if linear_in:
            ad.primitive_jvps[primitive] = _as_called(self._linear_jvp, linear_in)
        elif jvp_rule:
            rule = jvp_rule if callable(jvp_rule) else self._jvp_of_xla_lowering
            ad.primitive_jvps[primitive] = _as_called(_jvp, rule, symbolic_zeros)
        elif jvp_rules:
            ad.defjvp2(primitive, *(rule and _as_called(rule) for rule in jvp_rules))
        else:
            rule = self._constant_jvp if is_constant else self._refuse_jvp
            ad.primitive_jvps[primitive] = _as_called(rule)
        if transpose_rule is not None:
            ad.primitive_transposes[primitive] = _as_called(_transpose, transpose_rule)

    def __call__(self, *operands: jax.Array, choice: Choice, **params: Any) -> Any:
        signature = self._signature(*map(jax.typeof, operands), **params)
        _check_size(choice, signature)
        aligned = sharding.shard_alike(sharding.vary_alike(operands), signature)
        return self._primitive.bind(*aligned, choice=choice, **params)

    def _listed(self, result: Any) -> list[Any]:
        return list(result) if self._primitive.multiple_results else [result]

    def _unlisted(self, results: list[Any]) -> Any:
        return results if self._primitive.multiple_results else results[0]

    def _abstract_eval(self, *avals: Aval, choice: Choice, **params: Any) -> Any:
        return self._unlisted(sharding.result_avals(avals, self._signature(*avals, **params)))

    def _batch(
        self, rule: Rule, _: Any, operands: Sequence[jax.Array], axes: MappedAxes, /, **params: Any
    ) -> Any:
        if all(axis is None for axis in axes):
            result = self._primitive.bind(*operands, **params)
            return result, self._unlisted([None] * len(self._listed(result)))
        return rule(operands, axes, **params)

    def _align_and_bind(
        self,
        keep_last: int | Callable[..., int],
        axis_params: Collection[str],
        operands: Sequence[jax.Array],
        axes: MappedAxes,
        /,
        **params: Any,
    ) -> Any:
        kept = keep_last(**params) if callable(keep_last) else keep_last
        aligned, place = align_mapped_axes(operands, axes, keep_last=kept)
        params |= {name: shift_axes(params[name], place) for name in axis_params}
        result = self(*aligned, **params)
        return result, self._unlisted([place] * len(self._listed(result)))

    def _linear_jvp(
        self,
        linear_in: Collection[int],
        primals: Sequence[jax.Array],
        tangents: Sequence[jax.Array],
        **params: Any,
    ) -> Any:
        linear = [
            ad.instantiate_zeros(tangent) if position in linear_in else primal
            for position, (primal, tangent) in enumerate(zip(primals, tangents, strict=True))
        ]
        return self._primitive.bind(*primals, **params), self(*linear, **params)

    def _constant_jvp(self, primals: Sequence[jax.Array], _: Any, **params: Any) -> Any:
        result = self._primitive.bind(*primals, **params)
        return result, zero_tangent(result)

    def _refuse_jvp(self, *_: Any, choice: Choice, **__: Any) -> NoReturn:
        raise NotImplementedError(f"{choice.function}: {self._primitive} has no derivative rule")

    def _jvp_of_xla_lowering(
        self,
        primals: Sequence[jax.Array],
        tangents: Sequence[jax.Array],
        *,
        choice: Choice,
        **params: Any,
    ) -> Any:
        if choice.implementation == "cuda":
            raise choice.no_kernel_for("derivatives of this order")
        avals = [jax.typeof(x) for x in primals]
        function = sharding.per_shard(
            self._staged(self._xla_lowering, params), avals, self._signature(*avals, **params)
        )
        return tuple(map(self._unlisted, jax.jvp(function, tuple(primals), tuple(tangents))))

    def _staged(self, lowering: Rule, params: dict[str, Any]) -> Rule:
        """A lowering as a function from the operands to a list of results."""

        def function(*operands: jax.Array, split_by: Sequence[Hashable] = ()) -> list[jax.Array]:
            signature = self._signature(*map(jax.typeof, operands), **params)
            if 0 in signature.shape:
                return [lax.full(shape, 0, dtype) for shape, dtype in signature.results]
            more = {"mesh_axes": (*params["mesh_axes"], *split_by)} if split_by else {}
            return self._listed(lowering(*operands, **params | more))

        return function

    def _lower(
        self,
        choose: Callable[..., Rule],
        ctx: mlir.LoweringRuleContext,
        *operands: mlir.ir.Value,
        choice: Choice,
        **params: Any,
    ) -> Any:
        avals = cast(Sequence[Aval], ctx.avals_in)
        signature = self._signature(*avals, **params)
        staged = self._staged(choose(choice, ctx, avals, signature, params), params)
        function = sharding.per_shard(staged, avals, signature)
        return mlir.lower_fun(function, multiple_results=True)(ctx, *operands)

    def _for_other_platforms(self, choice: Choice, *_: Any) -> Rule:
        if choice.implementation == "cuda":
            raise ValueError(
                f"{choice.function}: implementation='cuda' needs the computation placed on an "
                "NVIDIA GPU; implementation=None or 'xla' runs anywhere"
            )
        return self._xla_lowering

    def _for_cuda(
        self,
        choice: Choice,
        ctx: mlir.LoweringRuleContext,
        avals: Sequence[Aval],
        signature: Signature,
        params: dict[str, Any],
    ) -> Rule:
        unsupported = signature.unsupported or _sub_byte_dtype(signature, avals)
        if not unsupported and not native.problem:
            unsupported = _too_many_axes(signature, avals) or self._past_limits(
                signature, *avals, **params
            )
        if choice.implementation == "xla" or (unsupported and choice.implementation is None):
            return self._xla_lowering
        if unsupported:
            raise choice.no_kernel_for(unsupported)
        if cause := machine.why_no_kernels():
            if choice.implementation == "cuda":
                raise RuntimeError(
                    f"{choice.function}: implementation='cuda' cannot run, because {cause}. "
                    "implementation=None or 'xla' runs here"
                )
            machine.warn_once(cause)
            return self._xla_lowering
        if native.problem:
            raise RuntimeError(f"{choice.function}: {native.problem}, or pass implementation='xla'")
        return partial(self._run_kernel, sharding.automatic_devices(ctx, avals))

    def _run_kernel(self, devices: int, *operands: jax.Array, **params: Any) -> Any:
        assert self._cuda_lowering is not None
        signature = self._signature(*map(jax.typeof, operands), **params)
        return self._cuda_lowering(replace(signature, devices=devices), *operands, **params)


@contextmanager
def lenient_promotion() -> Iterator[None]:
    """For our own arithmetic. A user's strict settings are meant for theirs."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def _as_called(rule: Rule, *first: Any) -> Rule:
    """Makes a rule independent of the settings that hold when JAX gets round to applying it."""

    def with_settings(*arguments: Any, choice: Choice, **params: Any) -> Any:
        with jax.enable_x64(choice.x64), lenient_promotion():
            return rule(*first, *arguments, choice=choice, **params)

    return with_settings


def _check_size(choice: Choice, signature: Signature) -> None:
    for shape, dtype in signature.results:
        known_sizes = (size for size in shape if not jax.export.is_symbolic_dim(size))
        if math.prod(max(size, 1) for size in known_sizes) * dtype.itemsize > 2**_MAX_RESULT_BITS:
            raise ValueError(
                f"{choice.function}: a result may have at most 2^{_MAX_RESULT_BITS} bytes; got "
                f"shape {shape} of {dtype}"
            )


def _sub_byte_dtype(signature: Signature, avals: Sequence[Aval]) -> str | None:
    for dtype in {signature.dtype, *(aval.dtype for aval in avals)}:
        if dtype != np.bool_ and jax.dtypes.itemsize_bits(dtype) < 8:
            return f"the sub-byte dtype {dtype}"
    return None


def _too_many_axes(signature: Signature, avals: Sequence[Aval]) -> str | None:
    rank, most = signature.merged_rank(avals), native.module.max_rank
    return f"{rank} axes after merging (at most {most})" if rank > most else None


def zero_tangent(x: jax.Array) -> ad.Zero:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


def _jvp(
    rule: Rule,
    symbolic_zeros: bool,
    primals: Sequence[jax.Array],
    tangents: Sequence[Any],
    **params: Any,
) -> Any:
    if symbolic_zeros:
        return rule(primals, [None if type(x) is ad.Zero else x for x in tangents], **params)
    return rule(primals, [ad.instantiate_zeros(x) for x in tangents], **params)


def _transpose(rule: Rule, cotangent: Any, *operands: Any, **params: Any) -> Any:
    if type(cotangent) is ad.Zero:
        return [None] * len(operands)
    if isinstance(cotangent, list):
        cotangent = [ad.instantiate_zeros(x) for x in cotangent]
    return rule(cotangent, *operands, **params)
