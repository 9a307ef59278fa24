"""Folders of small models with random weights, and tokenizers for them."""

import itertools
import json

import numpy as np
import tokenizers

import lisse
from lisse import models

CONTEXT = 96
TEXT = "the quick brown fox jumps over the lazy dog; l'été à Zürich, 日本語のテキスト 🙂"
TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "<|start|>{{ m.role }}\n{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def library_tokenizer(folder):
    """That of the folder, as the installed version of the library gives it."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def byte_letters():
    """GPT-2's letter for each byte: itself if that is visible, and else the next one past Latin-1."""
    spare = itertools.count(256)
    return [chr(byte if chr(byte).isprintable() and byte != 32 else next(spare)) for byte in range(256)]


def write_tokenizer(folder, template=TEMPLATE):
    """Its tokens are bytes and a few merges, so most characters beyond ASCII take several."""
    letters, special = byte_letters(), ["<|end|>", "<|start|>"]
    spelt = [letters[byte] for byte in TEXT.encode()]
    merges = list(dict.fromkeys(zip(spelt[::2], spelt[1::2], strict=False)))[:42]
    vocabulary = {word: number for number, word in enumerate([*special, *letters, *map("".join, merges)])}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": vocabulary[name], "content": name, **flags} for name in special],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))
    config = {
        "eos_token": {"__type": "AddedToken", "content": "<|end|>"},
        "bos_token": "<|start|>",
        "chat_template": template,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return library_tokenizer(folder)


def write_model(folder, model_type, architecture, **values):
    config = {
        "model_type": model_type,
        "architectures": [architecture],
        "vocab_size": write_tokenizer(folder).get_vocab_size(),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": CONTEXT,
        "initializer_range": 0.3,
        "bos_token_id": 1,
        "eos_token_id": 0,
        **values,
    }
    model = models.from_config(config, key=lisse.random.key(0))
    model.save_pretrained(folder)
    return model


def greedy(model, tokens, count):
    """Without the engine or a cache: the model runs on the whole text for each token."""
    text = list(tokens)
    while len(text) < len(tokens) + count:
        padded = np.array([text + [0] * (CONTEXT - len(text))], np.int32)
        text.append(int(np.asarray(model(padded))[0, len(text) - 1].argmax()))
        if text[-1] == 0:
            break
    return text[len(tokens) :]
