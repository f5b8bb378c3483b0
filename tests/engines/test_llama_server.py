"""Stock llama-server, against each way of adding tokendraw that this llama.cpp supports."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokendraw
from servers import predict, prompt_ids, serve, smollm2

MODEL = os.environ["LLAMA_MODEL"]
PRELOAD = {"LD_PRELOAD": os.environ["LLAMA_PROGRAMS"] + "/libtokendraw-llama.so"}
STORY = "The tide came in and the tide went out: and the tide came in and the tide"
# Both servers are up at once on few cores, so neither may spin. An f32 cache keeps the logits close
# to those of transformers.
FLAGS = ["-m", MODEL, "-c", 1024, "-t", 1, "-ctk", "f32", "-ctv", "f32", "-fa", "off"]


WAYS = {
    "preloaded": "llama-server",
    "built in": os.environ.get("LLAMA_BUILT_IN"),
    "static": os.environ.get("LLAMA_STATIC"),
}
IS_NEWEST = bool(WAYS["built in"])


def llama_server(way, *flags, spy="", **environment):
    preloads = f"{spy} {PRELOAD['LD_PRELOAD'] if way == 'preloaded' else ''}".strip()
    return serve(
        [WAYS.get(way, "llama-server"), *FLAGS, *flags], LD_PRELOAD=preloads, **environment
    )


def complete(server, **body):
    body = {"prompt": STORY, "n_predict": 12, "return_tokens": True, "cache_prompt": False, **body}
    return server.post("/completion", body)


def predicted(body, count=12):
    options = tokendraw.from_request(body, "llama.cpp", tokenizer=smollm2()[1])
    return predict(prompt_ids(STORY), count, 0, options)


@pytest.fixture(scope="module", params=[way for way, program in WAYS.items() if program])
def way(request):
    return request.param


@pytest.fixture(scope="module")
def stock():
    with llama_server("stock") as server:
        yield server


@pytest.fixture(scope="module")
def servers(stock, way):
    with llama_server(way) as ours:
        yield stock, ours


# The first token starts the thinking, which is cut off after three more.
BUDGET = {
    "reasoning_budget_start_tag": " went",
    "reasoning_budget_end_tag": " zebra crossing",
    "reasoning_budget_message": "",
    "reasoning_budget_tokens": 3,
}
LAZY_GRAMMAR = {
    "grammar": 'root ::= "went" [0-9]+',
    "grammar_lazy": True,
    "grammar_triggers": [{"type": 2, "value": "went"}],
}
GREEDY = [
    {},
    {"temperature": -1},
    {"temperature": 1, "min_p": 2},
    {"repeat_penalty": 2, "repeat_last_n": 0},
    {"repeat_penalty": 1.5, "repeat_last_n": 999, "frequency_penalty": 0.4, "presence_penalty": 1},
    {"dry_multiplier": 3},
    {"dry_multiplier": 3, "dry_penalty_last_n": 0},
    {"dry_multiplier": 3, "dry_base": 0, "dry_sequence_breakers": ["came in", "tide"]},
    {"logit_bias": [[" went", False], [28, 4.0], [10**6, 1]], "ignore_eos": True},
    {"grammar": 'root ::= [0-9]+ "!"'},
    {"json_schema": {"type": "array", "items": {"type": "boolean"}, "minItems": 2}},
    {"mirostat": 2},
    LAZY_GRAMMAR,
    BUDGET,
    BUDGET | {"grammar": "root ::= [a-y ]+ [a-z ]*"},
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
    # After adaptive-p, stock lists the tokens in the order of their old probabilities.
    assert list(own) == (
        sorted(theirs, key=theirs.get, reverse=True) if "adaptive_target" in body else list(theirs)
    )
    assert all(step["prob"] > 0 for step in ours["completion_probabilities"])


def test_many_survivors(servers):
    body = {"seed": 5, "temperature": 1.5, "top_k": 0, "top_p": 1, "min_p": 1e-6}
    body |= {"n_probs": 3, "post_sampling_probs": True}
    assert complete(servers[1], **body)["tokens"] == predicted(body)


@pytest.mark.parametrize("body", [{}, {"grammar": "root ::= [0-9]+"}, BUDGET], ids=str)
def test_raw_probabilities(servers, way, body):
    def listed(server, field):
        steps = complete(server, temperature=0, n_probs=3, **body)["completion_probabilities"]
        return [entry[field] for step in steps for entry in (step, *step["top_logprobs"])]

    stock, ours = (listed(server, "logprob") for server in servers)
    assert ours == pytest.approx(stock, abs=2e-3)  # stock's float32 sum loses the row's tail
    assert (ours == stock) == (way == "preloaded")
    assert listed(servers[1], "token") == listed(servers[0], "token")


def test_the_budget_and_a_lazy_grammar_take_effect(servers):
    assert "zebra crossing" in complete(servers[1], temperature=0, **BUDGET)["content"]
    text = complete(servers[1], seed=1, logit_bias=[[" went", 9]], **LAZY_GRAMMAR)["content"]
    assert re.fullmatch(" went[0-9]+", text)


@pytest.mark.parametrize(("budget", "message"), [(0, ""), (1, " so then"), (3, ""), (5, " and")])
def test_tokendraws_own_budget_gives_llama_cpps_tokens(stock, budget, message):
    body = BUDGET | {
        "temperature": 0,
        "reasoning_budget_tokens": budget,
        "reasoning_budget_message": message,
    }
    body["prompt"] = "The tide came in and the tide"  # llama.cpp does not look for a start in it
    options = tokendraw.from_request(body, "llama.cpp", tokenizer=smollm2()[1])
    reply = complete(stock, logit_bias=[[" went", 4]], **body)
    options["logit_bias"] = {prompt_ids(" went")[0]: 4}
    assert "zebra" in reply["content"]
    assert reply["tokens"] == predict(prompt_ids(body["prompt"]), 12, 0, options)


def test_a_watermark(way):
    body = {"temperature": 1.3, "repeat_penalty": 1.1, "n_predict": 40, "ignore_eos": True}
    with llama_server(way, TOKENDRAW_WATERMARK_KEY="31337313373") as server:
        first, second = (complete(server, seed=seed, **body)["tokens"] for seed in (1, 2))
        assert "with a watermark" in server.log() and "31337313373" not in server.log()
    assert first != second
    assert all(
        tokendraw.watermark.detect(each, 31337313373).p_value < 1e-5 for each in (first, second)
    )


def test_a_bad_key_stops_the_server(way):
    with (
        pytest.raises(AssertionError, match="KEY must be a whole number") as caught,
        llama_server(way, TOKENDRAW_WATERMARK_KEY="hunter2") as server,
    ):
        complete(server)
    assert "hunter2" not in str(caught.value)


def test_slots_keep_their_own_tokens(servers):
    bodies = [{"seed": seed, **body} for seed, body in enumerate(SAMPLED[:4])]
    with ThreadPoolExecutor(len(bodies)) as clients:
        replies = list(clients.map(lambda body: complete(servers[1], **body), bodies))
    assert len({reply["id_slot"] for reply in replies}) > 1
    assert [reply["tokens"] for reply in replies] == list(map(predicted, bodies))


def test_unseeded_requests_differ(servers):
    texts = {complete(servers[1], temperature=5, min_p=0)["content"] for _ in range(3)}
    assert len(texts) > 1


@pytest.mark.parametrize("body", [{}, {"top_k": 0}, {"top_k": 0, "top_p": 1, "min_p": 0}], ids=str)
def test_a_grammar_gives_the_tokens_of_its_whole_mask(servers, body):
    """As in stock, a first draw is without the grammar. Each draw takes a step."""
    import torch

    model, tokenizer = smollm2()
    texts = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    mask = [bool(re.fullmatch("[a-m0-9]+", text)) for text in texts]
    body = {"seed": 1, "temperature": 2, **body}
    options, expected, step = tokendraw.from_request(body, "llama.cpp"), [], 0
    for _ in range(8):
        with torch.no_grad():
            logits = model(torch.tensor([prompt_ids(STORY) + expected])).logits[0, -1]
        for each in None, mask:
            token, step = (
                int(tokendraw.sample(logits, step=step, mask=each, **options).tokens),
                step + 1,
            )
            if mask[token]:
                break
        expected.append(token)
    grammar = "root ::= [a-m0-9]{200}"
    assert complete(servers[1], grammar=grammar, n_predict=8, **body)["tokens"] == expected


SPY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
const char *llama_sampler_name(void *sampler);
void llama_sampler_apply(void *sampler, size_t *candidates) {
    if (sampler)
        fprintf(stderr, "spy: %s gets %zu\n", llama_sampler_name(sampler), candidates[1]);
    ((void (*)(void *, size_t *))dlsym(RTLD_NEXT, "llama_sampler_apply"))(sampler, candidates);
}
"""


