"""An unmodified llama-server and llama-cli, stock and with libtokendraw-llama.so preloaded."""

import os
import re
import shutil
import subprocess

import pytest
import tokendraw
from servers import predict, prompt_ids, serve, smollm2

MODEL = os.environ["LLAMA_MODEL"]
PRELOAD = {"LD_PRELOAD": os.environ["LLAMA_PROGRAMS"] + "/libtokendraw-llama.so"}
STORY = "The tide came in and the tide went out: and the tide came in and the tide"
# Both servers are up at once on few cores, so neither may spin. An f32 cache keeps the logits close
# to those of transformers.
FLAGS = ["-m", MODEL, "-c", 1024, "-t", 1, "-ctk", "f32", "-ctv", "f32", "-fa", "off"]


def llama_server(*flags, **environment):
    return serve(["llama-server", *FLAGS, *flags], **environment)


def complete(server, **body):
    body = {"prompt": STORY, "n_predict": 12, "return_tokens": True, "cache_prompt": False, **body}
    return server.post("/completion", body)


def predicted(body, count=12):
    options = tokendraw.from_request(body, "llama.cpp", tokenizer=smollm2()[1])
    return predict(prompt_ids(STORY), count, 0, options)


@pytest.fixture(scope="module")
def servers():
    with llama_server() as stock, llama_server(**PRELOAD) as ours:
        yield stock, ours


GREEDY = [
    {},
    {"temperature": -1},
    {"temperature": 1, "min_p": 2},
    {"repeat_penalty": 2, "repeat_last_n": 0},
    {"repeat_penalty": 1.5, "repeat_last_n": -1, "frequency_penalty": 0.4, "presence_penalty": 1},
    {"dry_multiplier": 3},
    {"dry_multiplier": 3, "dry_penalty_last_n": 0},
    {"dry_multiplier": 3, "dry_base": 0, "dry_sequence_breakers": ["came in", "tide"]},
    {"logit_bias": [[" went", False], [28, 4.0], [10**6, 1]], "ignore_eos": True},
    {"grammar": 'root ::= [0-9]+ "!"'},
    {"json_schema": {"type": "array", "items": {"type": "boolean"}, "minItems": 2}},
    {"mirostat": 2},
]


@pytest.mark.parametrize("body", GREEDY, ids=str)
def test_greedy_matches_stock(servers, body):
    stock, ours = (complete(server, **{"temperature": 0, **body})["tokens"] for server in servers)
    assert ours == stock


SAMPLED = [
    {"temperature": 2},
    {"temperature": 1.5, "top_p": 7, "top_k": 8, "min_p": -1, "repeat_penalty": 1.5},
    {"temperature": 2, "samplers": ["temperature", "top_k", "min_p", "top_p"]},
    {
        "temperature": 2,
        "samplers": "mxtkyp",
        "min_p": 0.001,
        "xtc_probability": 1,
        "typical_p": 0.9,
    },
    {"temperature": 2, "samplers": "pkt", "top_k": 5},
    {"temperature": 2, "samplers": ["top_k", "penalties", "temperature"], "repeat_penalty": 1.5},
    {"temperature": 2, "samplers": "ktdem", "presence_penalty": 1, "dry_multiplier": 0.5},
    {"temperature": 2, "dry_multiplier": 2, "dry_sequence_breakers": ["out:", "\n"]},
    {"temperature": -0.5, "dynatemp_range": 3, "typical_p": 0.9, "min_keep": 3},
    {"temperature": 2, "top_n_sigma": 2, "xtc_probability": 1.5, "xtc_threshold": 0.2},
    {"temperature": 1.2, "mirostat": 2, "mirostat_tau": 3},
    {"temperature": 1.2, "mirostat": 1, "mirostat_tau": 3},
    {"temperature": 2, "samplers": "akt", "top_k": 8, "adaptive_target": 0.2},
]


@pytest.mark.parametrize("body", SAMPLED, ids=str)
def test_sampling_has_stocks_distribution_and_tokendraws_tokens(servers, body):
    body = {"seed": 5, "n_probs": 60, "post_sampling_probs": True, **body}
    stock, ours = (complete(server, **body) for server in servers)
    assert ours["tokens"] == predicted(body, 12)
    theirs, own = (
        {entry["id"]: entry["prob"] for entry in reply["completion_probabilities"][0]["top_probs"]}
        for reply in (stock, ours)
    )
    assert own == pytest.approx(theirs, abs=1e-5)
    # After adaptive-p, stock leaves them in the order of their old probabilities.
    assert list(own) == (
        sorted(theirs, key=theirs.get, reverse=True) if "adaptive_target" in body else list(theirs)
    )
    assert all(step["prob"] > 0 for step in ours["completion_probabilities"])


