"""A Llama-style block of the catalogue's ops: trained, exported, and compared with the same block in plain torch.

Run it with `python docs/examples/llama_block.py`.
"""

import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import opgen

ops = opgen.load(Path(__file__).resolve().parents[2] / "specs")
WIDTH, HEADS, HEAD_SIZE, HIDDEN = 64, 4, 16, 96


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_gain = nn.Parameter(torch.ones(WIDTH))
        self.mlp_gain = nn.Parameter(torch.ones(WIDTH))
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.gate_up = nn.Linear(WIDTH, 2 * HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)
        self.register_buffer("frequencies", 10000 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))

    def forward(self, x):
        angles = torch.arange(x.shape[1])[:, None] * self.frequencies
        heads = self.qkv(self.norm(x, self.attention_gain)).unflatten(-1, (3, HEADS, HEAD_SIZE))
        q, k, v = heads.permute(2, 0, 3, 1, 4).unbind()
        q, k = (self.rotate(each, angles.cos(), angles.sin()) for each in (q, k))
        x = x + self.out(self.attend(q, k, v).transpose(1, 2).flatten(2))
        return x + self.down(self.gate(self.gate_up(self.norm(x, self.mlp_gain))))

    def norm(self, x, gain):
        return ops.torch.rms_norm(x, gain, epsilon=1e-5)

    def rotate(self, x, cos, sin):
        return ops.torch.rotary(x, cos, sin)

    def attend(self, q, k, v):
        return ops.torch.causal_softmax(q @ k.mT, scale=HEAD_SIZE**-0.5) @ v

    def gate(self, x):
        return ops.torch.swi_glu(x)


class PlainBlock(Block):
    def norm(self, x, gain):
        return F.rms_norm(x, (WIDTH,), gain, 1e-5)

    def rotate(self, x, cos, sin):
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    def attend(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def gate(self, x):
        gate, up = x.chunk(2, -1)
        return F.silu(gate) * up


def train_step(block, x, target, autocast=False):
    """Returns the loss before the step."""
    optimizer = torch.optim.SGD(block.parameters(), lr=0.5)
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = F.mse_loss(block(x), target)
    loss.backward()
    optimizer.step()
    return loss.item()


def main():
    torch.manual_seed(0)
    block, plain = Block(), PlainBlock()
    plain.load_state_dict(block.state_dict())
    x, target = torch.randn(2, 2, 6, WIDTH)

    losses = [train_step(block, x, target)]
    train_step(plain, x, target)
    torch.testing.assert_close(block.state_dict(), plain.state_dict())
    losses += [train_step(block, x, target, autocast=True) for _ in range(2)]
    assert losses[0] > losses[1] > losses[2]
    print("losses:", *(f"{loss:.3f}" for loss in losses))

    plain.load_state_dict(block.state_dict())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "block.onnx")
        ops.torch.export(block.eval(), (x,), path, dynamic_shapes=({0: "batch", 1: "length"},))
        longer = torch.randn(3, 11, WIDTH)
        (found,) = ops.session(path).run(None, {"x": longer.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), plain(longer))
    print(f"ONNX Runtime matches the plain torch block at shape {list(found.shape)}")


if __name__ == "__main__":
    main()
