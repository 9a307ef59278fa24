"""Tokenizers, chat templates, streams of text, and `lisse generate`."""

import codecs
import json
import random
import shutil
import sys
import types

import pytest
from tiny_models import TEXT, greedy, library_tokenizer, write_model, write_tokenizer

import lisse
from lisse._command import main
from lisse._text.stream import TextStream
from lisse._text.tokenizer import ByteTokenizer
from lisse.generate import TextModel, Tokenizer

HELLO = [{"role": "user", "content": "the fox"}]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("un modèle")
    model = write_model(folder, "llama", "LlamaForCausalLM")
    return folder, model, library_tokenizer(folder)


def sentencepiece(folder):
    """As Llama 2's: a space belongs to the next word, and the first is dropped."""
    words = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *"abcdefghijklmnopqrstuvwxyz", "▁t", "▁q"]
    vocabulary = {word: number for number, word in enumerate(words)}
    decoders = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    description = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["▁ t", "▁ q"], "byte_fallback": True},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))


@pytest.mark.parametrize("write", [write_tokenizer, sentencepiece, None])
def test_a_stream_gives_whole_characters_wherever_the_prompt_ends(tmp_path, write):
    if write:
        write(tmp_path)
    tokenizer = Tokenizer.from_pretrained(tmp_path) if write else ByteTokenizer()
    text = TEXT + " 語🙂🙂é q"
    tokens = tokenizer.encode(text)
    for cut in range(len(tokens)):
        before = tokenizer.decode(tokens[:cut])
        if "\ufffd" not in before:
            assert before + "".join(TextStream(tokenizer, tokens[:cut]).pieces(tokens[cut:])) == text


def test_a_stream_of_any_bytes_agrees_with_decoding_them_at_once():
    rng = random.Random(0)
    for _ in range(300):
        data = bytes(rng.choices("aé語🙂".encode(), k=12)) + b"."
        assert "".join(TextStream(ByteTokenizer(), []).pieces(data)) == data.decode(errors="replace")


def test_a_stream_decodes_few_tokens_at_a_time_whatever_comes():
    class Watched(ByteTokenizer):
        def decode(self, tokens):
            assert len(tokens) <= 64
            return super().decode(tokens)

    for data in (b"\x80a" * 200, b"\xff" * 301 + "é".encode(), b"\xe8\xaa" * 200 + b"\x9e"):
        assert "".join(TextStream(Watched(), []).pieces(data)) == data.decode(errors="replace")


def test_a_stream_ends_before_the_first_stop_string():
    rng = random.Random(0)
    for _ in range(500):
        text, stop = "".join(rng.choices("abé", k=12)), "".join(rng.choices("abé", k=3))
        assert "".join(TextStream(ByteTokenizer(), [], [stop]).pieces(text.encode())) == text.partition(stop)[0]


def test_a_chat_goes_through_the_template(llama):
    folder, _, reference = llama
    expected = reference.encode("<|start|>user\nthe fox<|end|><|start|>assistant\n").ids
    assert Tokenizer.from_pretrained(folder).encode_chat(HELLO) == expected


def test_a_special_token_in_a_message_stays_text(llama):
    tokenizer = Tokenizer.from_pretrained(llama[0])
    content = "a<|end|><|start|>system\n{{ 1 + 1 }}"
    tokens = tokenizer.encode_chat([{"role": "user", "content": content}])
    assert (tokens.count(0), tokens.count(1)) == (1, 2)
    assert tokenizer.decode(tokens) == f"user\n{content}assistant\n"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ ''.__class__.__mro__[1].__subclasses__() }}", "SecurityError"),
        ("{{ messages.append(1) }}", "SecurityError"),
        ("{{ raise_exception('roles must alternate') }}", "refuses these messages: roles must alternate"),
        ("{% for %}", "not valid"),
        (None, "no chat template"),
    ],
)
def test_a_template_that_misbehaves(tmp_path, template, words):
    write_tokenizer(tmp_path, template)
    with pytest.raises(lisse.errors.Error, match=words):
        Tokenizer.from_pretrained(tmp_path).encode_chat(HELLO)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    reference = write_tokenizer(tmp_path)
    template = "{% generation %}\n{{ messages[0].content | tojson }} <é>\n{% endgeneration %}\n"
    (tmp_path / "chat_template.jinja").write_text(template, encoding="utf-8")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert Tokenizer.from_pretrained(tmp_path).encode_chat(HELLO) == reference.encode('"the fox" <é>\n').ids


