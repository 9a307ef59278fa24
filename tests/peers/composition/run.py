"""Computes cases, in a process that already has their back end and their launcher.

Usage: python run.py FOLDER NAME...

The folder has the blocks as ONNX files. Each case leaves NAME.npz or NAME.error there.
"""

import functools
import sys
import traceback
from pathlib import Path

import networks
import numpy as np
from cases import Case

import lisse
from lisse import NamedSharding, P, export, lax, tree
from lisse.experimental.multihost_utils import process_allgather

LENGTHS = {"fixed": [18], "varying": [18, 23]}


@functools.cache
def block_of(origin, model, dtype, folder):
    if origin == "native":
        return networks.attention_block if model == "transformer" else networks.convolution_block
    if origin == "onnx":
        function, _ = lisse.onnx.load(folder / f"{model}.onnx")
        return lambda weights, x: function(weights, x).astype(x.dtype)  # the file says float32
    import torch
    import torch_networks

    block = torch_networks.Block(model).eval().to(getattr(torch, dtype))
    free = ({torch_networks.LENGTH_AXIS[model]: torch.export.Dim("length", max=64)},)
    return lisse.from_torch(block, (block.example().to(getattr(torch, dtype)),), dynamic_shapes=free)[0]


def loss_of(case, folder):
    """A function of the parameters, one example and its label."""
    block = block_of(case.origin, case.model, case.dtype, folder)
    if case.layers == "checkpoint":
        block = lisse.checkpoint(block)

    def loss(params, example, label):
        params = tree.map(lambda x: x.astype(case.dtype), params)
        x = networks.stem(case.model, params["stem"], example)
        if case.layers == "scan":
            x, _ = lax.scan(lambda x, weights: (block(weights, x), None), x, params["blocks"])
        else:
            for layer in range(networks.DEPTH):
                x = block({name: stacked[layer] for name, stacked in params["blocks"].items()}, x)
        return networks.head(case.model, params["head"], x, label)

    return loss


def with_a_break(loss):
    def broken(params, example, label):
        head = params["head"] * 2
        return loss(params | {"head": head / 2 if abs(head).sum() > 0 else head}, example, label)

    return broken


def derivative_of(case, loss):
    """A function of the parameters, a batch and its labels."""
    if case.derivative == "per_example":
        return lisse.vmap(lisse.grad(loss), (None, 0, 0))
    gradient = lisse.grad(lambda *arguments: lisse.vmap(loss, (None, 0, 0))(*arguments).mean())
    if case.derivative == "grad":
        return gradient
    direction = networks.parameters(case.model, seed=1)
    return lisse.grad(lambda *arguments: sum(tree.leaves(tree.map(lisse.numpy.vdot, gradient(*arguments), direction))))


def reloaded(case, function, is_batched):
    examples, labels = networks.batch(case.model, LENGTHS[case.lengths][0])
    shape = list(examples.shape)
    if case.lengths == "varying":
        (shape[1 if case.model == "transformer" else 2],) = export.symbolic_shape("length")
    shapes = (shape, labels.shape) if is_batched else (shape[1:], ())
    types = map(lisse.ShapeDtypeStruct, shapes, (examples.dtype, labels.dtype))
    exported = export.export(lisse.jit(function))(networks.parameters(case.model), *types)
    return export.deserialize(exported.serialize()).call


def placed(case, params, batch):
    if case.devices == "one":
        return lisse.device_put((params, *batch))
    mesh = lisse.make_mesh((2,), ("data",))
    assert {device.process_index for device in mesh.devices.flat} == ({0, 1} if case.devices == "mpi" else {0})
    # The blocks are split too, as in fully sharded training.
    specs = {"stem": P(), "blocks": P(None, "data"), "head": P()}, P("data"), P("data")
    return lisse.device_put((params, *batch), tree.map(lambda spec: NamedSharding(mesh, spec), specs))


def compute(case, folder):
    """The leaves of the derivative, for each length."""
    loss = loss_of(case, folder)
    if case.reloaded == "loss":
        loss = reloaded(case, loss, is_batched=False)
    function = derivative_of(case, with_a_break(loss) if case.execution == "break" else loss)
    if case.reloaded == "derivative":
        function = reloaded(case, function, is_batched=True)
    if case.execution != "eager":
        function = lisse.jit(function, fullgraph=case.execution == "jit")

    results = []
    for length in LENGTHS[case.lengths]:
        results += tree.leaves(
            function(*placed(case, networks.parameters(case.model), networks.batch(case.model, length)))
        )
    for result in results:
        assert {device.platform == "cpu" for device in result.devices()} == {case.backend == "cpu"}
    return [np.asarray(x if x.is_fully_addressable else process_allgather(x, tiled=True)) for x in results]


def main(folder, *names):
    folder = Path(folder)
    for name in names:
        try:
            results = compute(Case(*name.split("-")), folder)
        except Exception:
            (folder / f"{name}.error").write_text(traceback.format_exc())
        else:
            if lisse.process_index() == 0:
                np.savez(folder / f"{name}.npz", *results)


if __name__ == "__main__":
    main(*sys.argv[1:])
