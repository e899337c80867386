"""Unmodified language models, with all dropout on, give one gradient however they are batched."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

import paddle_rng as pr
from take_over.library_models import MODELS, VOCABULARY, gradient_of

transformers = pytest.importorskip("transformers")

KEY = pr.key(3)
LENGTHS = [7, 3, 12, 5, 9, 2]
TEXTS = [pr.randint(1, VOCABULARY, n, key=pr.fold_in(KEY, n)) for n in LENGTHS]
WHOLE, PARTS = [[0, 1, 2, 3, 4, 5]], [[3, 1], [5], [0, 4, 2]]


@pytest.fixture(autouse=True)
def _taken_over():
    pr.take_over_torch()


def padded(ids, side):
    tokens = pad_sequence([TEXTS[i] for i in ids], batch_first=True, padding_side=side)
    inputs = {"input_ids": tokens, "attention_mask": (tokens > 0).long()}
    if side == "right":
        return inputs, ids, None
    positions = ((tokens > 0).cumsum(1) - 1).clamp_min(0)
    return inputs | {"position_ids": positions}, ids, positions


def packed(ids, _):
    tokens = torch.cat([TEXTS[i] for i in ids])[None]
    positions = torch.cat([torch.arange(LENGTHS[i]) for i in ids])[None]
    of_tokens = torch.cat([torch.full((LENGTHS[i],), i) for i in ids])[None]
    inputs = {"input_ids": tokens, "position_ids": positions, "use_cache": False}
    return inputs, of_tokens, positions


def build(name, attention):
    torch.manual_seed(0)
    if name == "T5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
        config = transformers.T5Config(vocab_size=VOCABULARY, **sizes)
        model = transformers.T5ForConditionalGeneration(config)
    else:
        model = MODELS[name]()[0]
    model.set_attn_implementation(attention)
    return model.train()


def gradient(model, batches, layout, device, block=pr.per_sample):
    model.to(device).zero_grad()
    for ids in batches:
        inputs, ids, positions = (packed if layout == "packed" else padded)(ids, layout)
        inputs = {name: x.to(device) if torch.is_tensor(x) else x for name, x in inputs.items()}
        tokens = inputs["input_ids"]
        if model.config.is_encoder_decoder:  # Its targets have lengths of their own.
            tokens = inputs["decoder_input_ids"] = tokens[:, 1:].contiguous()
        with block(KEY, ids, positions=positions):
            logits = model(**inputs).logits
        loss = F.cross_entropy(
            logits.flatten(0, 1), tokens.flatten(), None, ignore_index=0, reduction="sum"
        )
        (loss / sum(LENGTHS)).backward()
    return gradient_of(model).cpu()


def gap(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


CASES = [
    *[(name, "right") for name in ("GPT-2", "BERT", "T5")],
    *[("Llama", layout) for layout in ("right", "left", "packed")],
]


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize(("name", "layout"), CASES)
def test_one_gradient_for_a_batch_and_its_micro_batches(name, layout, attention, device):
    model = build(name, attention)
    expected = gradient(model, WHOLE, "right", "cpu")
    for batches in WHOLE, PARTS:
        assert gap(gradient(model, batches, layout, device), expected) < 1e-5
    model.gradient_checkpointing_enable()
    assert gap(gradient(model, PARTS, layout, device), expected) < 1e-5

    def with_another_key(_, *arguments, **options):
        return pr.per_sample(pr.key(4), *arguments, **options)

    assert gap(gradient(model, WHOLE, layout, device, with_another_key), expected) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "layout"), [("GPT-2", "right"), ("Llama", "left")])
def test_a_compiled_model_has_that_gradient_too(name, layout, device):
    model = build(name, "sdpa")
    expected = gradient(model, WHOLE, "right", "cpu")
    torch.compiler.reset()
    model.compile(dynamic=True)
    assert gap(gradient(model, [[3, 1, 5], [0, 4, 2]], layout, device), expected) < 1e-5


@pytest.mark.parametrize("layout", ["right", "left", "packed"])
def test_a_record_agrees_with_the_gradient(layout, device):
    model = build("Llama", "sdpa")
    with pr.record_draws() as whole:
        gradient(model, WHOLE, "right", "cpu")
    with pr.record_draws() as parts:
        gradient(model, PARTS, layout, device)
    assert whole and whole.first_difference(parts) is None


def test_rollouts_of_one_prompt_differ_and_repeat(device):
    model, prompts = build("GPT-2", "sdpa").eval().to(device), TEXTS[1].to(device).expand(4, -1)

    def rollouts(ids):
        options = {"min_new_tokens": 12, "max_new_tokens": 12, "pad_token_id": 0}
        with pr.per_sample(KEY, ids, repeats="distinct"):
            return model.generate(prompts[: len(ids)], do_sample=True, **options).tolist()

    group = rollouts([1, 1, 2, 1])
    assert len(set(map(tuple, group))) == 4 and rollouts([1, 1]) == group[:2]