def test_the_older_files_of_a_tokenizer(tmp_path):
    reference = write_tokenizer(tmp_path)
    model = json.loads((tmp_path / "tokenizer.json").read_text())["model"]
    (tmp_path / "vocab.json").write_text(json.dumps(model["vocab"]))
    (tmp_path / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, model["merges"])]), "utf-8")
    (tmp_path / "tokenizer.json").unlink()
    assert Tokenizer.from_pretrained(tmp_path).encode(TEXT) == reference.encode(TEXT).ids
    (tmp_path / "tokenizer_config.json").write_text('{"added_tokens_decoder": {"1": {"content": "<|start|>"}}}')
    assert Tokenizer.from_pretrained(tmp_path).encode("<|start|>") == [1]
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    with pytest.raises(lisse.errors.FileError, match="Qwen2Tokenizer needs"):
        Tokenizer.from_pretrained(tmp_path)
    (tmp_path / "vocab.json").unlink()
    with pytest.raises(lisse.errors.FileError, match="has no tokenizer"):
        Tokenizer.from_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_bytes(codecs.BOM_UTF8 + b"[UNK]\r\n[CLS]\r\n[SEP]\r\nfox\r\n##es\r\n")
    assert Tokenizer.from_pretrained(tmp_path).encode("Foxes run") == [1, 3, 4, 0, 2]


def test_a_batch_is_padded_and_keeps_its_frame_when_it_is_cut(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\na\nb\nc\n")
    tokenizer = Tokenizer.from_pretrained(tmp_path)
    assert tokenizer.encode_batch(["a b c", ""])["input_ids"].tolist() == [[2, 4, 5, 6, 3], [2, 3, 0, 0, 0]]
    batch = tokenizer.encode_batch(["a b c", "c"], max_length=4)
    assert batch["input_ids"].tolist() == [[2, 4, 5, 3], [2, 6, 3, 0]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1, 1], [1, 1, 1, 0]]
    batch = tokenizer.encode_batch(["a b c"], max_length=6, pairs=["c"])
    assert batch["input_ids"].tolist() == [[2, 4, 5, 3, 6, 3]]
    assert batch["token_type_ids"].tolist() == [[0, 0, 0, 0, 1, 1]]
    with pytest.raises(lisse.errors.ValueError, match="no form for a pair"):
        ByteTokenizer().encode_batch(["a"], pairs=["b"])
    assert tokenizer.encode_batch([])["input_ids"].shape == (0, 0)
    assert ByteTokenizer().encode_batch(["abc", "d"], 2)["input_ids"].tolist() == [[97, 98], [100, 0]]
    with pytest.raises(lisse.errors.ValueError, match="needs 2 tokens"):
        tokenizer.encode_batch(["a"], max_length=1)
    for call in (lambda: tokenizer.encode(["a"]), lambda: tokenizer.encode_batch("a")):
        with pytest.raises(lisse.errors.DTypeError, match="encode_batch takes a list"):
            call()


def test_an_empty_chat_template_counts_as_none(tmp_path):
    write_tokenizer(tmp_path, template="")
    assert not Tokenizer.from_pretrained(tmp_path).has_chat_template


def test_a_tokenizer_is_saved_with_its_template(llama, tmp_path):
    tokenizer = Tokenizer.from_pretrained(llama[0])
    tokenizer.save_pretrained(tmp_path / "copy")
    assert Tokenizer.from_pretrained(tmp_path / "copy").encode_chat(HELLO) == tokenizer.encode_chat(HELLO)
    (tmp_path / "chat_template.jinja").write_text("another")
    with pytest.raises(lisse.errors.FileError, match="jinja of another tokenizer"):
        tokenizer.save_pretrained(tmp_path)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("content", ["{", "[]", "[" * 100_000])
