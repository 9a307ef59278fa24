"""lisse.models as trees and as folders. tests/peers compares what they compute with transformers."""

import copy
import json
import os
import pickle
import shutil
import sys
import types

import numpy as np
import pytest
import shardings  # noqa: F401 - makes the devices

import lisse
import lisse.numpy as jnp
from lisse import NamedSharding, P, errors, models, nn, optim, random, train
from lisse._command import main

BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
TEXT = BLOCKS | {"vocab_size": 30, "max_position_embeddings": 12}
TINY = {
    "GPT2LMHeadModel": TEXT,
    "LlamaForCausalLM": TEXT | {"intermediate_size": 24, "num_key_value_heads": 1, "attention_dropout": 0.1},
    "Qwen2ForCausalLM": TEXT | {"intermediate_size": 24, "tie_word_embeddings": True},
    "BertForMaskedLM": TEXT | {"intermediate_size": 24},
    "DistilBertForSequenceClassification": TEXT | {"hidden_dim": 24, "id2label": {"0": "non", "1": "sûr"}},
    "ViTForImageClassification": BLOCKS | {"intermediate_size": 24, "image_size": 8, "patch_size": 4},
    "ResNetForImageClassification": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
}
GPT2, LLAMA, QWEN2, BERT, DISTILBERT, VIT, RESNET = TINY
LENGTHS = [8, 3, 5, 1]
IDS = np.random.default_rng(0).integers(0, 30, (4, 8))
MASK = np.arange(8) < np.array(LENGTHS)[:, None]
PICTURES = np.random.default_rng(0).normal(size=(4, 3, 8, 8)).astype(np.float32)
KEY = random.key(0)


def tiny(name, seed=0, **options):
    return models.from_config({"architectures": [name]} | TINY[name] | options, key=random.key(seed))


def inputs_for(name):
    return PICTURES if name in (VIT, RESNET) else IDS


def assert_close(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-5)


def arrays_of(model):
    return [leaf for leaf in lisse.tree.leaves(model) if lisse.is_array(leaf)]


def edit_tensors(folder, change):
    lisse.save(folder / "model.safetensors", change(lisse.load(folder / "model.safetensors")))


def split_into_shards(folder):
    tensors = lisse.load(folder / "model.safetensors")
    places = {name: f"part [{i % 2}].safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        lisse.save(folder / file, {name: x for name, x in tensors.items() if places[name] == file})
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


@pytest.fixture
def folder(tmp_path):
    tiny(GPT2).save_pretrained(tmp_path / "un modèle")
    return tmp_path / "un modèle"


# ---- Computing


def test_gpt2_is_its_formula():
    model = lisse.tree.map(lambda x: x + 0.1 if lisse.is_array(x) else x, tiny(GPT2))

    def norm(layer, x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * layer.weight + layer.bias

    def linear(layer, x):
        return x @ layer.weight.T + layer.bias

    gpt = lisse.tree.map(lambda x: np.asarray(x, np.float64), model.base)
    x = gpt.tokens.weight[IDS[0]] + gpt.positions.weight[:8]
    for block in gpt.blocks:
        q, k, v = linear(block.attention.qkv, norm(block.attention_norm, x)).reshape(8, 3, 2, 8).transpose(1, 2, 0, 3)
        weights = np.tril(np.exp(q @ k.mT / 8**0.5))
        x = x + linear(block.attention.output, np.hstack(weights / weights.sum(2, keepdims=True) @ v))
        h = linear(block.mlp.up, norm(block.mlp_norm, x))
        x = x + linear(block.mlp.down, h / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))))
    assert_close(model(IDS[0]), norm(gpt.norm, x) @ gpt.tokens.weight.T)


