"""The Trainer and Lightning have one loss curve for any batch size, accumulation and ranks."""

import functools
import itertools

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from support import ROOT, run_python
from support.ranks import as_under_torchrun, run
from take_over.library_models import MODELS, VOCABULARY
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, get_worker_info

import paddle_rng as pr

TEXTS = [pr.randint(1, VOCABULARY, 3 + n * 7 % 11, key=pr.key(n)) for n in range(32)]
STEPS = 6  # They cross an epoch's end.


def padded(texts, side="right"):
    tokens = pad_sequence(texts, batch_first=True, padding_side=side)
    is_real = tokens > 0
    # No token is predicted from the padding before it.
    labels = tokens.where(is_real & (is_real.cumsum(1) > 1), -100)
    return {"input_ids": tokens, "attention_mask": is_real.long(), "labels": labels}


def packed(texts):
    from transformers import DataCollatorWithFlattening

    return DataCollatorWithFlattening()([{"input_ids": text.tolist()} for text in texts])


def with_lora():
    import peft

    pr.take_over_torch()
    torch.manual_seed(0)
    model = MODELS["Llama"]()[0]
    model.config.use_cache = False
    config = peft.LoraConfig(r=4, lora_dropout=0.3, init_lora_weights=False, task_type="CAUSAL_LM")
    return peft.get_peft_model(model, config).train()


def trainer_losses(
    folder, size, accumulation, collate=padded, resume=None, ours=True, positions=None, **options
):
    import transformers

    from paddle_rng.transformers import PerSample

    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=size,
        gradient_accumulation_steps=accumulation,
        max_steps=STEPS,
        learning_rate=0.5,
        optim="sgd",
        logging_steps=1,
        save_steps=3,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        remove_unused_columns=False,
        **options,
    )
    callbacks = [PerSample(positions=positions)] * ours
    trainer = transformers.Trainer(with_lora(), arguments, collate, TEXTS, callbacks=callbacks)
    trainer.train(resume)
    assert "forward" not in vars(trainer.model)
    logs = [each for each in trainer.state.log_history if "loss" in each]
    return torch.tensor([[each["loss"], each["grad_norm"]] for each in logs])


def close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def trainer_curve(tmp_path_factory):
    pytest.importorskip("peft")
    curve = trainer_losses(folder := tmp_path_factory.mktemp("whole"), 8, 1)
    assert len(curve) == STEPS
    return curve, folder


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"collate": functools.partial(padded, side="left")},
        {
            "collate": functools.partial(padded, side="left"),
            "positions": lambda batch: (batch["attention_mask"].cumsum(1) - 1).clamp_min(0),
        },
        {"collate": packed},
        {"gradient_checkpointing": True},
    ],
    ids=["right", "left", "own positions", "packed", "checkpointed"],
)
def test_the_trainer_with_accumulation(options, trainer_curve, tmp_path):
    close(trainer_losses(tmp_path, 4, 2, **options), trainer_curve[0])


def test_the_trainer_resumes_and_differs_without_the_callback(trainer_curve, tmp_path):
    curve, folder = trainer_curve
    close(trainer_losses(tmp_path, 2, 4, resume=str(folder / "checkpoint-3")), curve)
    stock = [trainer_losses(tmp_path, *way, ours=False) for way in ((8, 1), (4, 2))]
    assert (stock[0] / stock[1] - 1).abs().max() > 1e-3


def check_trainer(folder, expected, rank, size):
    as_under_torchrun(rank, size)
    close(trainer_losses(folder, 2, 2, ddp_backend="gloo"), expected)


def test_the_trainer_on_two_ranks(trainer_curve, tmp_path):
    run(functools.partial(check_trainer, tmp_path / "run", trainer_curve[0]), 2, tmp_path)