def test_raw_probabilities(servers):
    stock, ours = (complete(s, temperature=0, n_probs=3) for s in servers)
    assert ours["completion_probabilities"] == stock["completion_probabilities"]


def test_unseeded_requests_differ(servers):
    texts = {complete(servers[1], temperature=5, min_p=0)["content"] for _ in range(3)}
    assert len(texts) > 1


def test_a_grammar_while_sampling(servers):
    text = complete(servers[1], seed=1, temperature=2, grammar="root ::= [0-9]{6}")["content"]
    assert re.fullmatch("[0-9]{6}", text)


@pytest.mark.parametrize(
    "body",
    [
        {"mirostat": 1, "mirostat_tau": 0},
        {"samplers": ["top_k", "top_k"]},
        {"dry_multiplier": -1},
        {"repeat_penalty": 1e-40},
    ],
    ids=str,
)
def test_what_it_cannot_serve_gets_stocks_tokens(servers, body):
    body = {"seed": 3, "temperature": 2, "n_predict": 4, **body}
    assert complete(servers[1], **body)["tokens"] == complete(servers[0], **body)["tokens"]


def test_the_log(servers):
    for _ in range(2):
        complete(servers[1], samplers="kk", n_predict=1)
    assert servers[1].log().count("is sampling for llama.cpp") == 1
    assert servers[1].log().count("no single draw of tokendraw") == 1


def test_a_draft_model():
    flags = ["-md", MODEL, "--spec-type", "draft-simple", "--spec-draft-p-min", 0.3]
    body = {"seed": 2, "temperature": 1.3, "repeat_penalty": 1.2}
    with llama_server(*flags) as server:
        stock = complete(server, temperature=0)
    with llama_server(*flags, **PRELOAD) as server:
        ours, sampled = complete(server, temperature=0), complete(server, **body)
    assert ours["tokens"] == stock["tokens"]
    for name in ("draft_n", "draft_n_accepted"):
        assert ours["timings"][name] == stock["timings"][name] > 0
    assert sampled["tokens"] == predicted(body)


def test_backend_sampling_still_serves():
    body = {"seed": 2, "temperature": 2}
    with llama_server("--backend-sampling", **PRELOAD) as server:
        assert complete(server, **body)["tokens"] == predicted(body)


def run(*command, **environment):
    command, environment = list(map(str, command)), os.environ | environment
    return subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_llama_cli():
    def answer(*flags, **environment):
        done = run("llama-cli", *FLAGS, "-st", "-p", "Name a sea.", "-n", 12, *flags, **environment)
        assert done.stderr.count("is sampling for llama.cpp") == bool(environment)
        return re.search(r"Name a sea\.(.*)\[ Prompt", done.stdout, re.S)[1].split("\b")[-1]

    assert answer("--temp", 0, **PRELOAD) == answer("--temp", 0)
    hot = ("--temp", 3, "--seed", 1)
    assert answer(*hot, **PRELOAD) == answer(*hot, **PRELOAD) != answer(*hot)


def test_a_program_without_a_shared_libllama_stops(tmp_path):
    assert run("true", **PRELOAD).returncode == 0
    done = run(shutil.copy(shutil.which("true"), tmp_path / "llama-server"), **PRELOAD)
    assert done.returncode == 1 and "supports llama.cpp b9222" in done.stderr


def test_other_libraries_still_find_the_next_symbol(tmp_path):
    """Were our dlsym not to pass its caller on, this one would find itself."""
    (tmp_path / "next.c").write_text(
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <unistd.h>\n"
        "int own(void) { return 0; }\n"
        "__attribute__((constructor))\n"
        'static void ask(void) { _exit(dlsym(RTLD_NEXT, "own") ? 1 : 7); }\n'
    )
    library = tmp_path / "next.so"
    subprocess.run(["cc", "-shared", "-fPIC", tmp_path / "next.c", "-o", library], check=True)
    assert run("true", LD_PRELOAD=f"{PRELOAD['LD_PRELOAD']} {library}").returncode == 7
