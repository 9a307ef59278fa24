"""Models as users bring them: PyTorch's exports beside PyTorch, and single nodes beside ONNX Runtime."""

import io
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from onnx import helper
from torch import nn
from torch.nn import functional

import lisse
from lisse.onnx import backend

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporter has many


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.middle = nn.Sequential(nn.Conv2d(8, 8, 3, groups=4), nn.GroupNorm(2, 8), nn.Hardswish())
        self.up = nn.ConvTranspose2d(8, 4, 3, stride=2, output_padding=1)
        self.head = nn.Linear(4, 5)

    def forward(self, x):
        y = self.up(self.middle(functional.pad(self.down(x), (1, 1, 1, 1), "reflect")))
        y = functional.interpolate(y, scale_factor=2)
        return self.head(functional.avg_pool2d(y, 2).mean((2, 3)).view(x.size(0), -1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 4, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(8, 5, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0][:, -2:]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.places = nn.Embedding(64, 16)
        self.norm, self.qkv, self.out = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        batch, length, width = x.shape
        x = x + self.places(torch.arange(length).expand(batch, -1))
        q, k, v = (part.view(batch, length, 2, 8).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, -1))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + functional.gelu(self.out(mixed.transpose(1, 2).reshape(batch, length, width)))


# Each has its opset, the shape that it is exported with, and another in which the sizes that differ have names.
MODULES = {
    "cnn": (Pyramid, 11, (1, 3, 8, 8), (2, 3, 8, 8)),
    "lstm": (Recurrent, 17, (1, 3, 6), (2, 5, 6)),
    "transformer": (Decoder, 20, (1, 16, 16), (2, 20, 16)),
}


@pytest.fixture(scope="module", params=MODULES)
def exported(request):
    kind, opset, traced, other = MODULES[request.param]
    torch.manual_seed(0)
    module, contents = kind().eval(), io.BytesIO()
    names = {axis: f"size{axis}" for axis in range(len(other)) if traced[axis] != other[axis]}
    options = {"input_names": ["x"], "dynamic_axes": {"x": names}, "opset_version": opset, "dynamo": False}
    torch.onnx.export(module, (torch.zeros(traced),), contents, **options)
    return module, *lisse.onnx.parse(contents.getvalue()), normal(*other)


def test_outputs_and_gradients_are_pytorch_s(exported):
    module, function, params, x = exported
    tensor = torch.tensor(x, requires_grad=True)
    expected = module(tensor)
    expected.square().sum().backward()
    assert_allclose(lisse.jit(function, fullgraph=True)(params, x), expected.detach(), atol=1e-5)
    gradients, of_input = lisse.jit(lisse.grad(lambda p, x: (function(p, x) ** 2).sum(), (0, 1)))(params, x)
    assert_allclose(of_input, tensor.grad, rtol=1e-3, atol=1e-5)
    for name, weight in module.named_parameters():
        if name in gradients:  # the exporter folds and renames some
            assert_allclose(gradients[name], weight.grad, rtol=1e-3, atol=1e-4)


def test_it_is_exported_again_with_names(exported):
    module, function, params, x = exported
    (port,) = function.inputs
    shape = lisse.export.symbolic_shape(", ".join(map(str, port.shape)))
    again = lisse.export.export(lisse.jit(lambda x: function(params, x)))(lisse.ShapeDtypeStruct(shape, port.dtype))
    assert str(again.out_avals[0].shape[0]) == "size0"
    assert_allclose(again.call(x), module(torch.tensor(x)).detach(), atol=1e-5)


IMAGE, SEQUENCE = normal(2, 4, 7, 6), normal(5, 3, 2)
LENGTHS = np.int32([5, 2, 3])

# What ONNX's own tests leave out: (opset, operator, inputs, number of outputs, attributes).
NODES = [
    (11, "Softmax", [IMAGE], 1, {}),
    (11, "Hardmax", [IMAGE], 1, {"axis": 2}),
    (11, "Split", [IMAGE], 2, {"axis": -1, "split": [1, 5]}),
    (13, "Slice", [IMAGE, np.int64([-1, 9]), np.int64([-(2**63), 0]), np.int64([2, -1]), np.int64([-3, -1])], 1, {}),
    (13, "Pad", [IMAGE, np.int64([0, -1, 2, 0, 0, 0, -2, 3])], 1, {"mode": "edge"}),
    (13, "GatherElements", [IMAGE, np.int64([[[[-1, 2]]]])], 1, {"axis": 2}),
    (
        13,
        "Resize",
        [IMAGE, None, np.float32([1, 1, 2, 0.7])],
        1,
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
    ),
    (13, "Resize", [IMAGE, None, None, np.int64([2, 4, 21, 4])], 1, {}),
    (13, "Conv", [IMAGE, normal(6, 2, 3, 2), normal(6)], 1, {"group": 2, "auto_pad": "SAME_LOWER", "strides": [2, 3]}),
    (13, "ConvTranspose", [IMAGE, normal(4, 3, 3, 2)], 1, {"group": 2, "strides": [2, 3], "pads": [3, 0, 1, 2]}),
    (13, "MaxPool", [IMAGE], 2, {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1}),
    (
        19,
        "AveragePool",
        [IMAGE],
        1,
        {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [1] * 4, "ceil_mode": 1, "count_include_pad": 1},
    ),
    (16, "GridSample", [IMAGE, 2 * normal(2, 3, 3, 2)], 1, {"padding_mode": "reflection"}),
    (16, "RoiAlign", [IMAGE, np.float32([[0, 1, 6, 5], [2, 2, 3, 9]]), np.int64([1, 0])], 1, {"output_height": 2}),
    (
        14,
        "LSTM",
        [SEQUENCE, normal(2, 12, 2), normal(2, 12, 3), normal(2, 24), LENGTHS],
        3,
        {"hidden_size": 3, "direction": "bidirectional", "clip": 2.0},
    ),
    (
        14,
        "LSTM",
        [normal(4, 2, 2), normal(1, 12, 2), normal(1, 12, 3), None, np.int32([0, 3]), normal(1, 2, 3), normal(1, 2, 3)],
        3,
        {"hidden_size": 3},
    ),
    (
        14,
        "GRU",
        [normal(4, 2, 2), normal(1, 9, 2), normal(1, 9, 3), None, np.int32([0, 3]), normal(1, 2, 3)],
        2,
        {"hidden_size": 3},
    ),
    (
        14,
        "GRU",
        [SEQUENCE, normal(1, 9, 2), normal(1, 9, 3), normal(1, 18), LENGTHS],
        2,
        {
            "hidden_size": 3,
            "direction": "reverse",
            "activations": ["HardSigmoid", "Softsign"],
            "activation_alpha": [0.3],
            "activation_beta": [0.4],
        },
    ),
]


@pytest.mark.parametrize(("opset", "operator", "inputs", "count", "attributes"), NODES, ids=[row[1] for row in NODES])
def test_a_node_agrees_with_onnx_runtime(opset, operator, inputs, count, attributes):
    names, outputs = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)], [f"y{i}" for i in range(count)]
    node = helper.make_node(operator, names, outputs, **attributes)
    feed = {name: x for name, x in zip(names, inputs, strict=True) if name}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    graph = helper.make_graph([node], "node", ports, list(map(helper.make_empty_tensor_value_info, outputs)))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    for found, wanted in zip(backend.run_node(node, list(feed.values()), opset_version=opset), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_the_backend_and_external_data(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]>g (float[n] x) => (float[n] a, float[n] b) { a = Mul(x, w) b = Neg(x) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), "w"))
    x = np.float32([1, 2])
    assert backend.is_compatible(model) and backend.supports_device("CPU") and not backend.supports_device("CUDA")
    assert_allclose(backend.run_model(model, {"x": x})["b"], -x)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert_allclose(backend.prepare(tmp_path / "model.onnx").run(x)[0], [2, 6])
    model.graph.node[1].op_type = "StringSplit"
    model.graph.ClearField("initializer")
    model.graph.node[0].input[1] = "x"
    assert not backend.is_compatible(model)


def test_importing_lisse_does_not_import_onnx():
    subprocess.run([sys.executable, "-c", "import sys, lisse.onnx; assert 'onnx' not in sys.modules"], check=True)
