"""Puts the catalogue's ops into a `transformers` Llama, and times a training step with them and without.

Run it with `python docs/examples/patch_llama.py`.
"""

import copy
import timeit
import types
from pathlib import Path
from unittest import mock

import torch
from transformers import AttentionInterface, AttentionMaskInterface, LlamaConfig, LlamaForCausalLM
from transformers.masking_utils import eager_mask
from transformers.models.llama import modeling_llama

import opgen

ops = opgen.load(Path(__file__).resolve().parents[2] / "specs")


def attention(module, q, k, v, mask, scaling, **_):
    # The mask hides those keys too, but `causal` lets the kernel skip them.
    return ops.torch.grouped_attention(q, k, v, mask, causal=True, scale=scaling).transpose(1, 2), None


def rotary(q, k, cos, sin):
    return ops.torch.batched_rotary(q, cos, sin), ops.torch.batched_rotary(k, cos, sin)


def layer_forward(layer, x, **options):
    before, after, mlp = layer.input_layernorm, layer.post_attention_layernorm, layer.mlp
    with mock.patch.object(modeling_llama, "apply_rotary_pos_emb", rotary):
        attended, _ = layer.self_attn(ops.torch.rms_norm(x, before.weight, epsilon=before.variance_epsilon), **options)
    y, x = ops.torch.add_rms_norm(attended, x, after.weight, epsilon=after.variance_epsilon)
    return x + mlp.down_proj(ops.torch.silu_mul(mlp.gate_proj(y), mlp.up_proj(y)))


def patch(model):
    AttentionInterface.register("opgen", attention)
    AttentionMaskInterface.register("opgen", eager_mask)
    model.set_attn_implementation("opgen")
    for layer in model.model.layers:
        layer.forward = types.MethodType(layer_forward, layer)
    return model


def loss_of(model, labels, **inputs):
    """What the model gives with `labels`, without its logits."""
    hidden, targets = model.model(**inputs).last_hidden_state[:, :-1], labels[:, 1:]
    return ops.torch.linear_cross_entropy(hidden, model.lm_head.weight, targets).sum() / (targets != -100).sum()


def main():
    torch.set_num_threads(1)
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
    plain = LlamaForCausalLM(LlamaConfig(vocab_size=8192, num_hidden_layers=2, use_cache=False, **sizes))
    patched, ids = patch(copy.deepcopy(plain)), torch.randint(8192, (2, 256))
    losses = {
        "plain": lambda: plain(input_ids=ids, labels=ids).loss,
        "patched": lambda: loss_of(patched, ids, input_ids=ids),
    }
    for name, loss in losses.items():
        step = min(timeit.repeat(lambda loss=loss: loss().backward(), number=1, repeat=7))
        forward = min(timeit.repeat(torch.no_grad()(loss), number=1, repeat=7))
        print(f"{name}: {forward * 1000:.0f} ms for the loss alone, {step * 1000:.0f} ms with its gradients")


if __name__ == "__main__":
    main()