def lightning_run(size, accumulation, ranks=1, resume=None, save=None):
    """The loss of each step's whole batch."""
    import lightning

    from paddle_rng.lightning import PerSample

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = with_lora()

        def training_step(self, batch):
            logits = self.model(batch["input_ids"], batch["attention_mask"]).logits[:, :-1]
            each = F.cross_entropy(logits.mT, batch["labels"][:, 1:], reduction="none").sum(1)
            losses[self.global_step] += each.sum().item()
            return each.mean()

        def predict_step(self, batch):
            return len(batch["input_ids"])

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 0.05)
            optimizer.register_step_post_hook(lambda *_: torch.rand(7))  # It is outside the block.
            return optimizer

    losses = torch.zeros(STEPS, dtype=torch.float64)
    quiet = ["logger", "enable_progress_bar", "enable_model_summary"]
    checkpoints = lightning.pytorch.callbacks.ModelCheckpoint
    saving = [checkpoints(save, "{step}", save_top_k=-1, every_n_train_steps=2)] if save else []
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=ranks,
        strategy="ddp" if ranks > 1 else "auto",
        max_steps=STEPS,
        accumulate_grad_batches=accumulation,
        callbacks=[PerSample(seed=1), *saving],
        enable_checkpointing=bool(save),
        **dict.fromkeys(quiet, False),
    )
    loader = pr.data.PortableDataLoader(TEXTS, size, collate_fn=padded)
    trainer.fit(module := Module(), loader, ckpt_path=resume)
    assert "training_step" not in vars(module)
    if ranks > 1:
        dist.all_reduce(losses)
    else:
        loader = pr.data.PortableDataLoader(TEXTS, size, shuffle=False, collate_fn=padded)
        assert sum(trainer.predict(module, loader)) == len(TEXTS)
    return losses


def check_lightning(folder, expected, rank, size):
    as_under_torchrun(rank, size)
    close(lightning_run(2, 2, size), expected)
    lightning_run(4, 1, size, save=folder)


@pytest.mark.filterwarnings("ignore")
def test_lightning(tmp_path):
    pytest.importorskip("lightning"), pytest.importorskip("peft")
    expected = lightning_run(8, 1)
    assert (expected > 0).all()
    close(lightning_run(4, 2), expected)
    run(functools.partial(check_lightning, tmp_path, expected), 2, tmp_path)
    # In mid-epoch and at an epoch's last batch, with as many batches to an epoch and with more.
    for step, way in itertools.product([2, 4], [(8, 1), (2, 4)]):
        resumed = lightning_run(*way, resume=tmp_path / f"step={step}.ckpt")
        close(resumed[step:], expected[step:])
    lightning_run(2, 4, save=tmp_path / "small")
    close(lightning_run(8, 1, resume=tmp_path / "small/step=2.ckpt")[2:], expected[2:])


@pytest.mark.parametrize("takes_time_first", [False, True])
def test_a_time_first_model_may_take_its_input_either_way(takes_time_first, tmp_path):
    transformers = pytest.importorskip("transformers")
    from paddle_rng.transformers import PerSample

    class Model(nn.PReLU):
        def forward(self, x):
            noise.append(F.dropout(x if takes_time_first else x.transpose(0, 1)))
            return {"loss": super().forward(noise[-1]).sum()}

    def collate(items):
        return {"x": torch.stack(items, dim=int(takes_time_first))}

    noise, options = [], {"use_cpu": True, "report_to": [], "remove_unused_columns": False}
    for size in 4, 2:
        sizes = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 4 // size}
        arguments = transformers.TrainingArguments(tmp_path, num_train_epochs=1, **sizes, **options)
        data, callbacks = [torch.ones(6, 8)] * 7, [PerSample(batch_axis=1)]
        transformers.Trainer(Model(), arguments, collate, data, callbacks=callbacks).train()
    whole, parts = torch.cat(noise, dim=1).chunk(2, dim=1)
    assert torch.equal(whole, parts) and whole.unique(dim=1).shape[1] == 7


def test_two_calls_in_a_step_get_two_views(tmp_path):
    transformers = pytest.importorskip("transformers")
    from paddle_rng.transformers import PerSample

    class TwoViews(transformers.Trainer):
        def compute_loss(self, model, inputs, **_):
            views.extend(model(inputs["x"]) for _ in range(2))
            views.append(model(inputs["x"].repeat(2, 1)))  # As DPO passes its pairs.
            return views[-1].sum()

    views, model = [], nn.Sequential(nn.PReLU(), nn.Dropout())
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=1, use_cpu=True, report_to=[], remove_unused_columns=False
    )
    data = [{"x": torch.ones(64)}] * 8
    TwoViews(model, arguments, train_dataset=data, callbacks=[PerSample()]).train()
    assert len(torch.cat(views).unique(dim=0)) == 32


