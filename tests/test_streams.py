"""No handler waits for other streams, on a first call either, and no failure outlasts its call."""

import json
import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_gpuops as ops
from busy_stream import BusyStream
from calls import CALLS, segment_sum
from support import random_indices, summable_array

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("streams")]


def sums(count, size, width):
    return segment_sum(
        summable_array((count, width), "f2"), random_indices(count, 0, size), num_segments=size
    )


# The calls in the table are too small to sort.
LARGE_CALLS = {
    "sort on every multiprocessor": partial(sums, 2**20, 2**18, 9),
    "sort by CUB": partial(sums, 2**21 + 1, 2**18, 9),
    "partition": partial(sums, 2**21, 2**18, 1),
}


def finishes_beside(busy, call):
    """Whether the call's first execution ends while the other stream's kernel is still running."""
    operands = jax.device_put(call.operands)
    zeros = jnp.zeros_like(jax.eval_shape(call.function, *operands))

    # Recording a CUDA graph would load the kernels too, so there are none.
    @jax.jit(compiler_options={"xla_gpu_enable_command_buffer": ""})
    def run(executes, zeros, *operands):
        return lax.cond(executes, lambda: call.function(*operands), lambda: zeros)

    no, yes = jax.device_put((False, True))
    # XLA initializes both branches.
    run(no, zeros, *operands).block_until_ready()
    with busy.running():
        result = run(yes, zeros, *operands).block_until_ready()
        has_not_waited = busy.is_running()
    call.check(result)
    return has_not_waited


def run_all():
    busy = BusyStream()
    calls = CALLS | {name: make() for name, make in LARGE_CALLS.items()}
    return {name: finishes_beside(busy, call) for name, call in calls.items()}


def in_a_new_process(code):
    """Where no kernel has been loaded yet."""
    script = f"import json, sys; sys.path[:] = {sys.path!r}\n{code}"
    environment = {**os.environ, "CUDA_MODULE_LOADING": "LAZY"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    return json.loads(output.splitlines()[-1])


@pytest.fixture(scope="module")
def outcomes():
    return in_a_new_process("import test_streams; print(json.dumps(test_streams.run_all()))")


@pytest.mark.parametrize("name", [*CALLS, *LARGE_CALLS])
def test_first_call_does_not_wait_for_another_stream(outcomes, name):
    assert outcomes[name]


def test_first_call_would_wait_without_the_initialize_stage():
    """Shows that the test above can fail."""
    assert not in_a_new_process("""
import jax
register = jax.ffi.register_ffi_target
jax.ffi.register_ffi_target = lambda name, x, **kw: register(name, x["execute"], **kw)
import jax_gpuops
jax.ffi.register_ffi_target = register
from test_streams import CALLS, BusyStream, finishes_beside
print(json.dumps(finishes_beside(BusyStream(), CALLS["mod arrays"])))
""")


def test_failed_launch_leaves_no_error_for_the_next_call(emulate):
    """CUB, which sorts this many ids, reads CUDA's last error after each of its launches."""
    ids, rows = jnp.zeros(2**21 + 1, int), jnp.ones((2**21 + 1, 9), np.float32)
    heads = jnp.ones((1, 200, 1, 128), jnp.bfloat16)
    # Loading the kernels would clear the error too, so that comes before the failure.
    emulate(shared_bytes=1024)
    for _ in range(3):
        assert ops.segment_sum(rows, ids, 2**18)[0, 0] == len(ids)
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="cudaErrorInvalid"):
            ops.relative_attention(heads, heads, heads, heads[0]).block_until_ready()
