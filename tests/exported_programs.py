"""The programs that each release exports, so that later ones can be tested on them.

To add a release's archive, run this file with that release installed, on the oldest supported JAX:

    python tests/exported_programs.py tests/exported/format_2.zip
"""

import sys
import zipfile
from dataclasses import replace

import jax
import numpy as np

import attention_reference
from calls import CALLS, attention, embedding_bag, scatter_add, segment_sum
from checking import export_for_any_platform
from support import random_indices, skewed_ids, spec, summable_array


def sums(size, count, *row, dtype="f4", is_sorted=False):
    ids = skewed_ids("zipf", count, size)
    call = segment_sum(
        summable_array((count, *row), dtype), np.sort(ids) if is_sorted else ids, num_segments=size
    )
    return replace(call, function=lambda *xs: call.function(*xs, indices_are_sorted=is_sorted))


def bags(count, length, width, **options):
    table = summable_array((97, width), "f4")
    return embedding_bag(
        table, random_indices(count * length if options else (count, length), 0, 97), **options
    )


_ATTENDED = attention_reference.make_inputs(np.float16, 2, 150, 170, 2, 72)

# Besides the table of calls, one for each way in which format 1 planned scratch.
PROGRAMS = CALLS | {
    "table in chunks": sums(300, 200_003, 3),
    "partition": sums(300_007, 2_000_003),
    "partition of rows": sums(30_011, 300_007, 7),
    "partition by a whole sort": sums(511 * 2**14 + 1, 600_011, dtype="f2"),
    "sort": sums(20_011, 30_011, 72),
    "sort by CUB": sums(300_007, 2**21 + 1, 9, dtype="f2"),
    "sorted ids": sums(20_011, 30_011, 72, is_sorted=True),
    "few ids": sums(20_011, 200, 2048),
    "in place": scatter_add(
        summable_array((20_011, 72), "f2"),
        random_indices(9001, 0, 20_011),
        summable_array((9001, 72), "f2"),
    ),
    "long bags": bags(5, 3001, 40),
    "many long bags": bags(1100, 70, 512),
    "ragged bags": bags(30, 100, 40, offsets=np.arange(0, 3001, 100)),
    "attention with options": attention(*_ATTENDED, results=slice(None), scale=0.3, is_causal=True),
    "any count of ids": sums(20_011, 30_011, 72),
    "any count of ids into a table": sums(300, 200_003, 3),
}


def export(name, call):
    specs = [spec(x.shape, x.dtype) for x in call.operands]
    if name.startswith("any count"):
        (count,) = jax.export.symbolic_shape("count")
        specs = [spec((count, *x.shape[1:]), x.dtype) for x in specs]
    return export_for_any_platform(call.function, *specs)


if __name__ == "__main__":
    # Source locations would name the machine's paths.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
        for name, call in PROGRAMS.items():
            archive.writestr(
                zipfile.ZipInfo(name), export(name, call).serialize(), zipfile.ZIP_DEFLATED
            )
