"""Wrote objects.pickle and objects_outputs.pt in both folders, and per_sample* in version_2/.

It ran under each release, on torch 2.11. The pickle has every class and function of that release
that can be pickled. callback.pickle has the one class that needs Lightning, and is from torch 2.16.
"""

import dataclasses
import pickle
import sys
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from frozen_data.record_version_1 import X, public_callables, save_program
from torch import nn
from torch.optim.swa_utils import AveragedModel

import paddle_rng as pr


def _after_a_pass(sampler):
    list(sampler)
    return sampler


def _noise(seed):
    return pr.nn.GaussianNoise(generator=pr.Generator(seed, "portable"))


def _stand_ins():
    layers = nn.Sequential(nn.Dropout(0.2), nn.Dropout1d(0.2), nn.Dropout2d(0.2), nn.Dropout3d(0.2))
    return pr.nn.replace_dropout(layers, generator=pr.Generator(5))


def objects_of_version_1():
    return {
        "by name": dict(public_callables()),
        "generators": [pr.Generator(1, "paddle_gpu", "T4"), pr.set_random_seed_generator("a", 2)],
        "layers": [_noise(3), pr.nn.PoissonNoise(generator=pr.Generator(4)), _stand_ins()],
        "functions": [partial(pr.dropout, seed=6), partial(pr.init.uniform_, seed=7)],
        "orders": [
            _after_a_pass(pr.data.PortableSampler(20, 8)),
            _after_a_pass(pr.data.PortableSampler(20, 8, rank=1, world_size=3)),
            _after_a_pass(pr.data.PaddleRandomSampler(20, 9)),
        ],
    }


def _record():
    with pr.record_draws() as draws:
        pr.gaussian(3, seed=1), pr.uniform(2, generator=pr.Generator(2, "portable"))
    draws[:] = [dataclasses.replace(draw, line="train.py:1") for draw in draws]
    return draws


def objects_of_version_2():
    objects = objects_of_version_1()
    objects["by name"]["paddle_rng.porting.first_difference"] = pr.porting.first_difference
    objects["layers"].append(pr.nn.DropPath(0.4, generator=pr.Generator(10)))
    objects["orders"] += [
        _after_a_pass(pr.data.PaddleDistributedBatchSampler(20, 4, shuffle=True)),
        pr.data.PaddleDataLoader(range(20), 5),
    ]
    return {**objects, "averages": [AveragedModel(_noise(11))], "records": [_record()]}


def what_they_give(objects):
    averages = objects.get("averages", [])
    for average in averages:
        average.update_parameters(_noise(12))
    tensors = [
        *(pr.uniform(5, generator=each) for each in objects["generators"]),
        *(each(X.clone()) for each in [*objects["functions"], *averages]),
        *(each(X) for each in objects["layers"]),
        *(torch.as_tensor(item) for each in objects["orders"] for item in [*each, *each]),
    ]
    texts = [str(draw) for each in objects.get("records", []) for draw in each]
    return [each.tolist() for each in tensors] + texts


class InPerSample(nn.Module):
    def forward(self, x):
        draws = [
            pr.gamma(x),
            pr.dropout(x, 0.3),
            F.dropout(x, 0.3),
            pr.gaussian(x.shape, x),
            pr.gumbel((6, 4)),
            pr.gumbel(()),
            pr.randperm(5),
        ]
        return torch.cat([each.flatten().float() for each in draws])


def in_a_block(model):
    """With other ids and another key than the programs were exported with."""
    with pr.per_sample(pr.key(2), [9, -4]):
        return torch.stack([model(X), model(X)])


def export_in_a_block():
    with pr.per_sample(pr.key(1), [5, 6]):
        program = torch.export.export(InPerSample(), (X,))
        return {"plain": program, "decomposed": program.run_decompositions()}


def record_programs(folder):
    pr.take_over_torch()
    for name, program in export_in_a_block().items():
        save_program(program, folder / f"per_sample_{name}.pt2")
    torch.save(in_a_block(InPerSample()), folder / "per_sample_outputs.pt")
    schema = torch.ops.paddle_rng._row_keys.default._schema
    (folder / "per_sample_schemas.txt").write_text(f"{schema}\n")


def main(folder):
    is_first = folder.name == "version_1"
    objects = objects_of_version_1() if is_first else objects_of_version_2()
    torch.save(objects, folder / "objects.pickle")
    torch.save(what_they_give(objects), folder / "objects_outputs.pt")
    if not is_first:
        record_programs(folder)


def record_callback(folder):
    from paddle_rng.lightning import RandomState

    (folder / "callback.pickle").write_bytes(pickle.dumps(RandomState()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