@pytest.mark.parametrize("name", [GPT2, LLAMA, BERT, DISTILBERT])
def test_a_padded_text_gets_what_it_gets_alone(name):
    model = tiny(name)
    packed, dense = model(IDS, MASK), lisse.jit(lambda m, mask: m(IDS, mask))(model, MASK)
    for i in (1, 3):
        alone = model(IDS[i, : LENGTHS[i]])
        for batch in (packed, dense):
            assert_close(batch[i] if name == DISTILBERT else batch[i, : LENGTHS[i]], alone)


def test_padding_costs_no_work():
    model, mask = tiny(BERT, hidden_size=128, intermediate_size=512), np.arange(8) < np.full((4, 1), 2)
    full, quarter = (lisse.explain(lambda m, x, mask=each: m(x, mask))(model, IDS).flops for each in (None, mask))
    assert quarter < 0.27 * full


def test_other_masks_with_the_same_sizes_share_a_program():
    model = tiny(GPT2)
    expected = model(IDS, MASK)[::-1]
    before = lisse.stats()
    result = model(IDS[::-1], MASK[::-1])
    assert (lisse.stats() - before).traces == 0
    assert_close(result, expected)


@pytest.mark.parametrize("name", [GPT2, DISTILBERT])
def test_empty_texts_and_batches(name):
    model = tiny(name)
    assert np.isfinite(model(IDS, MASK * [[0], [1], [0], [1]])).all() and np.isfinite(model(IDS, 0 * MASK)).all()
    assert model(IDS[:0], MASK[:0]).shape == (0, *model(IDS).shape[1:])


# ---- As trees


@pytest.mark.parametrize("name", TINY)
def test_vmap_and_copies(name, tmp_path):
    model, x = tiny(name), inputs_for(name)
    assert_close(lisse.vmap(model)(x), model(x))
    lisse.save(tmp_path / "tree.safetensors", model)
    models.save_pretrained(tmp_path / "a" / "b", model)
    copies = [lisse.load(tmp_path / "tree.safetensors", like=tiny(name, 1)), models.from_pretrained(tmp_path / "a/b")]
    for other in [*copies, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]:
        assert lisse.tree_equal(other, model)


def test_vmap_over_models_and_masks():
    pair = [tiny(LLAMA, seed) for seed in range(2)]
    stacked = lisse.tree.map(lambda *x: jnp.stack(x) if lisse.is_array(x[0]) else x[0], *pair)
    results = lisse.vmap(lambda m, ids, mask: m(ids, mask))(stacked, IDS[:2], MASK[:2])
    assert_close(results[1, :3], pair[1](IDS[1, :3]))


def test_tied_weights_are_one_leaf_with_both_gradients():
    tied = tiny(QWEN2)
    assert [x.shape for x in arrays_of(tied)].count((30, 16)) == 1
    head = lisse.tree_at(lambda layer: layer.weight, nn.Linear(16, 30, False, key=KEY), tied.base.tokens.weight)
    apart = lisse.tree_at(lambda m: m.head.output, tied, head, is_leaf=lambda x: x is None)
    one, two = (lisse.grad(lambda m: (m(IDS, MASK) ** 2 * MASK[..., None]).mean())(each) for each in (tied, apart))
    assert_close(one.base.tokens.weight, two.base.tokens.weight + two.head.output.weight)


def test_lora_learns_with_dropout_and_is_saved_merged(tmp_path):
    def loss(model, ids, key):
        return optim.softmax_cross_entropy_with_integer_labels(model(ids[:, :-1], key=key), ids[:, 1:]).mean()

    first = tiny(GPT2)
    model = nn.inference_mode(nn.add_lora(first, 2, where=models.parts.JointAttention, key=KEY), False)
    step = train.Step(loss, optim.adam(0.03), trainable=nn.LoRA)
    state = step.init(model)
    for _ in range(30):
        state, _ = step(state, IDS)
    tuned = nn.inference_mode(state.model)
    assert loss(tuned, IDS, None) < loss(first, IDS, None) - 0.3
    assert lisse.tree_equal(tuned.base.blocks[0].mlp, first.base.blocks[0].mlp)
    tuned.save_pretrained(tmp_path)
    assert_close(models.from_pretrained(tmp_path)(IDS), tuned(IDS))


