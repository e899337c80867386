import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import paddle_rng as pr

HAS_CUDA = torch.cuda.is_available() and pr.build_info()["cuda_kernels"]

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_common)
settings.register_profile("long", max_examples=3000, **_common)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-cuda", action="store_true", help="fail, not skip, without a GPU")
    parser.addoption("--all", action="store_true", help="also the tests that are marked slow")
    parser.addoption("--long", action="store_true", help="--all, and the full-size stress tests")


def pytest_configure(config):
    if config.getoption("--require-cuda") and not HAS_CUDA:
        raise pytest.UsageError(f"--require-cuda, but no GPU or no kernels: {pr.build_info()}")
    # For the workers, which have more threads than there are cores. A waiting thread must not spin.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if "PYTEST_XDIST_WORKER" in os.environ:
        torch.set_num_threads(2)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not HAS_CUDA:
        pytest.skip("needs a GPU")
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("needs --long")
    if item.get_closest_marker("slow") and not any(map(item.config.getoption, ["--all", "--long"])):
        pytest.skip("needs --all")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def size(request):
    """Of a statistical sample."""
    return 2**30 if request.config.getoption("--long") else 2**20


@pytest.fixture(autouse=True)
def _fresh_sources():
    torch.manual_seed(0)
    yield
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **kwargs: None)  # Of stranded CUDA graphs.
        pr.release_torch()
        pr.follow_torch()
