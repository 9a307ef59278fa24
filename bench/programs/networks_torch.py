"""The twins of networks_jax.py. Images and filters are channels-last in memory."""

import torch
import torch.nn.functional as F
from programs.common_torch import Jit, Step, Tree, filled, inference, linear, training
from torch import Tensor, nn


def classifier(jit: Jit, model: nn.Module, x: Tensor, y: Tensor) -> Step:
    loss_of = jit(lambda x, y: F.cross_entropy(model(x).flatten(0, -2), y.flatten()))
    return training(loss_of, torch.optim.Adam(model.parameters(), 1e-3, fused=True), x, y)


def conv(w: Tensor, bias: Tensor, stride: int = 1) -> nn.Module:
    size, _, fan_in, fan_out = w.shape
    weight = w.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
    return filled(nn.Conv2d(fan_in, fan_out, size, stride, size // 2, device="meta"), weight=weight, bias=bias)


def mlp(layers: list[Tree]) -> nn.Module:
    first, second, head = map(linear, layers)
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), head)


def mlp_train(jit: Jit, layers: list[Tree], x: Tensor, y: Tensor) -> Step:
    return classifier(jit, mlp(layers), x, y)


def per_example_grads(jit: Jit, layers: list[Tree], x: Tensor, y: Tensor) -> Step:
    model = mlp(layers)
    params = {name: p.detach() for name, p in model.named_parameters()}

    def loss(params: Tree, x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(torch.func.functional_call(model, params, x), y)

    @jit
    def clipped_mean(params: Tree, x: Tensor, y: Tensor) -> list[Tensor]:
        grads = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))(params, x, y).values()
        norms = torch.stack([g.flatten(1).norm(dim=1) for g in grads]).norm(dim=0)
        weights = 1 / (norms.clamp(min=1) * len(x))
        return [torch.tensordot(weights, g, 1) for g in grads]

    return lambda: clipped_mean(params, x, y)


class CNN(nn.Module):
    def __init__(self, params: Tree) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(p["w"], p["b"]) for p in params["convs"])
        self.hidden, self.head = linear(params["hidden"]), linear(params["head"])

    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 3, 1, 2)
        for layer in self.convs:
            x = F.max_pool2d(layer(x), 2).relu()
        return self.head(self.hidden(x.permute(0, 2, 3, 1).flatten(1)).relu_())


def cnn_train(jit: Jit, params: Tree, x: Tensor, y: Tensor) -> Step:
    return classifier(jit, CNN(params), x, y)


class Tagger(nn.Module):
    def __init__(self, params: Tree) -> None:
        super().__init__()
        ih, hh = params["input"], params["recurrent"]
        self.lstm = nn.LSTM(len(ih["w"]), len(hh["w"]))
        self.lstm.load_state_dict(
            {"weight_ih_l0": ih["w"].T, "weight_hh_l0": hh["w"].T, "bias_ih_l0": ih["b"], "bias_hh_l0": hh["b"]}
        )
        self.head = linear(params["head"])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])


def lstm_train(jit: Jit, params: Tree, x: Tensor, y: Tensor) -> Step:
    return classifier(jit, Tagger(params), x, y)


def conv_norm(p: Tree, stride: int = 1) -> nn.Module:
    """With the batch norm folded into the convolution, as is usual for inference."""
    gain = p["scale"] * torch.rsqrt(p["var"] + 1e-5)
    return conv(p["w"] * gain, p["shift"] - p["mean"] * gain, stride)


class Residual(nn.Module):
    def __init__(self, p: Tree) -> None:
        super().__init__()
        stride, self.skip = (2, conv_norm(p["down"], 2)) if "down" in p else (1, nn.Identity())
        self.first, self.second = conv_norm(p["first"], stride), conv_norm(p["second"])

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


def resnet_infer_model(params: Tree, x: Tensor) -> tuple[nn.Module, Tensor]:
    stem = conv_norm(params["stem"], 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), linear(params["head"])
    return nn.Sequential(*stem, *map(Residual, params["blocks"]), *head).eval(), x.permute(0, 3, 1, 2)


def resnet_infer(jit: Jit, params: Tree, x: Tensor) -> Step:
    model, x = resnet_infer_model(params, x)
    return inference(jit(model), x)
