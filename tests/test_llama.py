"""The catalogue's ops in a `transformers` Llama, against the same model without them."""

import copy
import runpy
import types

import onnx
import pytest
import torch
from support import ROOT

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def example():
    return types.SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "examples" / "patch_llama.py")))


@pytest.fixture
def models(example):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 6, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=101, num_hidden_layers=2, initializer_range=0.2, use_cache=False, **sizes
    )
    plain = transformers.LlamaForCausalLM(config)
    return plain, example.patch(copy.deepcopy(plain))


def batch(rows, length, is_padded):
    mask = torch.ones(rows, length, dtype=torch.int64)
    if is_padded:
        mask[0, :3] = mask[1, -2:] = 0
    return {"input_ids": torch.randint(101, (rows, length)), "attention_mask": mask}


@pytest.mark.parametrize("is_padded", [False, True])
def test_the_loss_and_the_gradients_match(example, models, is_padded):
    (plain, patched), inputs = models, batch(3, 11, is_padded)
    # Nothing is predicted from padding, nor is padding predicted.
    is_real = inputs["attention_mask"].bool()
    labels = torch.where(is_real & is_real.roll(1, 1), inputs["input_ids"], -100)
    losses = plain(**inputs, labels=labels).loss, example.loss_of(patched, labels, **inputs)
    torch.testing.assert_close(*losses)
    gradients = (torch.autograd.grad(loss, model.parameters()) for loss, model in zip(losses, models, strict=True))
    torch.testing.assert_close(*gradients)


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def test_the_exported_model_gives_the_same_logits(example, models, tmp_path):
    (plain, patched), path = models, tmp_path / "llama.onnx"
    axes = [{0: "batch", 1: "length"}] * 2
    example.ops.torch.export(Logits(patched).eval(), tuple(batch(2, 7, True).values()), path, dynamic_shapes=axes)
    custom = {node.op_type for node in onnx.load(path).graph.node if node.domain == "ai.opgen"}
    assert custom == {"RmsNorm", "AddRmsNorm", "SiluMul", "BatchedRotary", "GroupedAttention"}

    inputs = batch(3, 19, True)
    (found,) = example.ops.session(path).run(None, {name: each.numpy() for name, each in inputs.items()})
    is_real = inputs["attention_mask"].bool()
    torch.testing.assert_close(torch.from_numpy(found)[is_real], plain(**inputs).logits[is_real], atol=1e-4, rtol=1e-4)
