"""Starts an engine's server on loopback, as its user would, and talks to it."""

import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import tokendraw

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Once upon a time"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, port, log_path):
        self.address, self.log_path = f"http://127.0.0.1:{port}", log_path

    def post(self, route, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.address + route, json.dumps(body).encode(), headers)
        try:
            with _DIRECT.open(request, timeout=300) as response:
                return json.load(response)
        except OSError as error:
            cause = error.read().decode() if isinstance(error, urllib.error.HTTPError) else error
            raise AssertionError(f"{cause}\n{self.log()[-5000:]}") from None

    def get(self, route):
        with _DIRECT.open(self.address + route, timeout=30) as response:
            return response.read().decode()

    def is_ready(self):
        try:
            self.get("/health")
        except OSError:
            return False
        return True

    def log(self):
        return self.log_path.read_text(errors="replace")

    def last_words(self):
        """A worker's error can come long before the end of the log."""
        own = [line for line in self.log().splitlines() if "tokendraw" in line]
        return "\n".join([*own[-20:], self.log()[-5000:]])


@contextlib.contextmanager
def serve(command, **environment):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            server, deadline = Server(port, Path(log.name)), time.monotonic() + 400
            while not server.is_ready():
                is_starting = process.poll() is None and time.monotonic() < deadline
                assert is_starting, f"the server did not start:\n{server.last_words()}"
                time.sleep(0.2)
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def with_package(folder, name, version, entry_points=""):
    """A PYTHONPATH on which this package seems to be installed."""
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(entry_points)
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


@functools.cache
def smollm2():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(SMOLLM2)


def smollm2_folder():
    from huggingface_hub import snapshot_download

    return snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def prompt_ids(text=PROMPT):
    return smollm2()[1].encode(text)


def predict(prompt, count, first_step, options):
    """What tokendraw draws from SmolLM2. No engine's own generator gives these tokens, so a server
    that does has called tokendraw, with these options."""
    import torch

    output = []
    for step in range(first_step, first_step + count):
        with torch.no_grad():
            logits = smollm2()[0](torch.tensor([prompt + output])).logits[0, -1]
        result = tokendraw.sample(logits, prompt=prompt, history=output, step=step, **options)
        output.append(int(result.tokens))
        options = options | {
            "mirostat_mu": result.mirostat_mu,
            "adaptive_mean": result.adaptive_mean,
        }
    return output