def compiled(folder, source):
    (folder / "own.c").write_text(source)
    subprocess.run(
        ["cc", "-shared", "-fPIC", folder / "own.c", "-o", folder / "own.so"], check=True
    )
    return folder / "own.so"


@pytest.mark.parametrize("way", ["stock", "preloaded", "built in"][: 2 + IS_NEWEST])
def test_no_row_of_candidates_is_filled(way, tmp_path):
    def sizes_for(server, name, **body):
        start = len(server.log())
        assert len(complete(server, seed=1, **body)["tokens"]) == 12
        return list(map(int, re.findall(rf"spy: {name} gets (\d+)", server.log()[start:])))

    with llama_server(way, spy=compiled(tmp_path, SPY)) as server:
        chain, grammar = (
            sizes_for(server, "chain"),
            sizes_for(server, "grammar", grammar="root ::= [a-s ]{200}"),
        )
    if way == "stock":
        assert chain == [49152] * 12 and max(grammar) == 49152
    else:
        assert max(chain, default=0) <= 1 < max(grammar) and sum(grammar) < 49152
        assert bool(chain) == (way == "preloaded")  # the built-in draws for all slots at once


@pytest.mark.parametrize(
    "body",
    [
        {"mirostat": 1, "mirostat_tau": 0},
        {"samplers": ["top_k", "top_k"]},
        {"dry_multiplier": -1},
        {"repeat_penalty": 3e-39},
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
    assert len(re.findall("no single draw of tokendraw|name one twice", servers[1].log())) == 1


def test_the_reply_has_the_seed(servers):
    assert complete(servers[1], seed=77, n_predict=1)["generation_settings"]["seed"] == 77


DRAFTING = ["-md", MODEL, "--spec-type", "draft-simple", "--spec-draft-p-min", 0.3]


@pytest.fixture(scope="module")
def drafted_by_stock():
    with llama_server("stock", *DRAFTING) as server:
        return complete(server, temperature=0)


def test_a_draft_model(way, drafted_by_stock):
    body = {"seed": 2, "temperature": 1.3, "repeat_penalty": 1.2}
    with llama_server(way, *DRAFTING) as server:
        ours, sampled = complete(server, temperature=0), complete(server, **body)
    assert ours["tokens"] == drafted_by_stock["tokens"]
    for name in ("draft_n", "draft_n_accepted"):
        assert ours["timings"][name] == drafted_by_stock["timings"][name] > 0
    assert sampled["tokens"] == predicted(body)


@pytest.mark.skipif(not IS_NEWEST, reason="b9222 only matches drafts")
def test_drafts_that_are_verified_by_their_probabilities(way):
    """The drafter is the target with a shorter top-k, so most draft tokens must be accepted."""
    with llama_server(way, *DRAFTING[:4], "--spec-draft-sampling", "probabilistic") as server:
        reply = complete(server, seed=2, n_predict=48, top_k=10, top_p=1, min_p=0, ignore_eos=True)
        text = complete(server, seed=2, json_schema={"enum": ["ebb and flow"]})["content"]
    assert reply["timings"]["draft_n_accepted"] > 0.7 * reply["timings"]["draft_n"]
    assert json.loads(text) == "ebb and flow"


def test_backend_sampling(way):
    body = {"seed": 2, "temperature": 2}
    with llama_server(way, "--backend-sampling") as server:
        tokens = complete(server, **body)["tokens"]
    if way == "preloaded":
        assert tokens == predicted(body)
        return
    with llama_server("stock", "--backend-sampling") as server:
        assert tokens == complete(server, **body)["tokens"]


@pytest.mark.skipif(not IS_NEWEST, reason="b9222 lacks the program")
def test_llama_serve():
    body = {"seed": 2, "temperature": 2}
    with serve(["llama", "serve", *FLAGS], **PRELOAD) as server:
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
        program = ["llama", "cli"] if IS_NEWEST else ["llama-cli"]
        done = run(*program, *FLAGS, "-st", "-p", "Name a sea.", "-n", 12, *flags, **environment)
        assert done.stderr.count("is sampling for llama.cpp") == bool(environment)
        return re.search(r"Name a sea\.(.*)\[ Prompt", done.stdout, re.S)[1].split("\b")[-1]

    assert answer("--temp", 0, **PRELOAD) == answer("--temp", 0)
    hot = ("--temp", 3, "--seed", 1)
    assert answer(*hot, **PRELOAD) == answer(*hot, **PRELOAD) != answer(*hot)


@pytest.mark.parametrize("name", ["llama-server", "llama"])
def test_a_program_without_a_shared_libllama_stops(tmp_path, name):
    assert run("true", **PRELOAD).returncode == 0
    done = run(shutil.copy(shutil.which("true"), tmp_path / name), **PRELOAD)
    assert done.returncode == 1 and "supports llama.cpp b9222" in done.stderr


def test_other_libraries_still_find_the_next_symbol(tmp_path):
    """If the preloaded dlsym did not pass its caller on, this library would find its own symbol."""
    library = compiled(
        tmp_path,
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <unistd.h>\n"
        "int own(void) { return 0; }\n"
        "__attribute__((constructor))\n"
        'static void ask(void) { _exit(dlsym(RTLD_NEXT, "own") ? 1 : 7); }\n',
    )
    assert run("true", LD_PRELOAD=f"{PRELOAD['LD_PRELOAD']} {library}").returncode == 7
