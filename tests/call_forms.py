"""More entries for the table in calls.py: other forms in which users write those calls.

These have Python scalars, PRNG keys, or arguments that take another route through a function. They
need not be parallel in a batch axis, so they join only the tests that do not assume that.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import attention_reference
import jax_gpuops as ops
import references
from call import Call
from calls import CALLS, canonical, floats, rounded, terms
from support import random_array, random_indices

FORMS = {}


def form(name, use, *operands, reference=None, **fields):
    """`use(function, *operands)` is one call, for our function and for its reference."""
    function = name.split()[0]
    reference = reference or getattr(references, function, None) or getattr(np, function)

    def ours(*operands, **kw):
        return use(lambda *xs, **options: getattr(ops, function)(*xs, **options, **kw), *operands)

    def theirs(*operands):
        return np.asarray(use(reference, *operands))

    FORMS[name] = Call(ours, theirs, operands, **fields)


def with_scalar(name, use, *operands, **options):
    form(f"{name} with a Python scalar", use, *operands, takes_host_data=True, **options)


def with_keys(name, use, *operands):
    """Its uint32 operands are the words of PRNG keys, and so is its result."""
    form(f"{name} of PRNG keys", use, *operands)
    call = FORMS[f"{name} of PRNG keys"]

    def ours(*operands, **kw):
        keys = [jax.random.wrap_key_data(x) if x.dtype == np.uint32 else x for x in operands]
        return jax.random.key_data(call.function(*keys, **kw))

    def theirs(*operands):
        words = ([x[..., i] if x.dtype == np.uint32 else x for x in operands] for i in range(2))
        return np.stack([call.reference(*xs) for xs in words], -1)

    FORMS[f"{name} of PRNG keys"] = replace(call, function=ours, reference=theirs)


X, MASK, IDS = terms(4, 6), floats(4, 6) > 0, random_indices(8, 0, 4)
KEYS = random_array((4, 6, 2), np.uint32)
OFFSETS = np.int16([0, 2, 2, 8])

with_scalar("where", lambda f, c, x: f(c, x, 0.0), MASK, X)
with_scalar("mod", lambda f, x: f(x, 3), random_indices((4, 6), -9, 9))
with_scalar("allclose", lambda f, x: f(x, 0.0), X)
with_scalar("logical_and", lambda f, x: f(x, True), MASK)
with_scalar("gather", lambda f, x: f(x, -1), X)
with_scalar(
    "scatter_add", lambda f, x, i: f(x, i, 2), X, IDS, reference=rounded(references.scatter_add)
)
with_scalar(
    "concatenate",
    lambda f, x: f([x, 1.0], None),
    X,
    reference=lambda xs, axis: np.append(xs[0], np.float32(xs[1])),
)

with_keys("gather", lambda f, keys, i: f(keys, i), KEYS, IDS)
with_keys("scatter_set", lambda f, keys, i, new: f(keys, i, new), KEYS, IDS, KEYS[0])
with_keys("take_along_axis", lambda f, keys, i: f(keys, i, 1), KEYS, IDS.reshape(4, 2))
with_keys("where", lambda f, c, a, b: f(c, a, b), MASK, KEYS, KEYS[0])
with_keys("concatenate", lambda f, a, b: f([a, b], 1), KEYS, KEYS[:, :2])
with_keys("transpose", lambda f, keys: f(keys), KEYS)
with_keys("compress", lambda f, c, keys: f(c, keys, axis=1, size=2), MASK[0], KEYS)
with_keys("strided_copy", lambda f, keys: f(keys, (2, 2), (7, -1), 1), KEYS)
with_keys("diag_gather", lambda f, keys: f(keys, 3, 3), KEYS)
with_keys("diag_scatter", lambda f, keys: f(keys, 3, 9), KEYS)

form(
    "take_along_axis flattened", lambda f, x, i: f(x, i, None), X, IDS, reference=np.take_along_axis
)
form("concatenate flattened", lambda f, a, b: f([a, b], None), X, X[:2])
form("compress flattened", lambda f, c, x: f(c, x, size=5), MASK.ravel()[:20], X)
form("strided_copy of a matrix", lambda f, x: f(x, (4, 2), (5, 1)), X)
form("strided_copy overlapping", lambda f, x: f(x, (4, 4), (2, 1)), X)
form("diag_gather by an array", lambda f, x, at: f(x, at, 4), X, np.array(2, np.int8))
form("nonzero of a matrix", lambda f, x: f(x, size=20)[1], MASK)
form("count_nonzero everywhere", lambda f, x: f(x), X, reference=canonical(np.count_nonzero))
form("allclose by tolerances", lambda f, a, b: f(a, b, 0.5, 3), X, X[0])
form("allclose by arrays", lambda f, a, b, atol: f(a, b, 0.5, atol), X, X[0], 9 + X)
form(
    "allclose by a scalar array",
    lambda f, a, b, atol: f(a, b, 0, atol),
    IDS,
    IDS + 3,
    np.array(3.5, "f4"),
)
for mode in ("wrap", "clip", "raise"):
    form(f"gather {mode}", lambda f, x, i, mode=mode: f(x, i, mode=mode), X, IDS.astype("u1"))


def sums_form(name, use, *operands):
    form(name, use, *operands, reference=rounded(getattr(references, name.split()[0])))


sums_form("scatter_add of wider updates", lambda f, *xs: f(*xs), X.astype("f2"), IDS, terms(8, 6))
sums_form("scatter_add at a matrix", lambda f, *xs: f(*xs), X, IDS.reshape(2, 4), terms(2, 4, 6))
sums_form("segment_sum by a matrix", lambda f, x, i: f(x, i, 4), terms(2, 4, 6), IDS.reshape(2, 4))
sums_form("segment_sum clipped", lambda f, x, i: f(x, i, 2, mode="clip"), terms(8, 6), IDS - 1)
sums_form("embedding_bag of matrices", lambda f, x, i: f(x, i), terms(4, 2, 2), IDS.reshape(2, 4))
for mode in (None, "raise"):
    sums_form(
        f"embedding_bag ragged {mode}",
        lambda f, x, i, offsets, weights, mode=mode: f(
            x, i, offsets=offsets, weights=weights, padding_index=1, mode=mode
        ),
        X,
        IDS,
        OFFSETS,
        terms(8),
    )
form(
    "embedding_bag ragged mean",
    lambda f, x, i, offsets: f(x, i, offsets=offsets, combiner="mean"),
    X.astype("f2"),
    IDS,
    np.uint32([1, 3, 3, 7]),
    reference=rounded(references.embedding_bag),
    tolerance=0.01,
)

sums_form("embedding_bag maximum", lambda f, x, i: f(x, i, combiner="max"), X, IDS.reshape(2, 4))
with_scalar("scatter_set", lambda f, x, i: f(x, i, 2), X, IDS)
form(
    "gather on two axes",
    lambda f, x, i: f(x, (i, i), (0, 1)),
    X,
    IDS,
    reference=lambda x, at, _: x[at],
)
form("segment_max of narrow rows", lambda f, x, i: f(x, i, 2), terms(8, 2), IDS % 2)
form(
    "unique inverse",
    lambda f, i: f(i, False, True, size=5)[1],
    IDS,
    reference=lambda a, *_, size: references.unique(a, size)[1:],
)
for combiner in ("sum", "max"):
    sums_form(
        f"propagate {combiner} by channel",
        lambda f, x, i, j, weights, combiner=combiner: f(
            x, i, j, 2, weights=weights, combiner=combiner
        ),
        X,
        IDS,
        IDS % 2,
        1 + np.abs(terms(8, 6)),
    )


def attention_form(name, use, *operands):
    def reference(query, key, value, positions, **options):
        bias = np.zeros(query.shape[2:])
        arrays = (query, key, value, positions, bias, bias)
        named = dict(zip(attention_reference.FLOATS, arrays, strict=True))
        return attention_reference.attend(named, query, **options)[0].astype(query.dtype)

    arrays, _ = attention_reference.make_inputs(jnp.bfloat16, 2, 4, 6, 4, 8, fewer=(2, 1, 1))
    operands = (*list(arrays.values())[:4], *operands)
    form(f"relative_attention {name}", use, *operands, reference=reference, tolerance=0.03)


attention_form("by a scale", lambda f, *xs: f(*xs, scale=0.5))
attention_form("by a negative scale", lambda f, *xs: f(*xs, scale=-0.5, is_causal=True))
attention_form(
    "by arrays",
    lambda f, *xs: f(*xs[:4], scale=xs[4], offset=xs[5], key_value_seq_lengths=xs[6]),
    np.array(0.5, "f4"),
    np.array(2, "i2"),
    np.uint8([6, 3]),
)

ALL_FORMS = CALLS | FORMS
every_form = pytest.mark.parametrize("call", ALL_FORMS.values(), ids=ALL_FORMS)
