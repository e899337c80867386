"""Whole training steps for the survey. Most models need transformers, and one needs timm."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from any_batch import in_block, layout_of
from case import LEAST, Case, optional
from models import Gpt2, routed
from torch import Tensor, nn

Model = tuple[nn.Module, Callable[[], Tensor]]  # With the function that gives its loss.


def padding(rows: int, length: int, device: Any = None) -> Tensor:
    """An attention mask. The rows have from half of the tokens to all."""
    ends = torch.linspace(length // 2, length, rows, device=device)
    return (torch.arange(length, device=device) < ends[:, None]).long()


def with_labels(model: Any, rows: int, length: int, **inputs: Any) -> Model:
    tokens = torch.randint(1000, (rows, length))
    return model, lambda: model(tokens, **{"labels": tokens, **inputs}).loss


def with_squares(model: nn.Module, *shape: int) -> Model:
    x, is_recurrent = torch.randn(shape), isinstance(model, nn.RNNBase)
    return model, lambda: (model(x)[0] if is_recurrent else model(x)).float().square().mean()


def bert(rows: int, length: int, depth: int = 12) -> Model:
    library = optional("transformers")
    model = library.BertForSequenceClassification(library.BertConfig(num_hidden_layers=depth))
    labels = torch.zeros(rows, dtype=torch.long)
    return with_labels(model, rows, length, attention_mask=padding(rows, length), labels=labels)


def t5(rows: int, length: int) -> Model:
    library = optional("transformers")
    sizes = {"d_model": 768, "d_ff": 3072, "num_heads": 12, "num_layers": 6}
    config = library.T5Config(**sizes, decoder_start_token_id=0, use_cache=False)
    inputs = {"attention_mask": padding(rows, length), "labels": torch.randint(1000, (rows, 128))}
    return with_labels(library.T5ForConditionalGeneration(config), rows, length, **inputs)


def llama(rows: int, length: int) -> Model:
    library = optional("transformers")
    sizes = {"vocab_size": 8192, "hidden_size": 2048, "intermediate_size": 5632}
    sizes |= {"num_hidden_layers": 4, "num_attention_heads": 16, "num_key_value_heads": 4}
    config = library.LlamaConfig(**sizes, attention_dropout=0.1, use_cache=False)
    return with_labels(library.LlamaForCausalLM(config), rows, length)


def gpt2(rows: int, length: int) -> Model:
    model, tokens = Gpt2(attention_rate=0.1), torch.randint(50304, (rows, length))
    return model, partial(model, tokens)


def vit(rows: int, _: int) -> Model:
    rates = {"drop_path_rate": 0.1, "attn_drop_rate": 0.1, "proj_drop_rate": 0.1}
    model = optional("timm").create_model("vit_base_patch16_224", **rates)
    return with_squares(model, rows, 3, 224, 224)


def encoder(rows: int, length: int) -> Model:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    return with_squares(nn.TransformerEncoder(layer, 4), rows, length, 256)


def mlp(rows: int, width: int) -> Model:
    blocks = [nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.1)) for _ in range(12)]
    return with_squares(nn.Sequential(*blocks), rows, width)


def recurrent(kind: Any, width: int, rows: int, length: int) -> Model:
    return with_squares(kind(width, width, 3, batch_first=True, dropout=0.3), rows, length, width)


class Step(NamedTuple):
    name: str
    make: Callable[[int, int], Model]
    rows: int
    length: int
    target: float = LEAST
    needs: str = "torch"
    autocasts: bool = True
    is_compiled: bool = False
    blocks: tuple[str, ...] = ("padded",)  # The layouts of its rows in per_sample.


RECURRENT = {"LSTM": nn.LSTM, "GRU": nn.GRU, "RNN": nn.RNN}
RECURRENT["RNN with ReLU"] = partial(nn.RNN, nonlinearity="relu")
STEPS = {
    "cuda": [
        Step("BERT-base", bert, 64, 128, 0.98, "transformers"),
        Step("BERT-base", bert, 16, 512, 0.98, "transformers"),
        Step("ViT-B", vit, 64, 197, 0.98, "timm"),
        Step("GPT-2", gpt2, 8, 1024, 0.98, blocks=("padded", "packed")),
        Step("GPT-2, compiled", gpt2, 8, 1024, 0.98, is_compiled=True),
        Step("T5", t5, 16, 512, 0.98, "transformers"),
        Step("Llama", llama, 2, 4096, 0.97, "transformers"),
        Step("Llama", llama, 1, 8192, 0.97, "transformers"),
        Step("a small encoder", encoder, 32, 64),
        Step("a small MLP", mlp, 128, 256, autocasts=False),
        Step(
            "LSTM of 1024", partial(recurrent, nn.LSTM, 1024), 64, 128, autocasts=False, blocks=()
        ),
        Step("GRU of 256", partial(recurrent, nn.GRU, 256), 32, 100, autocasts=False, blocks=()),
    ],
    "cpu": [
        Step("BERT-base, 2 layers", partial(bert, depth=2), 2, 128, needs="transformers"),
        Step("a small encoder", encoder, 8, 64),
        Step("a small MLP", mlp, 128, 256),
        *(
            Step(f"{name} of 256", partial(recurrent, kind, 256), 8, 35, blocks=())
            for name, kind in RECURRENT.items()
        ),
    ],
}


def rows_of(step: Step, device: str) -> Iterator[Case]:
    @cache
    def built() -> tuple[nn.Module, dict[str, Callable[[], Tensor]]]:
        """Only when a row runs. Compiled apart, or a graph with torch's draws could serve us."""
        with torch.device(device):
            model, loss = step.make(step.rows, step.length)
        losses = {"ours": lambda: loss(), "torch": lambda: loss()}
        if step.is_compiled:
            losses = {name: torch.compile(each, dynamic=False) for name, each in losses.items()}
        return model.train(), losses

    def train(contender: str) -> None:
        model, losses = built()
        with torch.autocast(device, torch.bfloat16, step.autocasts and device == "cuda"):
            loss = losses[contender]()
        loss.backward()
        model.zero_grad()

    ours, work = partial(train, "ours"), f"{step.name}, {step.rows} x {step.length}"
    calls = {work: ours}
    for name in step.blocks:
        layout = layout_of(name, step.rows, step.length)
        calls[f"{work}, in per_sample, {name}"] = partial(in_block, layout, ours)
    for work, call in calls.items():
        case = routed("steps", work, call, partial(train, "torch"), torch=step.target)
        yield replace(case, round_seconds=0.1, most_memory=1.03 if step.target == 0.98 else None)


def cases(device: str) -> Iterator[Case]:
    for step in STEPS[device]:
        if find_spec(step.needs):
            yield from rows_of(step, device)
