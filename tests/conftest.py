import os

# Parallel workers share one GPU; the sharding tests use four host devices.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# Tuning matrix products for thousands of tiny shapes would take most of the time on a GPU.
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false")

import hypothesis
import jax
import pytest

import support
from attention_checks import PATHS
from jax_gpuops._ops import scatter_plan

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if JAX finds no GPU")
    parser.addoption("--random-cases", type=int, default=300, help="how many random calls to check")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    config.addinivalue_line("markers", "huge: needs a GPU with room for several arrays of 4 GiB")
    if config.getoption("--require-gpu") and not support.HAS_GPU:
        raise pytest.UsageError(f"--require-gpu: JAX found only {jax.default_backend()} devices")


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
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def without_tables(monkeypatch):
    """Small scatters that are not compiled yet go by the methods that large ones take."""
    monkeypatch.setattr(scatter_plan, "_plan_table", lambda *_: None)


@pytest.fixture(params=["as planned", "without tables"])
def either_plan(request, implementation):
    if request.param == "as planned":
        yield
        return
    request.getfixturevalue("kernel")
    request.getfixturevalue("without_tables")
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.fixture
def kernel(implementation):
    """For promises that bind only the kernels."""
    if implementation != "cuda":
        pytest.skip("binds only the kernels")
    return implementation
