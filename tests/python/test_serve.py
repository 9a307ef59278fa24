"""`lisse serve`, through OpenAI's own client and through plain HTTP."""

import contextlib
import json
import random
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from serve_client import Server, mixed_request, text_of
from tiny_models import greedy, library_tokenizer, write_model

from lisse._command import main

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of plain completions
ENDLESS = {"prompt": "a", "max_tokens": 60_000, "ignore_eos": True}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    model = write_model(folder, "llama", "LlamaForCausalLM", max_position_embeddings=65536)
    reference = library_tokenizer(folder)

    def continued(prompt, count):
        return reference.decode(greedy(model, reference.encode(prompt).ids, count)).rstrip("\ufffd")

    return folder, continued, reference


@pytest.fixture(scope="module")
def server(llama):
    with Server(llama[0], "--name", "org/tiny", "--context", "96") as server:
        yield server


def client_of(server, key="any"):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=server.url, api_key=key, max_retries=0, http_client=http)


def test_completions(server, llama):
    _, continued, reference = llama
    client = client_of(server)
    assert [model.id for model in client.models.list()] == [client.models.retrieve("org/tiny").id] == ["org/tiny"]
    options = {"model": "org/tiny", "prompt": "the quick", "max_tokens": 20, "temperature": 0}
    answer, expected = client.completions.create(**options), continued("the quick", 20)
    assert (answer.choices[0].text, answer.choices[0].finish_reason) == (expected, "length")
    given = len(reference.encode("the quick").ids)
    assert answer.usage.to_dict() == {"prompt_tokens": given, "completion_tokens": 20, "total_tokens": given + 20}

    stop = next(expected[i : i + 2] for i in range(3, 20) if "\ufffd" not in expected[i : i + 2])
    chunks = list(client.completions.create(**options, stop=["never", stop], stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected.partition(stop)[0]
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]

    several = client.completions.create(**options | {"prompt": ["dog", reference.encode("fox").ids]}, n=2, echo=True)
    texts = ["dog" + continued("dog", 20)] * 2 + ["fox" + continued("fox", 20)] * 2
    assert [(choice.index, choice.text) for choice in several.choices] == list(enumerate(texts))


def test_chat(server, llama):
    client = client_of(server)
    options = {"model": "org/tiny", "max_completion_tokens": 15, "temperature": 0}
    expected = llama[1]("<|start|>user\nfox<|end|><|start|>assistant\n", 15)
    answer = client.chat.completions.create(messages=[{"role": "user", "content": "fox"}], **options)
    assert (answer.choices[0].message.role, answer.choices[0].message.content) == ("assistant", expected)
    parts = [{"role": "user", "content": [{"type": "text", "text": "fox"}]}]
    stream = client.chat.completions.create(
        messages=parts, **options, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = stream
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == expected
    assert (last.choices, last.usage) == ([], answer.usage)
    with pytest.raises(openai.BadRequestError, match="no tools"):
        client.chat.completions.create(messages=[{"role": "tool", "content": "1"}], **options)


def test_a_seed_decides_the_samples(server):
    def sample(**seed):
        answer = client_of(server).completions.create(model="tiny", prompt="a", n=2, max_tokens=30, **seed)
        return [choice.text for choice in answer.choices]

    first = sample(seed=-3)
    assert first == sample(seed=-3) != sample(seed=4)
    assert first[0] != first[1]
    assert sample() != sample()


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/completions", b'{"prompt": ', 400, "not valid JSON"),
        pytest.param("/v1/completions", b"[" * 100_000, 400, "not valid JSON", id="nested"),
        ("/v1/completions", b"[]", 400, "JSON object"),
        ("/v1/completions", b'{"prompt": "\\ud800"}', 400, "Unicode"),
        ("/v1/completions", b'{"prompt": "a", "temperature": NaN}', 400, "temperature"),
        ("/v1/completions", {}, 400, "prompt"),
        ("/v1/completions", {"prompt": [1, 10**30]}, 400, "token ids from 0"),
        ("/v1/completions", {"prompt": "a b " * 100, "stream": True}, 400, "context has 96"),
        ("/v1/completions", {"prompt": "a" * 10**6}, 400, "1000000 characters"),
        ("/v1/completions", {"prompt": "a", "max_tokens": 96}, 400, "96 more"),
        ("/v1/completions", {"prompt": "a", "max_tokens": True}, 400, "max_tokens"),
        ("/v1/completions", {"prompt": "a", "stop": [""]}, 400, "stop"),
        ("/v1/completions", {"prompt": "a", "logprobs": 0}, 400, "logprobs"),
        ("/v1/completions", {"prompt": "a", "n": 100}, 400, "100 sequences"),
        ("/v1/completions", {"prompt": "a", "model": "other"}, 404, "org/tiny"),
        ("/v1/chat/completions", {"messages": [{"role": ["user"], "content": "a"}]}, 400, "role"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": [{"image_url": {}}]}]}, 400, "content"),
        ("/v1/embeddings", {"input": "a"}, 400, "only serves"),
        ("/v1/completions", None, 405, "Not Allowed"),
        ("/v2", None, 404, "Not Found"),
    ],
)
def test_a_bad_request_gets_the_error_of_the_protocol(server, path, body, status, words):
    found, answer = server.request(path, body)
    error = json.loads(answer)["error"]
    assert (found, set(error)) == (status, {"message", "type", "param", "code"})
    assert words in error["message"]


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    with server.begin({}, length=10**10) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    assert server.request("/v1/completions", iter([b" " * 2**20] * 5))[0] == 413


def test_a_thousand_mixed_requests(server, llama):
    expected = {
        json.dumps({"prompt": prompt, "max_tokens": count, "temperature": 0}): llama[1](prompt, count)
        for prompt, count in [("the", 3), ("l'été à", 12), ("lazy dog " * 6, 7), ("日本", 9)]
    }
    sampled = {"prompt": "fox", "seed": 1, "top_p": 0.9}
    expected[json.dumps(sampled)] = text_of(server.request("/v1/completions", sampled)[1])

    def resident_after(seeds):
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda seed: mixed_request(server, random.Random(seed), expected), seeds))
        server.wait_for("lisse_requests_running", 0)
        return server.metric("process_resident_memory_bytes")

    warm = resident_after(range(400))
    assert resident_after(range(400, 1400)) - warm < 8 << 20
    assert server.metric('lisse_requests_total{path="/v1/completions",status="499"}') > 50