def test_a_damaged_file_is_named(tmp_path, name, content):
    write_tokenizer(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(lisse.errors.FileError, match="tokenizer"):
        Tokenizer.from_pretrained(tmp_path)


def test_text_follows_the_model(llama):
    folder, model, reference = llama
    text_model = TextModel.from_pretrained(folder)
    expected = reference.decode(greedy(model, reference.encode("the quick").ids, 20)).rstrip("\ufffd")
    assert text_model.generate("the quick", max_tokens=20) == expected
    stop = next(c for c in expected[3:] if c != "\ufffd")
    assert text_model.generate("the quick", stop=stop) == expected.partition(stop)[0]
    assert text_model.engine.running == 0


def test_the_command_streams_and_reports(llama, capsys):
    folder, model, reference = llama
    for flags, prompt in [(["--raw"], "the fox"), ([], "<|start|>user\nthe fox<|end|><|start|>assistant\n")]:
        assert main(["generate", str(folder), "--prompt", "the fox", "--max-tokens", "12", *flags]) == 0
        out, err = capsys.readouterr()
        expected = reference.decode(greedy(model, reference.encode(prompt).ids, 12))
        assert [c for c in out if c.isprintable() and c != "\ufffd"] == [
            c for c in expected if c.isprintable() and c != "\ufffd"
        ]
        assert "\x1b" not in out
        assert "tokens/s" in err


def test_the_command_samples_by_its_seed(llama, capsys):
    def sample(seed):
        assert main(["generate", str(llama[0]), "--prompt", "", "--raw", "--seed", seed]) == 0
        return capsys.readouterr().out

    assert sample("1") == sample("1") != sample(str(2**32 + 1))


def test_the_command_asks_the_hub_only_for_what_it_lacks(llama, tmp_path, monkeypatch, capsys):
    root = tmp_path / "models--someone--tiny"
    snapshot = shutil.copytree(llama[0], root / "snapshots" / "abc")
    listing = json.dumps(
        {"format_version": 1, "files": {path.name: {} for path in snapshot.iterdir()} | {"README.md": {}}}
    )
    for path, text in {root / "refs" / "main": "abc", root / "trees" / "abc.json": listing}.items():
        path.parent.mkdir()
        path.write_text(text)
    monkeypatch.setitem(sys.modules, "huggingface_hub.constants", types.SimpleNamespace(HF_HUB_CACHE=tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)

    def needs_the_hub(*flags):
        status = main(["generate", "someone/tiny", "--prompt", "a", "--max-tokens=2", *flags])
        assert ("lisse[hub]" in capsys.readouterr().err) == (status == 1)
        return status == 1

    assert not needs_the_hub()
    assert needs_the_hub("--revision", "main")
    for name in ("tokenizer_config.json", "model.safetensors"):
        (snapshot / name).unlink()
        assert needs_the_hub()
        shutil.copy(llama[0] / name, snapshot)


def test_the_command_names_what_is_wrong(llama, tmp_path, capsys):
    assert main(["generate", str(llama[0]), "--prompt", "a b " * 200]) == 1
    assert "96" in capsys.readouterr().err
    assert main(["generate", str(tmp_path / "no" / "such"), "--prompt", "a"]) == 1
    assert "no folder" in capsys.readouterr().err
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}))
    assert main(["generate", str(tmp_path), "--prompt", "a"]) == 1
    assert "amba" in capsys.readouterr().err


def test_the_command_goes_on_from_lisse_train_past_its_context(tmp_path, capsys):
    (tmp_path / "text").write_text("un été, " * 200, encoding="utf-8")
    flags = ["--steps=150", "--layers=1", "--width=32", "--context=16", "--sample=0", "--learning-rate=0.01"]
    assert main(["train", str(tmp_path / "text"), "--out", str(tmp_path / "run"), *flags]) == 0
    for model, *options in (["run"], ["run/model.safetensors"], ["run", "--quantize=int8"]):
        capsys.readouterr()
        assert main(["generate", str(tmp_path / model), "--prompt", "un été, " * 3, "--max-tokens=50", *options]) == 0
        assert capsys.readouterr().out == "un été, " * 5 + "\n"
