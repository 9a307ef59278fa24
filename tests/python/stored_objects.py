"""What users store, other than plain arrays. `python stored_objects.py FOLDER` wrote the fixtures of version 1.

Each fixture holds what its objects computed then. Objects that are added later go in a new one.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import lisse
import lisse.numpy as jnp
from lisse import nn, optim, random

X = np.sin(np.arange(16, dtype=np.float32) ** 2).reshape(4, 4)
OPTIMIZERS = [
    *["adabelief", "adadelta", "adagrad", "adam", "adamax", "adamaxw", "adamw", "adan", "amsgrad", "fromage", "lamb"],
    *["lars", "lion", "nadam", "nadamw", "novograd", "optimistic_adam", "optimistic_gradient_descent", "radam"],
    *["rmsprop", "rprop", "sign_sgd", "signum", "sm3", "yogi"],
]
REFRAIN = "the wheel goes round. "
TRAIN = ["--layers", "1", "--width", "8", "--heads", "2", "--context", "8", "--steps", "200", "--learning-rate", "0.03"]


def layers(key):
    """Each kind that has arrays of its own."""
    linear = nn.Linear(4, 4, key=key)
    return {
        "linear": linear,
        "lora": nn.add_lora(linear, 2, key=key),
        "mlp": nn.MLP(4, 2, 3, 2, key=key),
        "embedding": nn.Embedding(4, 2, key=key),
        "conv": nn.Conv1d(4, 2, 3, key=key),
        "conv_transpose": nn.ConvTranspose1d(4, 2, 3, key=key),
        "layer_norm": nn.LayerNorm(4),
        "rms_norm": nn.RMSNorm(4),
        "group_norm": nn.GroupNorm(2, 4),
        "batch_norm": nn.BatchNorm(4, inference=True),
        "weight_norm": nn.WeightNorm(linear),
        "spectral_norm": nn.SpectralNorm(linear, "weight", inference=True, key=key),
        "prelu": nn.PReLU(),
        "gru": nn.GRUCell(4, 4, key=key),
        "lstm": nn.LSTMCell(4, 4, key=key),
        "attention": nn.MultiheadAttention(2, 4, key=key),
        "sequential": nn.Sequential([linear, nn.Lambda(nn.relu)]),
        "stacked": nn.Stacked([linear, linear]),
    }


def new_layers():
    return nn.make_with_state(layers)(random.key(0))


def outputs(model, state):
    special = {
        "embedding": lambda layer: layer(jnp.arange(4)),
        "batch_norm": lambda layer: layer(X, state)[0],
        "spectral_norm": lambda layer: layer(X, state)[0],
        "gru": lambda layer: layer(X, -X),
        "lstm": lambda layer: layer(X, (-X, X.T))[0],
        "attention": lambda layer: layer(X, X, X),
    }
    return {name: special[name](layer) if name in special else layer(X) for name, layer in model.items()}


def optimizers():
    return {name: getattr(optim, name)(0.1) for name in OPTIMIZERS} | {
        "sgd": optim.sgd(optim.linear_schedule(0.1, 0, 10), momentum=0.9),
        "adafactor": optim.adafactor(0.1, min_dim_size_to_factor=2),
        "muon": optim.contrib.muon(0.1),
        "multi_steps": optim.MultiSteps(optim.adam(0.1), 2),
        "if_finite": optim.apply_if_finite(optim.adam(0.1), 3),
        "injected": optim.inject_hyperparams(optim.adam)(0.1),
    }


def update(optimizer, state, gradient):
    return optimizer.update({"w": jnp.asarray(gradient)}, state, {"w": jnp.asarray(X)})


def other_objects():
    sizes = {"vocab_size": 4, "n_embd": 4, "n_layer": 1, "n_head": 1, "n_positions": 4}
    config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "bos_token_id": 0, "eos_token_id": 0, **sizes}
    gpt = lisse.models.from_config(config, key=random.key(0))
    mesh = lisse.sharding.Mesh(lisse.devices()[:1], "data")
    return {
        "gpt": (gpt, gpt(jnp.arange(4))),
        "exported": lisse.export.export(lisse.jit(jnp.cumsum))(X),
        "sharding": lisse.NamedSharding(mesh, lisse.P("data")),
        "type": lisse.ShapeDtypeStruct((2, 3), "int8"),
    }


def write(folder):
    rng = np.random.default_rng(0)  # so that no array has its first value, nor another's

    def disturbed(x):
        return x + rng.uniform(0.1, 0.5, x.shape).astype(x.dtype) if lisse.is_inexact_array(x) else x

    model, state = lisse.tree.map(disturbed, new_layers())
    lisse.save(folder / "layers1.safetensors", (model, state, outputs(model, state)))
    lisse.tree_serialise_leaves(folder / "layers1.eqx", (model, state))

    states = {name: update(each, each.init({"w": jnp.asarray(X)}), X.T)[1] for name, each in optimizers().items()}
    updates = {name: update(each, states[name], X + 1)[0] for name, each in optimizers().items()}
    lisse.save(folder / "optimizers1.safetensors", (states, updates))
    (folder / "objects1.pickle").write_bytes(pickle.dumps((model, state, states, other_objects())))

    text = folder / "run1" / "text.txt"
    text.parent.mkdir()
    text.write_text(REFRAIN * 20)
    subprocess.run([sys.executable, "-m", "lisse", "train", text, "--out", text.parent, *TRAIN], check=True)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