class Masks(nn.PReLU):
    """Notes the dropout masks of each item. A row is an item's number, or a sequence of it."""

    def __init__(self):
        super().__init__()
        self.masks = {}

    def forward(self, x, position_ids=None):
        kept = F.dropout(torch.ones(*x.shape, 32))
        for item, mask in zip(x.flatten().tolist(), kept.flatten(0, 1).tolist(), strict=True):
            self.masks.setdefault(item, []).append(mask)
        return {"loss": super().forward(kept).sum()}


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        worker = get_worker_info()
        return iter(self.items[worker.id :: worker.num_workers] if worker else self.items)


def masks_under(library, collate, size, folder, items=21, loading="map"):
    """In one epoch, whose steps have six items."""
    callback = pytest.importorskip(f"paddle_rng.{library}", exc_type=ModuleNotFoundError).PerSample
    model, data = Masks(), list(range(items))
    workers = 2 * (loading == "stream in workers")
    if loading.startswith("stream"):
        data = Stream(data)
    if library == "transformers":
        import transformers

        sizes = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 6 // size}
        options = {"use_cpu": True, "report_to": [], "remove_unused_columns": False}
        options |= {"max_steps": 4, "dataloader_num_workers": workers}
        arguments = transformers.TrainingArguments(folder, **sizes, **options)
        transformers.Trainer(model, arguments, collate, data, callbacks=[callback()]).train()
        if loading == "stream":  # Some versions make up its last step from a second epoch.
            return {item: masks[:2] for item, masks in model.masks.items()}
        return model.masks
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return model(**batch.get("first", batch))

        def configure_optimizers(self):
            return torch.optim.SGD(model.parameters())

    options = {"accelerator": "cpu", "barebones": True, "accumulate_grad_batches": 6 // size}
    trainer = lightning.Trainer(max_epochs=1, callbacks=[callback()], **options)
    if loading == "map":
        loader = pr.data.PortableDataLoader(data, size, collate_fn=collate)
    elif loading == "batch_sampler":
        loader = DataLoader(data, batch_sampler=BatchSampler(data, size, False), collate_fn=collate)
    else:
        loader = DataLoader(data, size, collate_fn=collate, num_workers=workers)
    trainer.fit(Module(), {"first": loader} if loading == "in a dict" else loader)
    return model.masks


def stacked(items):
    return {"x": torch.tensor(items * 2)[:, None]}


def joined(items, sequences=lambda item: 1):
    rows = [item for item in items for _ in range(sequences(item))]
    positions = torch.arange(2).repeat(len(rows))
    return {"x": torch.tensor(rows).repeat_interleave(2)[None], "position_ids": positions[None]}


each_library = pytest.mark.parametrize("library", ["transformers", "lightning"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("library", "loading"),
    [
        *itertools.product(["transformers", "lightning"], ["map", "stream"]),
        *itertools.product(["lightning"], ["batch_sampler", "in a dict"]),
    ],
)
@pytest.mark.parametrize("collate", [stacked, joined])
@pytest.mark.parametrize("items", [21, 22])
def test_an_epochs_short_last_batch(items, collate, library, loading, tmp_path):
    """Three items that are stacked as for DPO have the rows of six."""
    whole, *others = (masks_under(library, collate, n, tmp_path, items, loading) for n in (6, 2, 1))
    assert len({tuple(mask) for masks in whole.values() for mask in masks}) == 2 * items
    assert others == [whole, whole]


@each_library
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("collate", [stacked, joined])
def test_each_worker_of_a_stream_ends_on_a_short_batch(collate, library, tmp_path):
    masks = masks_under(library, collate, 6, tmp_path, loading="stream in workers")
    assert len({tuple(mask) for each in masks.values() for mask in each}) == 2 * 21


@pytest.mark.filterwarnings("ignore")
def test_lightning_resumes_where_an_epochs_last_batch_has_another_size(tmp_path):
    """Of 20 items, 8 are done. The last batch is then full, though 6 does not divide 20."""
    lightning = pytest.importorskip("lightning")
    from paddle_rng.lightning import PerSample

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            masks[self.global_step] = F.dropout(torch.ones(len(batch), 32))
            return weight.sum()

        def on_train_batch_end(self, *_):
            self.trainer.save_checkpoint(tmp_path / f"{self.global_step}.ckpt")

        def configure_optimizers(self):
            return torch.optim.SGD([weight])

    def fit(size, items, resume=None):
        options = {"accelerator": "cpu", "barebones": True, "max_epochs": 1}
        trainer = lightning.Trainer(callbacks=[PerSample()], **options)
        trainer.fit(Module(), pr.data.PortableDataLoader(range(items), size), ckpt_path=resume)

    masks, weight = {}, torch.ones(1, requires_grad=True)
    fit(6, 30)
    expected = masks[3]
    fit(4, 20)
    fit(6, 20, tmp_path / "2.ckpt")
    assert torch.equal(masks[3], expected)


@each_library
@pytest.mark.filterwarnings("ignore")
def test_samples_whose_items_cannot_be_told_are_refused(library, tmp_path):
    packs = functools.partial(joined, sequences=lambda item: 1 + item % 3)
    even_packs = functools.partial(joined, sequences=lambda item: 2)
    for collate, loading in [
        *itertools.product([packs, even_packs], ["map", "stream"]),
        (lambda items: stacked([item for item in items if item != 10]), "map"),
    ]:
        with pytest.raises(ValueError, match=r"cannot tell whose.* batches of 1"):
            masks_under(library, collate, 6, tmp_path, 24, loading)
    assert len(masks_under(library, packs, 1, tmp_path)) == 21


@pytest.mark.parametrize("way", ["state", "copy", "seed", "pr.seed", "checkpoint"])
def test_a_call_that_is_replayed_gets_its_masks_again(way, tmp_path):
    """As in gradient caching. The model is dropout(w) at w = 1, so its output is its gradient."""
    transformers = pytest.importorskip("transformers")
    from paddle_rng.transformers import PerSample

    class Model(nn.Linear):
        def forward(self, x):
            return F.dropout(self.weight.expand(len(x), -1) / self.weight.detach())

    def call_for_later(x):
        state = torch.get_rng_state()
        if way == "seed":
            torch.manual_seed(seed := len(outputs))
        with torch.no_grad():
            outputs.append(model(x))

        def again():
            if way == "seed":
                torch.manual_seed(seed)
            else:
                torch.set_rng_state(state.clone() if way == "copy" else state)
            return model(x)

        return again

    class Caching(transformers.Trainer):
        def training_step(self, _, inputs, *__):
            if way == "pr.seed":
                pr.seed(1)
            if way == "checkpoint":
                outputs.extend(checkpoint(model, inputs["x"], use_reentrant=False) for _ in "ab")
                sum(outputs).sum().backward()
            else:
                for again in [call_for_later(inputs["x"]) for _ in "ab"]:
                    with torch.random.fork_rng(devices=[]):
                        again().sum().backward()
            gradients.append(model.weight.grad[0] * model.weight[0])
            return torch.zeros(())

    model, outputs, gradients = Model(64, 1), [], []
    options = {"max_steps": 1, "use_cpu": True, "report_to": [], "remove_unused_columns": False}
    arguments, data = transformers.TrainingArguments(tmp_path, **options), [{"x": 0}] * 8
    Caching(model, arguments, train_dataset=data, callbacks=[PerSample()]).train()
    assert not torch.equal(*outputs)
    close(gradients[0], sum(outputs).sum(0))


def test_the_trainer_leaves_torchs_generator_where_any_accumulation_does(tmp_path):
    after = [
        (masks_under("transformers", stacked, size, tmp_path), torch.rand(3)) for size in (6, 2)
    ]
    assert torch.equal(after[0][1], after[1][1])


@each_library
def test_bad_keywords_are_refused_at_once(library):
    callback = pytest.importorskip(f"paddle_rng.{library}", exc_type=ModuleNotFoundError).PerSample
    for keywords in {"others": "own"}, {"positions": [0, 1]}, {"other": "shared"}:
        with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
            callback(**keywords)


@pytest.mark.slow
def test_the_example_of_a_run_that_is_stopped_on_two_ranks_and_goes_on_on_one():
    pytest.importorskip("torchvision")
    output = run_python(ROOT / "examples/resume_anywhere.py", "--steps", "12")
    stock, ours = (float(line.split()[-1]) for line in output.splitlines()[-2:])
    assert ours < 1e-5 < 1e-3 < stock
