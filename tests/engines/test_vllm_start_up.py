"""vLLM under other flags, settings and releases. Each test starts its own engine."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokendraw
from servers import SMOLLM2, predict, prompt_ids, smollm2, with_package
from vllm_serving import GUMBEL, RUNNERS, SEEDED, STORY, complete, vllm_serve


@pytest.mark.parametrize("runner", RUNNERS)
def test_processed_logprobs_and_watermarks(runner):
    flags = [
        *RUNNERS[runner],
        "--logprobs-mode=processed_logprobs",
        '--watermark-config={"key": 7}',
    ]
    body = {"temperature": 1.5, "min_p": 0.6, "seed": 3, "max_tokens": 6, "logprobs": 5}
    with vllm_serve(*flags) as server:
        marked, plain = complete(server, **body), complete(server, **body, watermarking=False)
    with vllm_serve(*flags, TOKENDRAW_VLLM="1") as server:
        assert complete(server, **body)["token_ids"] == marked["token_ids"]
        ours = complete(server, **body, watermarking=False)
        assert server.log().count("leaves watermarked requests") == 1
    prompt = prompt_ids(STORY)
    options = tokendraw.from_request(body, "vllm")
    assert ours["token_ids"] == predict(prompt, 6, len(prompt) - 1, options | GUMBEL)
    first = ours["logprobs"]["top_logprobs"][0]
    assert first == pytest.approx(plain["logprobs"]["top_logprobs"][0], abs=1e-4)
    assert np.exp(list(first.values())).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_inverse_cdf(runner):
    prompt, bodies = prompt_ids(STORY), [{"seed": 5, **body} for body in [{}, *SEEDED]]
    with (
        vllm_serve(*RUNNERS[runner], TOKENDRAW_VLLM="1", TOKENDRAW_DRAW="cdf") as server,
        ThreadPoolExecutor() as pool,
    ):
        drawn = list(pool.map(lambda body: complete(server, **body)["token_ids"], bodies))
        assert "is sampling for vLLM\n" in server.log()
    for body, tokens in zip(bodies, drawn, strict=True):
        options = tokendraw.from_request(body, "vllm", tokenizer=smollm2()[1])
        assert tokens == predict(prompt, 10, len(prompt) - 1, options)
    assert drawn[-1] != predict(prompt, 10, len(prompt) - 1, options | GUMBEL)


def test_an_unknown_draw_stops_start_up():
    with (
        pytest.raises(AssertionError, match="TOKENDRAW_DRAW must be cdf or gumbel, not 'gumball'"),
        vllm_serve(TOKENDRAW_VLLM="1", TOKENDRAW_DRAW="gumball"),
    ):
        pass


OFFLINE = """
import json, math, sys, vllm
if __name__ == "__main__":
    llm = vllm.LLM(sys.argv[1], enforce_eager=True, dtype="float32", max_model_len=256,
                   max_num_seqs=16, kv_cache_memory_bytes=300_000_000)
    settings = [{"logit_bias": {5: math.inf}}, {"logit_bias": {5: math.inf}, "temperature": 0},
                {"seed": 1, "top_k": 20}]
    params = [vllm.SamplingParams(max_tokens=4, **own) for own in settings]
    outputs = llm.generate([sys.argv[2]] * 3, params)
    print("tokens:", json.dumps([output.outputs[0].token_ids for output in outputs]))
"""


def test_the_python_interface_with_an_infinite_bias(tmp_path):
    (tmp_path / "offline.py").write_text(OFFLINE)
    command = [sys.executable, tmp_path / "offline.py", SMOLLM2, STORY]
    environment = os.environ | {"TOKENDRAW_VLLM": "1"}
    printed = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    prompt, options = prompt_ids(STORY), {"preset": "vllm", "seed": 1, "top_k": 20} | GUMBEL
    expected = [[5] * 4, [5] * 4, predict(prompt, 4, len(prompt) - 1, options)]
    assert json.loads(re.search("^tokens: (.*)", printed.stdout, re.M)[1]) == expected


def test_another_release_stops_start_up(tmp_path):
    path = with_package(tmp_path, "vllm", "0.33.0")
    with (
        pytest.raises(AssertionError, match=r"supports vLLM 0\.35 .* not vLLM 0\.33\.0"),
        vllm_serve(PYTHONPATH=path, TOKENDRAW_VLLM="1"),
    ):
        pass


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_later_release_is_served_if_its_interface_is_the_same(tmp_path, runner):
    path, body = with_package(tmp_path, "vllm", "0.99.0"), {"seed": 1, "temperature": 1.5}
    with vllm_serve(*RUNNERS[runner], PYTHONPATH=path, TOKENDRAW_VLLM="1") as server:
        tokens = complete(server, **body)["token_ids"]
        assert server.log().count("is untested with vLLM 0.99.0") == 1
    prompt = prompt_ids(STORY)
    assert tokens == predict(prompt, 10, len(prompt) - 1, body | GUMBEL)


def test_a_changed_interface_stops_start_up(tmp_path):
    path = with_package(tmp_path, "vllm", "0.99.0")
    with (
        pytest.raises(AssertionError, match=r"not vLLM 0\.99\.0, in which sample takes \(rows\)"),
        vllm_serve(
            "--worker-cls=standalone_worker.ChangedWorker", PYTHONPATH=path, TOKENDRAW_VLLM="1"
        ),
    ):
        pass