@pytest.mark.parametrize("mask", [None, MASK])
def test_dropout_follows_its_key(mask):
    model = nn.inference_mode(tiny(LLAMA, attention_dropout=1e-9), False)
    assert_close(model(IDS, mask, key=KEY), nn.inference_mode(model)(IDS, mask))
    model = nn.inference_mode(tiny(LLAMA), False)
    assert np.array_equal(model(IDS, mask, key=KEY), model(IDS, mask, key=KEY))
    assert not np.allclose(model(IDS, mask, key=KEY), model(IDS, mask, key=random.key(1)))
    with pytest.raises(errors.ValueError, match="needs a key"):
        model(IDS, mask)


@pytest.mark.parametrize("name", [GPT2, LLAMA, BERT])
def test_sharded_weights_and_batches(name, tmp_path):
    model, mesh = tiny(name), lisse.make_mesh((2, 2), ("data", "model"))

    def place(x):
        return lisse.device_put(x, NamedSharding(mesh, P("model"))) if lisse.is_array(x) else x

    spread = lisse.tree.map(place, model)
    ids, mask = lisse.device_put((IDS, MASK), NamedSharding(mesh, P("data")))
    expected, result = np.asarray(model(IDS, MASK))[MASK], spread(ids, mask)
    assert result.sharding.spec[0] == "data"
    assert_close(np.asarray(result)[MASK], expected)
    assert_close(np.asarray(spread(IDS, MASK))[MASK], expected)
    spread.save_pretrained(tmp_path)
    assert lisse.tree_equal(models.from_pretrained(tmp_path), model)


def test_a_replaced_head_is_saved_with_its_labels(tmp_path):
    model = lisse.tree_at(lambda m: m.head.output, tiny(DISTILBERT), nn.Linear(16, 5, key=KEY))
    model.save_pretrained(tmp_path)
    back = models.from_pretrained(tmp_path)
    assert len(back.config.labels) == 5
    assert_close(back(IDS), model(IDS))


def test_parts_keep_their_classes():
    class Doubled(nn.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    model = lisse.tree_at(lambda m: m.base.blocks[1].mlp.up, tiny(GPT2), Doubled(16, 64, key=KEY))
    with pytest.raises(errors.TreeError, match=r"model\.base\.blocks\[1\]\.mlp\.up .*Linear.*Doubled"):
        model(IDS)


@pytest.mark.parametrize(
    ("where", "new", "message"),
    [
        (lambda m: m.base.blocks, lambda old: old[:1], r"'model\.layers\.\*'"),
        (lambda m: m.base.norm.weight, lambda old: old[:3], r"'model\.norm\.weight' is f32\[3\]"),
        (lambda m: m.base.norm, lambda _: nn.RMSNorm(16, 0.5, use_bias=False), r"'model\.norm\.\*' has an eps of 0.5"),
        (
            lambda m: m.head.output,
            lambda _: nn.Linear(16, 30, key=KEY),
            r"no place for this model's head\.output\.bias",
        ),
    ],
)
def test_a_model_that_its_config_does_not_describe_is_not_saved(where, new, message, tmp_path):
    with pytest.raises(errors.ValueError, match=message):
        lisse.tree_at(where, tiny(LLAMA), replace_fn=new).save_pretrained(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        (GPT2, {"input_ids": IDS + 1}, errors.IndexError, "30"),
        (GPT2, {"input_ids": IDS * 0 - 1}, errors.IndexError, "-1"),
        (GPT2, {"input_ids": IDS * 1.0}, errors.DTypeError, "token ids"),
        (GPT2, {"input_ids": np.tile(IDS, 2)}, errors.ShapeError, "12 positions, but got 16"),
        (GPT2, {"input_ids": IDS[:, :0]}, errors.ShapeError, "one or more"),
        (GPT2, {"input_ids": IDS, "attention_mask": MASK.T}, errors.ShapeError, "attention_mask"),
        (GPT2, {"input_ids": IDS, "attention_mask": ~MASK * -1e9}, errors.ValueError, "1 for a token"),
        (GPT2, {}, errors.ValueError, "input_ids"),
        (DISTILBERT, {"input_ids": IDS, "token_type_ids": IDS}, errors.ValueError, "token_type_ids"),
        (VIT, {"pixel_values": PICTURES[..., :7]}, errors.ShapeError, r"\[\.\.\., 3, 8, 8\]"),
        (RESNET, {"pixel_values": PICTURES.transpose(0, 2, 3, 1)}, errors.ShapeError, "3, height, width"),
        (RESNET, {"pixel_values": PICTURES.astype(np.uint8)}, errors.DTypeError, "floats"),
    ],
)
def test_bad_inputs(name, arguments, error, message):
    with pytest.raises(error, match=message):
        tiny(name)(**arguments)


