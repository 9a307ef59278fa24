"""The same networks in PyTorch: to import their blocks from, and to check the plain run against."""

import torch
from networks import BLOCKS, COLUMNS, DEPTH, HEADS, WIDTH
from torch.nn import functional

LENGTH_AXIS = {"transformer": 1, "cnn": 2}


class Block(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model
        for name, shape in BLOCKS[model].items():
            setattr(self, name, torch.nn.Parameter(torch.randn(shape)))

    def example(self):
        return torch.zeros((1, 7, WIDTH) if self.model == "transformer" else (1, WIDTH, 7, COLUMNS))

    def forward(self, x):
        if self.model == "cnn":
            return x + functional.conv2d(x, self.kernel, self.bias, padding=1).tanh()
        projected = (functional.layer_norm(x, (WIDTH,)) * (1 + self.gain)) @ self.qkv
        q, k, v = (part.reshape(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2) for part in projected.split(WIDTH, -1))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape)
        return x + functional.gelu(mixed @ self.out, approximate="tanh")


def save_as_onnx(model, path):
    block, axes = Block(model).eval(), {"x": {LENGTH_AXIS[model]: "length"}}
    options = {"input_names": ["x"], "dynamic_axes": axes, "do_constant_folding": False, "dynamo": False}
    torch.onnx.export(block, (block.example(),), path, **options)


def loss(model, params, example, label):
    x = params["stem"][example] if model == "transformer" else torch.einsum("chw,cd->dhw", example, params["stem"])
    x, block = x[None], Block(model)
    for layer in range(DEPTH):
        x = torch.func.functional_call(block, {name: w[layer] for name, w in params["blocks"].items()}, x)
    pooled = x[0].mean(0) if model == "transformer" else x[0].mean((1, 2))
    return functional.cross_entropy(pooled @ params["head"], label.long())
