"""A seeded prompt gets the same answer alone and in a mixed batch. It needs transformers.

python examples/generate.py [MODEL]

MODEL is a name on the Hugging Face hub, such as gpt2. Without one, a small untrained model writes
letters.
"""

import string
import sys
from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

import paddle_rng as pr

STEPS = 30
LETTERS = " " + string.ascii_letters


@dataclass
class Request:
    prompt: str
    seed: int
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0


class Letters:
    """The smallest tokenizer."""

    def encode(self, text: str) -> list[int]:
        return [LETTERS.index(letter) for letter in text]

    def decode(self, tokens: list[int]) -> str:
        return "".join(LETTERS[token] for token in tokens)


@torch.inference_mode()
def answer(model: torch.nn.Module, tokenizer: Letters, requests: list[Request]) -> list[str]:
    prompts = [torch.tensor(tokenizer.encode(request.prompt)) for request in requests]
    tokens = torch.nn.utils.rnn.pad_sequence(prompts, True, -1, padding_side="left")
    keys = torch.stack([pr.key(request.seed) for request in requests])
    settings = {
        name: torch.tensor([getattr(request, name) for request in requests])
        for name in ("temperature", "top_k", "top_p")
    }
    for step in range(STEPS):
        mask = tokens >= 0
        positions = (mask.cumsum(1) - 1).clamp_min(0)
        logits = model(tokens.clamp_min(0), attention_mask=mask, position_ids=positions).logits
        chosen = pr.categorical(logits[:, -1], **settings, key=pr.fold_in(keys, step))
        tokens = torch.cat([tokens, chosen[:, None]], 1)
    return [tokenizer.decode(row[-STEPS:]) for row in tokens.tolist()]


def main() -> None:
    if len(sys.argv) > 1:
        model = AutoModelForCausalLM.from_pretrained(sys.argv[1])
        tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
    else:
        torch.manual_seed(0)
        sizes = {"n_embd": 64, "n_layer": 2, "n_head": 2, "initializer_range": 0.2}
        config = GPT2Config(vocab_size=len(LETTERS), bos_token_id=0, eos_token_id=0, **sizes)
        model, tokenizer = GPT2LMHeadModel(config), Letters()
    model.eval()

    ours = Request("Once upon a time", seed=7, temperature=0.8, top_p=0.9)
    others = [
        Request("The weather on the coast is often", seed=1, temperature=0),
        Request("Hello", seed=2, top_k=5),
        Request(ours.prompt, seed=8, temperature=0.8, top_p=0.9),
    ]
    batch = answer(model, tokenizer, [others[0], ours, *others[1:]])
    print(f"alone:        {answer(model, tokenizer, [ours])[0]!r}")
    print(f"in a batch:   {batch[1]!r}")
    print(f"another seed: {batch[3]!r}")


if __name__ == "__main__":
    main()