def test_a_full_queue_and_clients_that_leave(llama):
    with Server(llama[0], "--max-requests", "1", "--max-queue", "1") as server:
        with server.begin(ENDLESS), server.begin(ENDLESS | {"stream": True}):
            server.wait_for("lisse_requests_waiting", 1)
            with pytest.raises(openai.RateLimitError):
                client_of(server).completions.create(model=str(llama[0]), prompt="a")
            assert server.request("/health")[0] == 200
        server.wait_for("lisse_requests_running", 0)
        assert server.request("/v1/completions", {"prompt": "a"})[0] == 200
        assert server.metric("lisse_generated_tokens_total") < 60_000


def test_a_key_and_sigterm(llama):
    with Server(llama[0], "--api-key", "secret") as server:
        with pytest.raises(openai.AuthenticationError):
            client_of(server, "guess").models.list()
        assert server.request("/v1/completions", {"prompt": "a"}, {"authorization": "Bearer é"})[0] == 401
        extra = {"ignore_eos": True, "stream_options": {"include_usage": True}}
        stream = client_of(server, "secret").completions.create(
            model=llama[0].name, prompt="a", max_tokens=500, stream=True, extra_body=extra
        )
        next(stream)
        server.process.terminate()
        assert list(stream)[-1].usage.completion_tokens == 500
        assert server.process.wait(30) == 0


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_embeddings(tmp_path, pooling):
    model = write_model(tmp_path, "bert", "BertForMaskedLM")
    if pooling == "cls":
        (tmp_path / "1_Pooling").mkdir()
        (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    reference = library_tokenizer(tmp_path)
    texts = ["the quick brown fox", "é", "a b " * 20] * 20
    with Server(tmp_path) as server:
        client = client_of(server)
        answer = client.embeddings.create(model=tmp_path.name, input=texts)
        short = client.embeddings.create(model=tmp_path.name, input="é", dimensions=8, encoding_format="float")
        with pytest.raises(openai.BadRequestError, match="context"):
            client.embeddings.create(model=tmp_path.name, input="a b " * 100)
    assert answer.usage.prompt_tokens == sum(len(reference.encode(text).ids) for text in texts)
    for text, item in zip(texts, answer.data, strict=True):
        states = np.asarray(model.outputs(np.array([reference.encode(text).ids], np.int32))["last_hidden_state"][0])
        vector = states.mean(0) if pooling == "mean" else states[0]
        np.testing.assert_allclose(item.embedding, vector / np.linalg.norm(vector), atol=1e-5)
    start = np.array(answer.data[1].embedding[:8])
    np.testing.assert_allclose(short.data[0].embedding, start / np.linalg.norm(start), atol=1e-5)


def test_a_port_in_use_and_a_missing_package(llama, capsys, monkeypatch):
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as taken:
        assert main(["serve", str(llama[0]), "--port", str(taken.getsockname()[1])]) == 1
    assert "in use" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve", str(llama[0])]) == 1
    assert "pip install 'lisse[serve]'" in capsys.readouterr().err
