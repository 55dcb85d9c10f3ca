"""Graphs with every kind of awkward edge, and message passing in plain JAX to compare with."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from checking import check_calls
from jax_gpuops._core import native
from support import HAS_GPU, skewed_ids, summable_array


def make_edges(count, senders, receivers, pattern="zipf", *, is_sorted=False):
    """Some nodes get no edge, and some edges are padding at either end."""
    from_, to = skewed_ids("uniform", count, senders, seed=3), skewed_ids(pattern, count, receivers)
    from_[::11], from_[5::37] = -1, senders
    to[3::13], to[7::41] = -1, receivers
    return from_, np.sort(to) if is_sorted else to


def nonzero_terms(shape, dtype, seed=0):
    """Their products are exact and often tie, and none is a zero, which would tie with -0."""
    x = summable_array(shape, dtype, seed)
    return np.where(x == 0, 1, x).astype(dtype)


def plain_segment(combiner, data, ids, size):
    if combiner == "mean":
        counts = jnp.maximum(jax.ops.segment_sum(jnp.ones_like(data), ids, size), 1)
        return jax.ops.segment_sum(data, ids, size) / counts
    if combiner == "softmax":
        is_live = ((ids >= 0) & (ids < size))[(..., *[None] * (data.ndim - 1))]
        maxima = jax.lax.stop_gradient(jax.ops.segment_max(data, ids, size))
        terms = jnp.exp(jnp.where(is_live, data - maxima[ids], 0))
        return is_live * terms / jnp.where(is_live, jax.ops.segment_sum(terms, ids, size)[ids], 1)
    return getattr(jax.ops, f"segment_{combiner}")(data, ids, size)


def plain_propagate(x, senders, receivers, size, *, weights=None, combiner="sum"):
    is_live = (senders >= 0) & (senders < len(x)) & (receivers >= 0) & (receivers < size)
    messages = x[senders[is_live]]
    if weights is not None:
        messages *= weights[is_live][(..., *[None] * (x.ndim - weights.ndim))]
    return plain_segment(combiner, messages, receivers[is_live], size)


def plain_edge_dot(x, y, senders, receivers):
    is_live = (senders >= 0) & (senders < len(x)) & (receivers >= 0) & (receivers < len(y))
    return ((x[senders] * y[receivers]).sum(-1).T * is_live).T


def derivatives(function, order, *operands):
    """The result, and then its tangent, its gradients and the gradients of a loss on those."""

    def pattern(x):
        return ((jnp.arange(x.size) % 5 - 1.5) / 2).reshape(x.shape).astype(x.dtype)

    def gradients(*operands):
        result, pull_back = jax.vjp(function, *operands)
        return pull_back(pattern(result))

    def force_loss(*operands):
        return sum((x * (x + pattern(x))).sum() for x in gradients(*operands))

    results = list(jax.jvp(function, operands, tuple(map(pattern, operands))))
    results += gradients(*operands)
    if order > 1:
        results += jax.grad(force_loss, range(len(operands)))(*operands)
    return results


def assert_same_derivatives(ours, plain, *operands, order=1):
    """Against `plain` in float64 on the CPU. Without a GPU, the handlers still check the calls."""
    ours = partial(derivatives, ours, order)
    actual = jax.jit(ours)(*operands)
    if native.handlers and not HAS_GPU:
        check_calls(ours, *operands)
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(partial(derivatives, plain, order))(*(x.astype("f8") for x in operands))
    tolerance = 8 * float(jnp.finfo(operands[0].dtype).eps) ** (0.8 if order > 1 else 1)
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        got, wanted = (np.asarray(x).astype("f8") for x in pair)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
        np.testing.assert_allclose(got, wanted, 0, tolerance * scale, err_msg=f"result {number}")
