"""`vllm serve`, stock and with TOKENDRAW_VLLM=1, on each of its CPU model runners."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokendraw
from servers import predict, prompt_ids, smollm2, with_package
from vllm_serving import GUMBEL, RUNNERS, SEEDED, STORY, complete, vllm_serve


@pytest.fixture(scope="module", params=RUNNERS)
def servers(request, tmp_path_factory):
    flags = [*RUNNERS[request.param], "--block-size=128", "--num-gpu-blocks-override=8"]
    plug_in = "[vllm.general_plugins]\nextras = counting:count_samplers\n"
    path = with_package(tmp_path_factory.mktemp("plug-in"), "extras", "1", plug_in)
    with (
        vllm_serve(*flags) as stock,
        vllm_serve(*flags, TOKENDRAW_VLLM="1", PYTHONPATH=path) as ours,
    ):
        yield stock, ours


GREEDY = [
    {},
    {"repetition_penalty": 1.5, "frequency_penalty": 0.5, "presence_penalty": -0.3},
    {"logit_bias": {"260": 6, "28": -100}, "repetition_penalty": 2},
    {"allowed_token_ids": [28, 30, 260, 284], "presence_penalty": 2},
    {"stop_token_ids": [28], "min_tokens": 4},
    {"bad_words": ["came", "went out"]},
    {"structured_outputs": {"regex": "[0-9]{3}"}},
    {"structured_outputs": {"choice": ["a"]}, "min_tokens": 5},
    {"repetition_penalty": 1e-50},
    {"repetition_penalty": 1e-38},
]


@pytest.mark.parametrize("body", GREEDY, ids=str)
def test_greedy_matches_stock(request, servers, body):
    if "structured_outputs" in body and request.node.callspec.params["servers"] == "x86":
        pytest.skip("vLLM's grammar kernel does not run under Triton's interpreter")
    stock, ours = (complete(server, temperature=0, **body)["token_ids"] for server in servers)
    assert ours == stock and 0 not in ours


def test_seeded_requests_get_tokendraws_tokens_in_any_batch(servers):
    prompt = prompt_ids(STORY)
    bodies = [{"seed": seed, **body} for seed, body in enumerate(SEEDED)]
    with ThreadPoolExecutor() as pool:
        tiny_penalty = pool.submit(complete, servers[1], repetition_penalty=1e-50)
        huge = pool.submit(complete, servers[1], top_k=2**63 - 1)
        drawn = list(pool.map(lambda body: complete(servers[1], **body)["token_ids"], bodies))
        assert tiny_penalty.result()["token_ids"] and huge.result()["token_ids"]
    for body, tokens in zip(bodies, drawn, strict=True):
        options = tokendraw.from_request(body, "vllm", tokenizer=smollm2()[1])
        assert tokens == predict(prompt, 10, len(prompt) - 1, options | GUMBEL)
    assert complete(servers[0], **bodies[0])["token_ids"] != drawn[0]


def test_a_preempted_request_keeps_its_sampler(servers):
    """Each request outgrows its block of the cache, which has too few blocks for them all."""
    prompts = [(prompt_ids(STORY) * 11)[start : start + 123] for start in range(5)]
    body = {"seed": 2, "temperature": 1.2, "top_k": 9, "frequency_penalty": 1}
    request = {"prompt": prompts, "max_tokens": 9, "return_token_ids": True, **body}
    before = servers[1].log().count("a new sampler")
    choices = servers[1].post("/v1/completions", request)["choices"]
    assert servers[1].log().count("a new sampler") - before == len(prompts)
    assert re.search(r"^vllm:num_preemptions_total.* [1-9]", servers[1].get("/metrics"), re.M)
    options = tokendraw.from_request(body, "vllm") | GUMBEL
    for prompt, choice in zip(prompts, choices, strict=True):
        assert choice["token_ids"] == predict(prompt, 9, len(prompt) - 1, options)


def test_a_seed_of_minus_one_is_random(servers):
    texts = {complete(servers[1], seed=-1, temperature=2, max_tokens=5)["text"] for _ in range(3)}
    assert len(texts) > 1


def test_logprobs_match_stock(servers):
    stock, ours = (
        complete(s, temperature=0, logprobs=3, max_tokens=3)["logprobs"] for s in servers
    )
    for theirs, own in zip(stock["top_logprobs"], ours["top_logprobs"], strict=True):
        assert own == pytest.approx(theirs, abs=1e-4)


def test_the_log(servers):
    for _ in range(2):
        complete(servers[1], repetition_penalty=1e-50, max_tokens=2)
    assert "is sampling for" not in servers[0].log() and "is untested" not in servers[1].log()
    assert servers[1].log().count("is sampling for vLLM, with the Gumbel draw") == 1
    assert len(re.findall("tokendraw leaves .*repetition_penalty", servers[1].log())) == 1