# ---- Configs and folders


def test_a_config_speaks_of_every_family_alike(folder):
    config = tiny(LLAMA, max_position_embeddings=12.0).config
    sizes = config.num_layers, config.num_heads, config.num_kv_heads, config.head_size, config.context_length
    assert sizes == (2, 2, 1, 8, 12) and config.is_causal_lm and config.intermediate_size == 24
    assert tiny(DISTILBERT).config.id2label == {0: "non", 1: "sûr"}
    (folder / "generation_config.json").write_text('\ufeff{\r\n"eos_token_id": [7, 9]}', encoding="utf-8")
    models.from_pretrained(folder).save_pretrained(folder / "copy")
    assert models.from_pretrained(folder / "copy").config.stop_tokens == (7, 9)


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        (GPT2, {"architectures": ["T5Model"], "model_type": "t5"}, "T5Model"),
        (GPT2, {"architectures": ["GPT2DoubleHeadsModel"]}, "GPT2DoubleHeadsModel"),
        (GPT2, {"architectures": None, "model_type": "gpt2"}, "architectures"),
        (GPT2, {"model_type": "llama"}, "model_type"),
        (GPT2, {"add_cross_attention": True}, "add_cross_attention"),
        (GPT2, {"activation_function": "xielu"}, "activation_function.*xielu"),
        (GPT2, {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        (GPT2, {"num_attention_heads": 3}, "num_attention_heads"),
        (GPT2, {"num_hidden_layers": 10**12}, "num_hidden_layers"),
        (GPT2, {"vocab_size": "30"}, "vocab_size"),
        (GPT2, {"vocab_size": 30.5}, "vocab_size"),
        (LLAMA, {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        (LLAMA, {"rope_scaling": {"type": "longrope"}}, "rope_scaling.type.*longrope"),
        (LLAMA, {"rope_scaling": {"rope_type": "linear"}}, r"rope_scaling\.factor"),
        (LLAMA, {"rope_parameters": {"mrope_section": [2, 2]}}, "mrope_section"),
        (LLAMA, {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        (LLAMA, {"is_causal": False}, "is_causal"),
        (LLAMA, {"num_key_value_heads": 3}, "num_key_value_heads"),
        (QWEN2, {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}, "use_sliding_window"),
        (BERT, {"position_embedding_type": "relative_key"}, "position_embedding_type.*relative_key"),
        (BERT, {"is_decoder": True}, "is_decoder"),
        (VIT, {"patch_size": 9}, "patch_size"),
        (RESNET, {"layer_type": "preactivation"}, "layer_type"),
        (RESNET, {"depths": [1, 1]}, "depths"),
    ],
)
def test_what_is_not_implemented_is_named(name, options, named):
    with pytest.raises(errors.ValueError, match=named):
        tiny(name, **options)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"a": ' * 100_000, '{"a": "\udcff"}'], ids=range(5))
def test_a_damaged_config(folder, text):
    (folder / "config.json").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(errors.ValueError, match=r"un modèle/config\.json"):
        models.from_pretrained(folder)


NAME = "transformer.h.1.mlp.c_fc.weight"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda all: {k: x for k, x in all.items() if k != NAME}, f"no tensor '{NAME}'"),
        (lambda all: all | {NAME: all[NAME].T}, rf"{NAME}.*\[64,16\].*\[16,64\]"),
        (lambda all: all | {NAME: all[NAME].astype("int8")}, f"{NAME}.*floats"),
        (lambda all: all | {"transformer.h.2.ln_1.bias": all[NAME]}, r"h\.2\.ln_1\.bias.*no place"),
        (lambda all: all | {"lm_head.bias": all[NAME]}, r"lm_head\.bias.*no place"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(folder, change, message):
    edit_tensors(folder, change)
    with pytest.raises(errors.FileError, match=message):
        models.from_pretrained(folder, key=KEY)


def test_a_new_head_needs_a_key(tmp_path):
    first = tiny(DISTILBERT)
    first.save_pretrained(tmp_path)
    with pytest.raises(errors.FileError, match=r"'classifier\.weight'.*\[2,16\].*\[7,16\]"):
        models.from_pretrained(tmp_path, num_labels=7)
    model = models.from_pretrained(tmp_path, num_labels=7, key=KEY)
    assert model(IDS).shape == (4, 7) and lisse.tree_equal(
        (model.base, model.head.pooler), (first.base, first.head.pooler)
    )
    bare = models.from_pretrained(tmp_path, architecture="AutoModel")
    assert_close(bare(IDS), first.outputs(IDS)["last_hidden_state"])
    bare.save_pretrained(tmp_path / "bare")
    with pytest.raises(errors.ValueError, match=r"DistilBertModel has no labels(?s:.*)ForSequenceClassification"):
        models.from_pretrained(tmp_path / "bare", num_labels=7, key=KEY)


def test_shards(folder):
    split_into_shards(folder)
    assert lisse.tree_equal(models.from_pretrained(folder), tiny(GPT2))
    assert {x.dtype for x in arrays_of(models.from_pretrained(folder, "float16"))} == {np.dtype("float16")}
    (folder / "part [1].safetensors").rename(folder.parent / "outside")
    with pytest.raises(errors.FileError, match=r"part \[1\]"):
        models.from_pretrained(folder)
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"w": "../outside"}}')
    with pytest.raises(errors.ValueError, match="same folder"):
        models.from_pretrained(folder)


def test_what_is_not_a_model(folder):
    with pytest.raises(errors.FileError, match="no folder"):
        models.from_pretrained(folder / "absent")
    with pytest.raises(errors.FileError, match="is a file"):
        models.from_pretrained(str(folder / "config.json"))
    with pytest.raises(errors.DTypeError, match="int8"):
        models.from_pretrained(folder, "int8")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(errors.FileError, match="never unpickles"):
        models.from_pretrained(folder)


@pytest.fixture
def downloads(folder, tmp_path_factory, monkeypatch):
    """A Hub that has `folder` as someone/tiny. Gives the revision and the new files of each request to it."""
    snapshot, asked = tmp_path_factory.mktemp("commit"), []

    def snapshot_download(name, revision, allow_patterns, tqdm_class):
        if name != "someone/tiny":
            raise OSError("404 Client Error")
        wanted = {path.name for pattern in allow_patterns for path in folder.glob(pattern)}
        asked.append(("pinned" if revision == snapshot.name else revision, wanted - set(os.listdir(snapshot))))
        for each in wanted:
            shutil.copy(folder / each, snapshot)
        return str(snapshot)

    monkeypatch.setitem(sys.modules, "huggingface_hub", types.SimpleNamespace(snapshot_download=snapshot_download))
    monkeypatch.setitem(sys.modules, "huggingface_hub.utils", types.SimpleNamespace(tqdm=object))
    return asked


def test_the_hub_is_asked_only_for_what_is_needed(folder, downloads):
    split_into_shards(folder)
    (folder / "pytorch_model.bin").touch()
    for _ in range(2):
        assert lisse.tree_equal(models.from_pretrained("someone/tiny", revision="v2"), tiny(GPT2))
    small = {path.name for path in folder.glob("*.json")}
    assert downloads == [("v2", small), ("pinned", {"part [0].safetensors", "part [1].safetensors"}), ("v2", set())]


def test_no_weight_is_downloaded_for_a_config_that_is_refused(folder, downloads):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"architectures": ["GPT2DoubleHeadsModel"]}))
    with pytest.raises(errors.ValueError, match="GPT2DoubleHeadsModel"):
        models.from_pretrained("someone/tiny")
    assert all(name.endswith(".json") for _, names in downloads for name in names)
    assert models.from_pretrained("someone/tiny", architecture="AutoModel").config.architecture == "GPT2Model"


