"""Unmodified library models, small, with all their dropout on.

Each builder gives a model and its loss, a function of the model and a batch of sample ids.
"""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

VOCABULARY, LENGTH = 50, 8


def tokens_of(ids):
    return (ids[:, None] * 7 + torch.arange(LENGTH, device=ids.device) ** 2) % VOCABULARY


def values_of(ids, *shape):
    """In [0, 1), and the same on every device."""
    places = torch.arange(torch.Size(shape).numel(), device=ids.device)
    return ((ids[:, None] * 31 + places**2) % 64 / 64).view(-1, *shape)


def _language_model(kind, task="CausalLM", **sizes):
    def build():
        transformers = pytest.importorskip("transformers")
        config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, **sizes)
        model = getattr(transformers, f"AutoModelFor{task}").from_config(config)
        return model.train(), lambda m, ids: m(tokens_of(ids), labels=tokens_of(ids)).loss

    return build


def _classifying(model, ids):
    return F.cross_entropy(model(values_of(ids, 3, 16, 16)), ids % 5)


def _timm():
    vit = pytest.importorskip("timm.models.vision_transformer").VisionTransformer
    rates = dict.fromkeys(["drop_rate", "proj_drop_rate", "attn_drop_rate", "drop_path_rate"], 0.2)
    return vit(16, 4, num_classes=5, embed_dim=16, depth=2, num_heads=2, **rates), _classifying


def _torchvision():
    convnext = pytest.importorskip("torchvision.models.convnext")
    blocks = [convnext.CNBlockConfig(8, 16, 2), convnext.CNBlockConfig(16, None, 2)]
    return convnext.ConvNeXt(blocks, 0.5, layer_scale=1.0, num_classes=5), _classifying


def _diffusers():
    diffusers = pytest.importorskip("diffusers")
    model = diffusers.UNet2DModel(
        8,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(8, 8),
        layers_per_block=1,
        norm_num_groups=2,
        dropout=0.1,
    )
    scheduler = diffusers.DDPMScheduler(20)

    def loss(model, ids):
        clean = values_of(ids, 3, 8, 8)
        noise, times = torch.randn_like(clean), torch.randint(20, ids.shape, device=ids.device)
        return F.mse_loss(model(scheduler.add_noise(clean, noise, times), times).sample, noise)

    return model, loss


def _transformer():
    def loss(model, ids):
        x = values_of(ids, LENGTH, 16)
        return F.mse_loss(model(x, x), x)

    return nn.Transformer(16, 2, 2, 2, 32, batch_first=True), loss


def _lstm():
    def loss(model, ids):
        x = values_of(ids, LENGTH, 6)
        return F.mse_loss(model(x)[0], x)

    return nn.LSTM(6, 6, 3, dropout=0.3, batch_first=True), loss


_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
MODELS = {
    "GPT-2": _language_model("gpt2", n_positions=32, bos_token_id=0, eos_token_id=0, **_SIZES),
    "BERT": _language_model("bert", "MaskedLM", intermediate_size=32, **_SIZES),
    "Llama": _language_model(
        "llama", intermediate_size=32, num_key_value_heads=1, attention_dropout=0.1, **_SIZES
    ),
    "OPT": _language_model(
        "opt", ffn_dim=32, word_embed_proj_dim=16, layerdrop=0.3, pad_token_id=None, **_SIZES
    ),
    "timm's ViT": _timm,
    "ConvNeXt": _torchvision,
    "UNet": _diffusers,
    "Transformer": _transformer,
    "LSTM": _lstm,
}


def gradient_of(model):
    parameters = [each for each in model.parameters() if each.grad is not None]
    return torch.cat([each.grad.flatten() for each in parameters])
