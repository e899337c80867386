"""Launches each CUDA kernel on its ragged, misaligned and many-block paths, for compute-sanitizer.

cd tests
PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool racecheck python -m samplers.every_kernel
"""

import itertools

import torch
from support import PORTABLE_SAMPLERS, SAMPLERS, STREAMS, ramp
from take_over.attention_cases import CASES, LARGE_CASES, routed
from take_over.attention_cases import results as attention_results

import paddle_rng as pr

DTYPES = [torch.bfloat16, torch.float32, torch.float64]


def general_results(key):
    for shape, dtype in itertools.product([(3, 8, 12), (3, 7, 5), (3, 68, 132)], DTYPES):
        dense = ramp(torch.Size(shape).numel(), 1, dtype, "cuda").view(shape)
        for x, keys in itertools.product([dense, dense.mT], [key, pr.split(key, 3)]):
            for draw in pr.poisson, pr.bernoulli, pr.gaussian_like, pr.gamma:
                yield draw(x, key=keys)
            for fill in pr.normal_, pr.exponential_, pr.truncated_normal_, pr.uniform_:
                yield fill(torch.empty_like(x), x[0] / 2 + 0.1, key=keys)
            yield pr.bernoulli_(torch.empty_like(x, dtype=torch.bool), x, key=keys)
            yield pr.randint(0, (x * 99).long() + 1, x.shape, dtype=torch.int8, key=keys)
            leaf = x.detach().requires_grad_()
            for axis in None, 1:
                yield torch.autograd.grad(pr.dropout(leaf, axis=axis, key=keys).sum(), leaf)[0]


def results_in_per_sample():
    positions = torch.tensor([[0, 0, 0, 1, 2], [-1, 0, 1, 0, 1], [7, 8, 9, 10, 11]])
    layouts = [{}, {"positions": positions}, {"batch_axis": 1}]
    shapes = [(6,), (3, 5), (15, 7), (3, 5, 12), (3, 2, 5, 5), (6, 5, 5), (5, 3, 9), (7, 2)]
    for options, shape, dtype in itertools.product(layouts, shapes, DTYPES):
        x = ramp(torch.Size(shape).numel(), 1, dtype, "cuda").view(shape)
        with pr.per_sample(pr.key(1), [4, 5, 6], others="shared", **options):
            drawn = [draw(x) for draw in (pr.poisson, pr.dropout, pr.gaussian_like, pr.categorical)]
            drawn.append(pr.uniform_(torch.empty_like(x.transpose(0, -1)).transpose(0, -1), x / 2))
            drawn.append(pr.uniform(shape, dtype=dtype, device="cuda", region=slice(1, None, 2)))
            drawn.append(pr.randperm(20, batch=shape, device="cuda"))
        yield from drawn


def results_in_layouts(key):
    for shape, dtype in itertools.product([(5, 32, 33, 3), (3, 7, 7, 200), (2, 131, 67)], DTYPES):
        dense = ramp(torch.Size(shape).numel(), 1, dtype, "cuda").view(shape)
        for x in dense.movedim(-1, 1), dense.flatten()[1:], dense[..., 1:], dense.transpose(0, 1):
            yield pr.dropout(x.detach().requires_grad_(), key=key).detach()
            yield pr.normal_(x, key=key)
            x.abs_()


def multinomials(key):
    shapes = [(9000, 3), (5, 33), (3, 1025), (2, 40_001)]
    for shape, count, replaces in itertools.product(shapes, [1, 3, 33], [False, True]):
        weights = ramp(torch.Size(shape).numel(), 2, device="cuda").view(shape) + 0.1
        yield pr.multinomial(weights, min(count, shape[1]), replaces, key=key)
        yield pr.categorical(weights, top_k=count, key=key)


def attentions():
    pr.follow_torch()
    pr.take_over_torch()
    for name in CASES | LARGE_CASES:
        yield from attention_results(routed, name, "cuda", torch.float16, scoped=False)
    yield from attention_results(routed, "causal", "cuda", torch.float32, scoped="packed")
    pr.release_torch()


def results():
    yield from attentions()
    yield from results_in_layouts(pr.key(1))
    yield from multinomials(pr.key(1))
    yield from results_in_per_sample()
    for stream, n, dtype in itertools.product(STREAMS, [0, 5, 9001], DTYPES):
        generator = pr.Generator(1, stream, (2, 512), "cuda")
        for sampler in SAMPLERS.values():
            yield sampler(pr, n, dtype, "cuda", generator=generator)
        x = ramp(n + 1, 9000, dtype, "cuda")
        yield pr.poisson(x, generator=generator)
        yield pr.poisson(x + 5000, generator=generator)
        for view in x.requires_grad_(), x[1:]:
            yield torch.autograd.grad(pr.dropout(view, generator=generator).sum(), x)[0]
        yield pr.uniform_(x.detach()[1:], generator=generator)
        yield pr.gaussian(n, seed=1, dtype=dtype, device="cuda")

    pr.seed(1, "paddle_cpu")
    yield pr.randint(0, 3 * 2**61, 140_000, device="cuda")
    yield pr.dropout(torch.ones(140_000, device="cuda"))
    yield pr.randperm(280_001, seed=1, device="cuda")
    key, region = pr.fold_in(pr.split(pr.key(1, "cuda"), 2)[1], 3), (slice(1, 9, 2), slice(3, None))
    for n in 9, 99, 2001:
        yield pr.randperm(n, batch=9, key=key, region=region)
        yield pr.truncated_normal((9, n), a=3, b=4, key=key, region=region)
        yield pr.randint(0, 3 * 2**61, (9, n), key=key)
    for columns in slice(4, 12), slice(3, 12):
        part = torch.ones(9, 16, device="cuda")[:, columns]
        yield pr.dropout(part.requires_grad_(), key=key, region=(..., columns), full_shape=(9, 16))
    yield from general_results(key)
    for sampler, n, dtype in itertools.product(PORTABLE_SAMPLERS.values(), [0, 5, 3001], DTYPES):
        yield sampler(pr, n, dtype, "cuda", key=key)
    for width, top_k in itertools.product([8, 131, 20_000, 40_001], [5, 3000]):
        rows = ramp(3 * width, 2, device="cuda").view(3, width) + 0.1
        yield pr.categorical(rows, top_k=top_k, top_p=0.3, key=key)
        yield pr.dirichlet(rows, key=key)
    yield pr.next_key("cuda", generator=pr.Generator(1, "portable", device="cuda"))


if __name__ == "__main__":
    # Copying reads every byte, so initcheck sees one that was not written.
    print(len([result.cpu() for result in results()]), "draws launched")
