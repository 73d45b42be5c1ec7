"""Public architectures from `transformers`, exported to ONNX with dynamic sizes."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
import transformers
from transformers import AutoModel, AutoModelForCausalLM, DynamicCache


class Architecture(NamedTuple):
    make: Callable
    """Gives a module, and for each of its inputs an example and the names of its dynamic axes."""
    dynamo: bool


class First(torch.nn.Module):
    """A model's first output, from inputs in a fixed order."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, list(names)

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


class Cached(torch.nn.Module):
    """A decoder that takes its keys and values, and gives them back with the last token's logits."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        ids, mask, *past = inputs
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
            # Updating an empty cache would put a copy into the graph.
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        logits = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def text_encoder(model):
    tokens = torch.ones(2, 16, dtype=torch.int64)
    inputs = {name: (tokens.clone(), {0: "batch", 1: "length"}) for name in ("input_ids", "attention_mask")}
    return First(model, inputs), inputs


def of_images(model):
    return First(model, ["pixel_values"]), {"pixel_values": (torch.randn(2, 3, 224, 224), {0: "batch"})}


def of_speech(model):
    return First(model, ["input_features"]), {"input_features": (torch.randn(2, 80, 3000), {0: "batch"})}


def decoder(model):
    config = model.config
    inputs = {
        "input_ids": (torch.ones(2, 5, dtype=torch.int64), {0: "batch", 1: "length"}),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "total"}),
    }
    for layer in range(config.num_hidden_layers):
        for part in ("key", "value"):
            past = torch.randn(2, config.num_key_value_heads, 3, config.head_dim)
            inputs[f"past.{layer}.{part}"] = past, {0: "batch", 2: "past"}
    return Cached(model), inputs


def trained(name, kind=AutoModel):
    return kind.from_pretrained(name, dtype=torch.float32)


def untrained(kind, **sizes):
    torch.manual_seed(0)
    return AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))


DEBERTA_XSMALL = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6, "intermediate_size": 1536}
DEBERTA_XSMALL |= {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
DEBERTA_XSMALL |= {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}

ARCHITECTURES = {
    "minilm": Architecture(lambda: text_encoder(trained("sentence-transformers/all-MiniLM-L6-v2")), False),
    "deberta": Architecture(lambda: text_encoder(untrained("deberta-v2", **DEBERTA_XSMALL)), False),
    "smollm": Architecture(
        lambda: decoder(trained("HuggingFaceTB/SmolLM2-135M-Instruct", AutoModelForCausalLM)), False
    ),
    "dinov2": Architecture(lambda: of_images(trained("facebook/dinov2-small")), True),
    "swin": Architecture(lambda: of_images(untrained("swin")), False),
    "convnext": Architecture(lambda: of_images(untrained("convnext")), True),
    "resnet": Architecture(lambda: of_images(trained("microsoft/resnet-50")), False),
    "whisper": Architecture(lambda: of_speech(trained("openai/whisper-tiny").encoder), True),
}


def export(module, inputs, path, dynamo):
    examples, axes = tuple(example for example, _ in inputs.values()), [axes for _, axes in inputs.values()]
    sizes = {"dynamic_shapes": (tuple(axes),)} if dynamo else {"dynamic_axes": dict(zip(inputs, axes, strict=True))}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"dynamo": dynamo, "input_names": list(inputs), "opset_version": 18, "verbose": False}
        torch.onnx.export(module.eval(), examples, path, **options, **sizes)
