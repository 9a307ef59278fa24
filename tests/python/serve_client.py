"""`lisse serve` as a process on loopback, and plain clients for it."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import sys
import time


class Server:
    def __init__(self, model, *flags):
        command = [sys.executable, "-m", "lisse", "serve", str(model), "--port", "0", *flags]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        line = next((line for line in self.process.stderr if line.startswith(("serving", "lisse serve"))), "")
        address = re.search(r"http://127\.0\.0\.1:(\d+)/v1", line)
        assert address, line
        self.url, self.port = address[0], int(address[1])

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.terminate()
        try:
            log = self.process.communicate(timeout=30)[1]
        finally:
            self.process.kill()
        assert failure[0] or (self.process.returncode, log) == (0, ""), log

    def request(self, path, body=None, headers=()):
        """The status and the text of the answer."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, dict(headers))
            response = connection.getresponse()
            return response.status, response.read().decode()

    def begin(self, body, length=None):
        """A socket that has sent a request for a completion."""
        data = json.dumps(body).encode()
        client = socket.create_connection(("127.0.0.1", self.port), timeout=120)
        head = f"POST /v1/completions HTTP/1.1\r\nHost: here\r\nContent-Length: {length or len(data)}\r\n\r\n"
        client.sendall(head.encode() + data)
        return client

    def metric(self, name):
        return float(re.search(f"^{re.escape(name)} (.*)$", self.request("/metrics")[1], re.MULTILINE)[1])

    def wait_for(self, name, value):
        deadline = time.monotonic() + 60
        while self.metric(name) != value:
            assert time.monotonic() < deadline, f"{name} never became {value}"
            time.sleep(0.005)


def text_of(answer):
    """That of a completion, streamed or not."""
    if not answer.startswith("data: "):
        return json.loads(answer)["choices"][0]["text"]
    *events, last = answer.removesuffix("\n\n").split("\n\n")
    assert last == "data: [DONE]"
    return "".join(json.loads(event.removeprefix("data: "))["choices"][0]["text"] for event in events)


def mixed_request(server, rng, expected):
    """A good request, a bad one, or one whose client leaves. `expected` has the text for each good body, as JSON."""
    body, text = rng.choice(list(expected.items()))
    body = json.loads(body) | {"stream": rng.random() < 0.5}
    kind = rng.random()
    if kind < 0.6:
        status, answer = server.request("/v1/completions", body)
        assert (status, text_of(answer)) == (200, text)
    elif kind < 0.8:
        bad = rng.choice(
            [b"{", b"\xff", body | {"prompt": "a b " * 5000}, body | {"top_p": 7}, body | {"prompt": [-1]}]
        )
        assert server.request("/v1/completions", bad)[0] == 400
    else:
        with server.begin(body | {"max_tokens": 60}, 10_000 if kind < 0.85 else None) as client:
            if body["stream"] and kind > 0.9:
                client.recv(1)
