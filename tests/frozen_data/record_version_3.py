"""Wrote version_3/, under release 0.3.0 and torch 2.11. It shows what those files hold.

It is laid out as version_2/ is, with what that release added. on_cuda.pt2 is from an H100, and
callbacks.pickle, which needs transformers and Lightning, from torch 2.16.
"""

import pickle
import random
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F
from frozen_data import record_objects
from frozen_data.record_version_1 import X, our_schemas, public_callables, record, save_program
from frozen_data.record_version_2 import UNSTORED, routed_draws
from torch import nn

import paddle_rng as pr


class EveryOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.amd = pr.Generator(1, "paddle_hip", "MI300X")
        self.register_buffer("key", pr.key([3]))

    def forward(self, x):
        draws = [
            pr.poisson(x * 40, generator=self.amd),
            pr.uniform_like(x, generator=self.amd),
            pr.dropout(x, 0.3, generator=self.amd),
            pr.gaussian(x.shape, key=self.key),
            pr.uniform(x.shape, seed=0, stream="portable"),
            pr.beta(x.half() / 900, x.half() / 900, key=self.key),
        ]
        return torch.cat([each.flatten().float() for each in draws])


class Choices(nn.Module):
    """On CUDA a program stores another distribution for these than it does on the CPU."""

    def forward(self, x):
        key = pr.key(1, x.device)
        return torch.cat([pr.multinomial(x, 2, key=key), pr.multinomial(x, 9, True, key=key)], -1)


def layers():
    layer = pr.nn.Dropout(0.2, generator=pr.Generator(4, "paddle_hip", "MI250"))
    return nn.Sequential(layer, pr.nn.PoissonNoise(9.0, generator=layer.generator))


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return 11

    def __getitem__(self, index):
        draws = random.random(), numpy.random.rand(), torch.rand(()).item(), pr.uniform(()).item()
        return torch.tensor([index, *draws])


def collate(items):
    return F.dropout(torch.stack(items), 0.2)


def loader():
    return pr.data.PortableDataLoader(Augmented(), 3, seed=5, collate_fn=collate)


def batches_of(loader):
    found = []
    for batch in loader:
        with loader.per_sample():
            found.append(torch.randn(len(batch), 2, 2).flatten(1) + torch.rand(()))
        found[-1] = torch.cat([batch, found[-1]], 1)
    return torch.cat(found)


# Each puts in force a source whose position torch.get_rng_state() holds.
SOURCES = {
    "torch": lambda: nullcontext(),
    "portable": lambda: nullcontext(pr.seed(1, "portable")),
    "paddle": lambda: nullcontext(pr.seed(2)),
    "Generator": lambda: pr.use(pr.Generator(3, "paddle_gpu", "T4")),
    "torch.Generator": lambda: pr.use(torch.Generator().manual_seed(4)),
    "key": lambda: pr.use(pr.key(5)),
    "per_sample": lambda: pr.per_sample(pr.key(6), [5, 2**40]),
}


def after_loading(states):
    """What comes next, once the stored states are in force. It takes torch over."""
    pr.take_over_torch()
    found = {}
    for name, source in SOURCES.items():
        pr.follow_torch("cpu")
        with source():
            torch.set_rng_state(states["torch"][name])
            found[name] = routed_draws() if name == "per_sample" else [torch.rand(2, 3)]
    resumed = loader()
    resumed.load_state_dict(states["loader"])
    return found | {"loader": [batches_of(resumed), batches_of(resumed)]}


def record_states():
    pr.take_over_torch()
    states = {"torch": {}}
    for name, source in SOURCES.items():
        pr.follow_torch("cpu")
        with source():
            torch.manual_seed(7)
            torch.rand(2, 5)
            states["torch"][name] = torch.get_rng_state()
    begun = loader()
    next(iter(begun))
    return states | {"loader": begun.state_dict()}


def objects():
    stored = record_objects.objects_of_version_2()
    stored["generators"].append(pr.Generator(1, "paddle_hip", "W7900"))
    stored["orders"].append(pr.data.PortableDataLoader(range(20), 5, seed=3))
    return stored


class Noted(nn.Module):
    """Keeps its dropout masks."""

    def __init__(self):
        super().__init__()
        self.weight, self.masks = nn.Parameter(torch.ones(())), []

    def forward(self, input_ids, attention_mask):
        self.masks.append(F.dropout(torch.ones(*input_ids.shape, 4)) > 0)
        return {"loss": self.weight.square()}


def masks_under(callbacks):
    """In two steps of the Trainer and of Lightning, each of two left-padded micro-batches."""
    import lightning
    import transformers

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return model(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(model.parameters())

    model = Noted()
    data = [{"input_ids": torch.arange(5), "attention_mask": torch.arange(5) > 1}] * 8
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
        arguments = transformers.TrainingArguments(folder, **sizes, max_steps=2, use_cpu=True)
        transformers.Trainer(model, arguments, None, data, callbacks=callbacks[:1]).train()
    options = {"accelerator": "cpu", "barebones": True, "accumulate_grad_batches": 2}
    trainer = lightning.Trainer(max_steps=2, callbacks=callbacks[1:], **options)
    trainer.fit(Module(), torch.utils.data.DataLoader(data, 2))
    return torch.stack(model.masks)[:, :, 2:].tolist()


def record_callbacks(folder):
    import paddle_rng.lightning
    import paddle_rng.transformers

    callbacks = [paddle_rng.transformers.PerSample(), paddle_rng.lightning.PerSample(seed=3)]
    masks = masks_under(pickle.loads(pickle.dumps(callbacks)))
    (folder / "callbacks.pickle").write_bytes(pickle.dumps([callbacks, masks]))


def record_on_cuda(folder):
    program = torch.export.export(Choices(), (X.cuda(),)).run_decompositions()
    save_program(program, folder / "on_cuda.pt2")


def main(folder):
    unstored = (*UNSTORED, "sample_table")
    schemas = [
        s for s in our_schemas() if not s.name.removeprefix("paddle_rng::_").startswith(unstored)
    ]
    porting = "paddle_rng.porting.first_difference", pr.porting.first_difference
    outputs = record(folder, schemas, [*public_callables(), porting], EveryOperator, layers)
    torch.save(stored := objects(), folder / "objects.pickle")
    torch.save(record_objects.what_they_give(stored), folder / "objects_outputs.pt")
    torch.save(states := record_states(), folder / "states.pt")
    torch.save({**outputs, "states": after_loading(states)}, folder / "outputs.pt")
    pr.follow_torch("cpu")
    record_objects.record_programs(folder)
    (folder / "per_sample_schemas.txt").unlink()  # interface.json has those of this release.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
