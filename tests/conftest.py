import importlib
import os

# Parallel workers share one GPU; the sharding tests use four host devices.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Each worker's NumPy would start a thread for every core, and they would slow each other down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tuning matrix products for thousands of tiny shapes would take most of the time on a GPU.
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false")

import hypothesis
import jax
import pytest

import strategies
import support
from attention_checks import PATHS
from jax_gpuops._core import native

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


# Compute capability, multiprocessors, and the shared memory that a block may have.
GPU_LIMITS = {
    "a100": (80, 108, 163 << 10),
    "l4": (89, 58, 99 << 10),
    "rtx4090": (89, 128, 99 << 10),
    "mig": (80, 14, 163 << 10),  # An A100's smallest slice.
}


def pytest_addoption(parser):
    parser.addoption("--emulate", choices=GPU_LIMITS, help="run within the limits of this GPU")
    parser.addoption(
        "--require-peers",
        action="store_true",
        help="fail, and do not skip, where Flax, PyTorch or transformers cannot be imported",
    )
    parser.addoption("--require-gpu", action="store_true", help="fail if JAX finds no GPU")
    parser.addoption("--random-cases", type=int, default=300, help="how many random calls to check")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    config.addinivalue_line("markers", "huge: needs a GPU with room for several arrays of 4 GiB")
    if config.getoption("--require-gpu") and not support.HAS_GPU:
        raise pytest.UsageError(f"--require-gpu: JAX found only {jax.default_backend()} devices")
    if name := config.getoption("--emulate"):
        native.module.emulate_device(*GPU_LIMITS[name])


def pytest_generate_tests(metafunc):
    if "implementation" in metafunc.fixturenames:
        metafunc.parametrize("implementation", support.IMPLEMENTATIONS)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("huge"):
            item.add_marker(pytest.mark.gpu)
        if item.get_closest_marker("gpu") and not support.HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(params=PATHS)
def path(request):
    """Attention's XLA lowering, and each set of its kernels."""
    return request.param


@pytest.fixture
def import_peer(request):
    """Imports a library that may be missing, or may lag behind the newest JAX."""
    if request.config.getoption("--require-peers"):
        return importlib.import_module
    return lambda name: pytest.importorskip(name, exc_type=ImportError)


@pytest.fixture
def emulate(request):
    """Sets the GPU's limits, by a name in GPU_LIMITS or by keyword, for the rest of the test."""
    yield lambda name=None, **limits: native.module.emulate_device(
        *GPU_LIMITS.get(name, ()), **limits
    )
    native.module.emulate_device(*GPU_LIMITS.get(request.config.getoption("--emulate"), ()))


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def without_tables():
    """Small scatters use the strategies that large ones would."""
    with strategies.only(*set(strategies.STRATEGIES) - {"table"}):
        yield


@pytest.fixture(params=["as planned", "without tables"])
def either_plan(request, implementation):
    if request.param == "without tables":
        request.getfixturevalue("kernel")
        request.getfixturevalue("without_tables")


@pytest.fixture
def kernel(implementation):
    """For promises that bind only the kernels."""
    if implementation != "cuda":
        pytest.skip("binds only the kernels")
    return implementation