@pytest.mark.usefixtures("downloads")
def test_a_name_that_cannot_be_had(monkeypatch):
    with pytest.raises(errors.FileError, match=r"(?s)someone/else.*404"):
        models.from_pretrained("someone/else")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModuleNotFoundError, match=r"no folder 'someone/tiny'.*lisse\[hub\]"):
        models.from_pretrained("someone/tiny")


# ---- lisse inspect


def test_inspect_lists_a_model_over_its_shards(folder, capsys):
    split_into_shards(folder)
    assert main(["inspect", str(folder)]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [NAME, "f32[16,64]", "1,024", "4.1", "kB"] in rows
    arrays = arrays_of(tiny(GPT2))
    assert rows[-1][:4] == ["total", str(len(arrays)), "arrays", f"{sum(x.size for x in arrays):,}"]
    assert main(["inspect", str(folder), "--depth", "2"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 6


def test_inspect_lists_a_file_and_says_what_is_wrong_with_one(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", **{"x.10": np.zeros(3), "x.2": np.int8(1), "y\033": np.zeros(0)})
    assert main(["inspect", str(tmp_path / "a.npz")]) == 0
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert rows[1:4] == [["x.2", "i8[]"], ["x.10", "f64[3]"], ["y\\x1b", "f64[0]"]]
    (tmp_path / "text").write_text("no tensors here")
    for source in (tmp_path / "text", tmp_path, "absent.safetensors"):
        assert main(["inspect", str(source)]) == 1
        assert str(source) in capsys.readouterr().err


def test_the_floats_that_only_python_writes_in_json_are_kept(tmp_path):
    extras = {"limits": [-np.inf, np.inf, {"best": np.nan}], "note": 'NaN, \\" Infinity'}
    tiny(GPT2).save_pretrained(tmp_path / "a")
    file = tmp_path / "a" / "config.json"
    config = json.loads(file.read_text())
    file.write_text(json.dumps(config | extras))
    model = models.from_pretrained(tmp_path / "a")
    model.save_pretrained(tmp_path / "b")
    saved = json.loads((tmp_path / "b" / "config.json").read_text())
    np.testing.assert_equal({key: saved[key] for key in extras}, extras)
    np.testing.assert_equal(model.config.limits, extras["limits"])
    for text, message in [
        (json.dumps(config | {"layer_norm_epsilon": np.nan}), 'layer_norm_epsilon" is NaN'),
        (json.dumps(config | {"activation_function": np.inf}), "is Infinity .*must be a string"),
        ("{NaN : 1}", "not valid JSON"),
        ('{"a": -NaN}', "not valid JSON"),
    ]:
        file.write_text(text)
        with pytest.raises(errors.ValueError, match=message):
            models.from_pretrained(tmp_path / "a")
