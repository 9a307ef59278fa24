"""Tiny random models of every family and head, written by transformers, run by both, and written back."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import lisse
import lisse.numpy as jnp
from lisse import errors, models, nn
from lisse.generate import Tokenizer

sys.path.append(str(Path(__file__).parents[1] / "python"))
write_tokenizer = importlib.import_module("tiny_models").write_tokenizer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.set_num_threads(1)

TEXT = {"vocab_size": 50, "max_position_embeddings": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BLOCKS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TINY = {
    "GPT2": TEXT | BLOCKS,
    "Llama": TEXT | BLOCKS | {"intermediate_size": 40, "num_key_value_heads": 2},
    "Qwen2": TEXT | BLOCKS | {"intermediate_size": 40, "num_key_value_heads": 2},
    "Bert": TEXT | BLOCKS | {"intermediate_size": 40},
    "DistilBert": TEXT | BLOCKS | {"hidden_dim": 40},
    "ViT": BLOCKS | {"intermediate_size": 40, "image_size": 12, "patch_size": 4},
    "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 1]},
}
TASKS = ["Model", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
CLASSES = [
    *(family + task for family in ("GPT2", "Llama", "Qwen2", "Bert", "DistilBert") for task in TASKS),
    *("GPT2LMHeadModel", "LlamaForCausalLM", "Qwen2ForCausalLM", "BertForMaskedLM", "DistilBertForMaskedLM"),
    *("BertForPreTraining", "BertForNextSentencePrediction", "BertForMultipleChoice", "DistilBertForMultipleChoice"),
    *("ViTModel", "ViTForImageClassification", "ResNetModel", "ResNetForImageClassification"),
]
LENGTHS = np.array([9, 4, 7])


def family_of(name):
    return next(family for family in TINY if name.startswith(family))


def tiny(name, **options):
    """transformers starts biases at 0 and norms at 1, which would hide mistakes."""
    family = family_of(name)
    labels = {} if name.endswith("QuestionAnswering") else {"num_labels": 3}
    torch.manual_seed(0)
    model = getattr(transformers, name)(getattr(transformers, f"{family}Config")(**TINY[family] | labels | options))
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if key.endswith("running_var") else tensor.add_(0.15 * torch.randn_like(tensor))
    return model.eval()


def inputs_for(name, length=9):
    rng = np.random.default_rng(0)
    if family_of(name) in ("ViT", "ResNet"):
        return {"pixel_values": rng.normal(size=(2, 3, 12, 12)).astype(np.float32)}
    mask = (np.arange(length) < LENGTHS[:, None] + length - 9).astype(np.int64)
    inputs = {"input_ids": rng.integers(1, 50, mask.shape) * mask, "attention_mask": mask}
    if name.startswith("Bert"):
        inputs["token_type_ids"] = rng.integers(0, 2, mask.shape)
    return {key: x[None] for key, x in inputs.items()} if name.endswith("MultipleChoice") else inputs


def run(peer, inputs):
    with torch.no_grad():
        outputs = peer(**{key: torch.from_numpy(x) for key, x in inputs.items()})
    return {key: x.float().numpy() for key, x in outputs.items() if isinstance(x, torch.Tensor)}


def assert_close(ours, theirs, inputs, tolerance=2e-5):
    ours, mask = np.asarray(ours, np.float32), inputs.get("attention_mask")
    assert ours.shape == theirs.shape
    if mask is not None and ours.shape[: mask.ndim] == mask.shape:
        ours, theirs = ours[mask == 1], theirs[mask == 1]
    assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


def assert_agrees(folder, peer, inputs=None, **options):
    inputs = inputs or inputs_for(type(peer).__name__)
    model = models.from_pretrained(folder, **options)
    assert_close(model(**inputs), next(iter(run(peer, inputs).values())), inputs)
    return model


def reloaded(model, folder):
    model.save_pretrained(folder)
    peer, report = getattr(transformers, model.config.architecture).from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return peer


def rewrite_config(folder, drop=(), **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if k not in drop} | changes))


def rewrite_tensors(folder, change):
    tensors = change(safetensors.torch.load_file(folder / "model.safetensors"))
    safetensors.torch.save_file({k: x.clone() for k, x in tensors.items()}, folder / "new", {"format": "pt"})
    (folder / "new").replace(folder / "model.safetensors")


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_computes_alike_and_goes_back(name, tmp_path):
    peer, inputs = tiny(name), inputs_for(name)
    peer.save_pretrained(tmp_path / "theirs")
    model = assert_agrees(tmp_path / "theirs", peer)
    ours, theirs = model.outputs(**inputs), run(peer, inputs)
    assert list(ours)[: len(theirs)] == list(theirs)
    for key, expected in theirs.items():
        assert_close(ours[key], expected, inputs)

    back = reloaded(model, tmp_path / "ours").state_dict()
    assert all(torch.equal(back[key], tensor) for key, tensor in peer.state_dict().items())
    count = sum(x.numel() for x in peer.parameters()) + sum(
        x.numel() for k, x in peer.named_buffers() if "running" in k
    )
    assert sum(x.size for x in lisse.tree.leaves(model) if lisse.is_array(x)) == count


def rope(kind, **options):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, "factor": 4.0, **options}}


TRAINED = {"original_max_position_embeddings": 8}
OPTIONS = [
    ("GPT2LMHeadModel", {"scale_attn_by_inverse_layer_idx": True, "n_inner": 24, "tie_word_embeddings": False}),
    ("GPT2LMHeadModel", {"scale_attn_weights": False, "reorder_and_upcast_attn": True, "layer_norm_epsilon": 0.1}),
    ("LlamaForCausalLM", {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 12}),
    ("LlamaForCausalLM", {"num_key_value_heads": 1, "rms_norm_eps": 0.1, "pretraining_tp": 2}),
    ("LlamaForCausalLM", rope("linear")),
    ("LlamaForCausalLM", rope("dynamic") | {"max_position_embeddings": 6}),
    ("LlamaForCausalLM", rope("dynamic")),
    ("LlamaForCausalLM", rope("llama3", low_freq_factor=0.1, high_freq_factor=1.0, **TRAINED)),
    ("LlamaForCausalLM", rope("yarn", **TRAINED)),
    ("LlamaForCausalLM", rope("yarn", beta_fast=1.0, beta_slow=0.1, truncate=False, attention_factor=1.3, **TRAINED)),
    ("Qwen2ForCausalLM", rope("yarn", mscale=2.0, mscale_all_dim=0.5) | {"tie_word_embeddings": True}),
    ("Qwen2ForCausalLM", {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 2}),
    ("BertForMaskedLM", {"tie_word_embeddings": False, "layer_norm_eps": 0.1, "hidden_act": "relu"}),
    ("DistilBertForMaskedLM", {"tie_word_embeddings": False, "sinusoidal_pos_embds": True, "activation": "relu"}),
    ("ViTModel", {"qkv_bias": False, "image_size": [12, 12], "patch_size": [5, 3], "pooler_output_size": 5}),
    ("ResNetModel", {"layer_type": "basic", "downsample_in_first_stage": True, "hidden_act": "silu"}),
    ("ResNetModel", {"downsample_in_bottleneck": True, "hidden_act": "silu"}),
    *(
        ("BertModel", {"hidden_act": name})
        for name in ("gelu_fast", "gelu_accurate", "quick_gelu", "relu2", "leaky_relu", "hardswish", "mish")
    ),
]


@pytest.mark.parametrize(("name", "options"), OPTIONS)
def test_options(name, options, tmp_path):
    peer = tiny(name, **options)
    peer.save_pretrained(tmp_path)
    model = assert_agrees(tmp_path, peer)
    assert_agrees(tmp_path, reloaded(model, tmp_path))


@pytest.mark.parametrize("type_key", ["type", "rope_type"])
def test_the_spellings_of_transformers_4(type_key, tmp_path):
    peer = tiny("LlamaForCausalLM", **rope("linear"))
    peer.save_pretrained(tmp_path)
    old = {"rope_theta": 100, "rope_scaling": {type_key: "linear", "factor": 4}, "torch_dtype": "float32"}
    rewrite_config(tmp_path, drop=["rope_parameters", "dtype", "head_dim", "mlp_bias", "attention_bias"], **old)
    rewrite_tensors(tmp_path, lambda x: x | {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)})
    assert_agrees(tmp_path, peer)


def test_old_names_of_tensors_and_those_of_other_heads(tmp_path):
    tiny("BertForPreTraining").save_pretrained(tmp_path)
    rewrite_config(tmp_path, architectures=["BertForMaskedLM"], position_embedding_type="absolute")
    peer = transformers.BertForMaskedLM.from_pretrained(tmp_path)

    def as_of_old(tensors):
        tensors["bert.embeddings.position_ids"] = torch.arange(32)[None]
        tensors["cls.predictions.decoder.weight"] = tensors["bert.embeddings.word_embeddings.weight"]
        tensors["cls.predictions.decoder.bias"] = tensors["cls.predictions.bias"]
        return {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x for k, x in tensors.items()}

    rewrite_tensors(tmp_path, as_of_old)
    assert assert_agrees(tmp_path, peer).head.output is None


def test_the_names_that_vit_has_in_memory(tmp_path):
    peer = tiny("ViTForImageClassification")
    peer.save_pretrained(tmp_path)
    rewrite_tensors(tmp_path, lambda _: peer.state_dict())
    assert_agrees(tmp_path, peer)


@pytest.mark.parametrize(
    "name", ["GPT2LMHeadModel", "LlamaForCausalLM", "BertForMaskedLM", "ViTForImageClassification"]
)
def test_with_and_without_the_base_prefix(name, tmp_path):
    peer = tiny(name)
    peer.save_pretrained(tmp_path)
    assert_agrees(tmp_path, peer.base_model, architecture="AutoModel")
    rewrite_tensors(tmp_path, lambda x: {k.removeprefix(peer.base_model_prefix + "."): v for k, v in x.items()})
    assert_agrees(tmp_path, peer)


def test_a_tied_tensor_under_either_name_or_two_that_differ(tmp_path):
    peer = tiny("GPT2LMHeadModel")
    peer.save_pretrained(tmp_path)
    rewrite_tensors(tmp_path, lambda x: {k.replace("transformer.wte", "lm_head"): v for k, v in x.items()})
    assert assert_agrees(tmp_path, peer).head.output is None
    rewrite_tensors(tmp_path, lambda x: x | {"transformer.wte.weight": x["lm_head.weight"].flip(0)})
    assert assert_agrees(tmp_path, transformers.GPT2LMHeadModel.from_pretrained(tmp_path)).head.output is not None


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "Qwen2ForCausalLM", "ResNetForImageClassification"])
def test_shards_of_bfloat16(name, tmp_path):
    tiny(name).bfloat16().save_pretrained(tmp_path / "shards", max_shard_size="2KB")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    peer, inputs = (
        getattr(transformers, name).from_pretrained(tmp_path / "shards", dtype=torch.float32),
        inputs_for(name),
    )
    assert_agrees(tmp_path / "shards", peer)
    narrow = models.from_pretrained(tmp_path / "shards", "auto")
    assert narrow(**inputs).dtype == jnp.bfloat16
    assert_close(narrow(**inputs), run(peer, inputs)["logits"], inputs, 8 * 2.0**-8)
    assert reloaded(narrow, tmp_path / "back").dtype == torch.bfloat16


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "LlamaForSequenceClassification", "BertForSequenceClassification"])
def test_padding_on_the_left_and_within(name, tmp_path):
    peer, inputs = tiny(name), inputs_for(name)
    peer.save_pretrained(tmp_path)
    inputs = {key: x[:, ::-1].copy() for key, x in inputs.items()}
    inputs["attention_mask"][0, 3] = 0
    model = assert_agrees(tmp_path, peer, inputs)
    assert_close(lisse.jit(lambda m, x: m(**x))(model, inputs), run(peer, inputs)["logits"], inputs)
    assert_agrees(tmp_path, peer, inputs | {"position_ids": np.maximum(inputs["attention_mask"].cumsum(1) - 1, 0)})


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "Qwen2ForCausalLM", "BertForMaskedLM", "ResNetModel", "ViTModel"])
def test_gradients(name, tmp_path):
    peer, inputs = tiny(name), inputs_for(name)
    peer.save_pretrained(tmp_path)
    model = models.from_pretrained(tmp_path)
    weights = np.random.default_rng(1).normal(size=model(**inputs).shape).astype(np.float32)
    weights *= inputs["attention_mask"][..., None] if "attention_mask" in inputs else 1
    (peer(**{key: torch.from_numpy(x) for key, x in inputs.items()})[0] * torch.from_numpy(weights)).sum().backward()
    # Gradients have the model's form, so they can take its way back to transformers' names.
    grads = reloaded(lisse.grad(lambda m: (m(**inputs) * weights).sum())(model), tmp_path / "grads").state_dict()
    theirs = {key: x.grad for key, x in peer.named_parameters() if x.grad is not None}
    largest = max(x.abs().max() for x in theirs.values())
    assert all((grads[key] - x).abs().max() <= 2e-5 * largest for key, x in theirs.items())


def test_a_new_head_with_lora_goes_to_transformers(tmp_path):
    tiny("BertForMaskedLM").save_pretrained(tmp_path)
    options = {"architecture": "AutoModelForSequenceClassification", "num_labels": 5}
    with pytest.raises(errors.FileError, match=r"no tensor 'bert\.pooler\.dense\.weight'"):
        models.from_pretrained(tmp_path, **options)
    model = models.from_pretrained(tmp_path, **options, key=lisse.random.key(0))
    model = nn.add_lora(model, 2, where="attention", key=lisse.random.key(1))
    model = lisse.tree.map(lambda x, chosen: x + 0.1 if chosen else x, model, lisse.select(model, nn.LoRA))
    peer, inputs = reloaded(model, tmp_path / "tuned"), inputs_for("Bert")
    assert peer.config.num_labels == 5
    assert_close(model(**inputs), run(peer, inputs)["logits"], inputs)


def test_a_chat_has_the_tokens_that_transformers_gives(tmp_path):
    write_tokenizer(tmp_path)
    ours, peer = Tokenizer.from_pretrained(tmp_path), transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    chat = [{"role": "system", "content": "l'été"}, {"role": "user", "content": " the 日本語\n"}]
    assert ours.encode_chat(chat) == peer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    assert ours.encode_chat([{"role": "user", "content": "<|end|>"}]).count(peer.eos_token_id) == 1


def test_the_example_lowers_the_held_out_loss(tmp_path):
    tiny("GPT2LMHeadModel", max_position_embeddings=64).save_pretrained(tmp_path)
    words = ["the", "wheel", "goes", "round"]
    (tmp_path / "vocab.txt").write_text("\n".join([*words, "[UNK]", "[CLS]", "[SEP]"]))
    (tmp_path / "text").write_text(" ".join(words * 200))
    example = Path(__file__).parents[2] / "examples/finetune_lora.py"
    command = [sys.executable, example, tmp_path / "text", "--model", tmp_path, "--out", tmp_path / "tuned"]
    before, after = map(float, re.findall(r"loss \w+: (\S+)", subprocess.check_output(command, text=True)))
    assert after < before - 0.5
    ids = torch.tensor([[0, 1, 2, 3] * 16])
    assert transformers.GPT2LMHeadModel.from_pretrained(tmp_path / "tuned")(ids, labels=ids).loss < before - 0.5


def test_pairs_of_texts_are_framed_and_cut_as_transformers_does(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n")
    ours, peer = Tokenizer.from_pretrained(tmp_path), transformers.BertTokenizerFast.from_pretrained(tmp_path)
    firsts, seconds = ["a b c a b c", "a", "a b c", "", "c b a c"], ["c", "b c a b c a", "c b a", "a b", "a b c"]
    for length in (None, 5, 6, 8):
        expected = peer(firsts, seconds, padding=True, truncation=length is not None, max_length=length)
        assert {k: v.tolist() for k, v in ours.encode_batch(firsts, length, pairs=seconds).items()} == dict(expected)
