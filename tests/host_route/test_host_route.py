"""A device with no kernels gets the CPU's numbers."""

from pathlib import Path

import pytest
import torch
from support import SAMPLERS, STREAMS, run_python, same

import paddle_rng as pr

pytestmark = pytest.mark.filterwarnings("ignore:paddle_rng was built without")
on_a_gpu_without_kernels = pytest.mark.skipif(
    not torch.cuda.is_available() or pr.build_info()["cuda_kernels"],
    reason="needs a GPU and a CPU-only build",
)


@pytest.mark.every_torch
@pytest.mark.parametrize("name", ["on_third_device", "as_amd_card"])
def test_in_a_process_of_its_own(name):
    run_python("-m", "pytest", "--quiet", "--tb=short", Path(__file__).with_name(f"{name}.py"))


@on_a_gpu_without_kernels
@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_generator_gives_the_cpus_numbers(name, stream):
    here, there = (pr.Generator(1, stream, (108, 2048), device) for device in ("cpu", "cuda"))
    for _ in range(2):
        copied = SAMPLERS[name](pr, 99, torch.float32, "cuda", generator=there)
        assert copied.is_cuda
        same(copied, SAMPLERS[name](pr, 99, torch.float32, "cpu", generator=here))


@on_a_gpu_without_kernels
def test_the_stream_that_suits_the_device_is_refused():
    generator = pr.Generator(1)
    with pytest.raises(ValueError, match="Reinstall it with nvcc"):
        pr.uniform(3, generator=generator, device="cuda")
    same(generator.get_state(), pr.Generator(1).get_state())
    same(pr.randperm(9, seed=1, device="cuda"), pr.randperm(9, seed=1))


@on_a_gpu_without_kernels
def test_keys_and_gradients():
    x = torch.ones(99, device="cuda", requires_grad=True)
    y = pr.dropout(x, key=pr.fold_in(pr.key(1, "cuda"), 2))
    same(y, pr.dropout(x.cpu(), key=pr.fold_in(pr.key(1), 2)))
    same(torch.autograd.grad(y.sum(), x)[0], y)


@on_a_gpu_without_kernels
def test_it_warns_once():
    script = """
import warnings, paddle_rng as pr
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    pr.gaussian(3, device="cuda"), pr.uniform(3, device="cuda")
print(sum("without CUDA kernels" in str(warning.message) for warning in seen))
"""
    assert run_python("-c", script).strip() == "1"
