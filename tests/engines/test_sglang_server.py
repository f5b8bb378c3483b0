"""SGLang's server, stock and with TOKENDRAW_SGLANG=1."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tokendraw
import torch
from servers import predict, prompt_ids, serve, smollm2, smollm2_folder, with_package
from sglang.version import __version__
from sglang_extras import Corrupt

STORY = "The tide came in and the tide went out, and the tide"
SMALL = [
    "--device=cpu", "--dtype=float32", "--max-total-tokens=4096", "--context-length=512",
    "--disable-overlap-schedule", "--enable-custom-logit-processor", "--skip-server-warmup",
    "--attention-backend=torch_native",
]  # fmt: skip


def launch(*flags, **environment):
    command = [sys.executable, "-m", "sglang.launch_server", "--model-path", smollm2_folder()]
    return serve([*command, *SMALL, *flags], **environment)


def generate(server, params, **body):
    """A list of params is one batch."""
    is_batch = isinstance(params, list)
    each = [{"max_new_tokens": 10, **own} for own in (params if is_batch else [params])]
    body = {"text": [STORY] * len(each), "sampling_params": each, **body}
    replies = server.post("/generate", body)
    return replies if is_batch else replies[0]


def predicted(params, draw="gumbel"):
    prompt = prompt_ids(STORY)
    return predict(
        prompt, 10, len(prompt) - 1, tokendraw.from_request(params, "sglang") | {"draw": draw}
    )


@pytest.fixture(scope="module")
def servers():
    with (
        launch() as stock,
        launch("--sampling-backend=tokendraw", TOKENDRAW_SGLANG="1") as ours,
    ):
        yield stock, ours


GREEDY = [
    {},
    {"repetition_penalty": 1.5, "logit_bias": {"260": 4}},
    {"frequency_penalty": 1, "presence_penalty": 0.5},
    {"stop_token_ids": [28], "min_new_tokens": 5},
    {"regex": "[0-9]{3}"},
]


@pytest.mark.parametrize("params", GREEDY, ids=str)
def test_greedy_and_its_logprobs_match_stock(servers, params):
    asked = {"return_logprob": True, "top_logprobs_num": 3, "token_ids_logprob": [[32, 33]]}
    stock, ours = (generate(server, {"temperature": 0, **params}, **asked) for server in servers)
    assert ours["output_ids"] == stock["output_ids"]
    for name in ("output_token_logprobs", "output_token_ids_logprobs", "output_top_logprobs"):
        theirs, own = (
            np.array(reply["meta_info"][name])[..., :2].astype(float) for reply in (stock, ours)
        )
        is_finite = theirs[..., 0] > -1e30  # masked tokens come in no fixed order
        np.testing.assert_allclose(own[is_finite], theirs[is_finite], atol=1e-3)
        assert (own[~is_finite][:, 0] < -1e30).all()


@pytest.mark.parametrize(
    "params",
    [
        {"repetition_penalty": 1.3, "logit_bias": {"260": 2}},
        {"frequency_penalty": 0.4, "presence_penalty": 0.3},
    ],
    ids=str,
)
def test_the_preset_gives_stocks_logprobs(servers, params):
    params = {"temperature": 0.7, "top_k": 2, "max_new_tokens": 16, **params}
    reply = generate(servers[0], params, return_logprob=True, token_ids_logprob=[list(range(400))])
    prompt, output = prompt_ids(STORY), reply["output_ids"][:-1]
    with torch.no_grad():
        logits = smollm2()[0](torch.tensor([prompt + output])).logits[0, -1]
    options = tokendraw.from_request(params, "sglang") | {"logprob_ids": list(range(400))}
    ours = tokendraw.sample(logits, prompt=prompt, history=output, **options).id_logprobs
    theirs = [entry[0] for entry in reply["meta_info"]["output_token_ids_logprobs"][-1]]
    assert min(output) < 400
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


SEEDED = [
    {"temperature": 1.5, "top_k": 20, "sampling_seed": 1},
    {
        "temperature": 1.2,
        "top_p": 0.7,
        "min_p": 0.05,
        "repetition_penalty": 1.3,
        "sampling_seed": 2,
    },
]


@pytest.mark.skipif(__version__ < "1", reason="before 1.0, only deterministic mode has seeds")
def test_seeded_requests_get_tokendraws_tokens(servers):
    replies = generate(servers[1], [*SEEDED, {"temperature": 2}])
    assert [reply["output_ids"] for reply in replies[:2]] == [predicted(own) for own in SEEDED]


@pytest.mark.parametrize("draw", ["", "cdf"])
def test_deterministic_mode_without_the_flag(tmp_path, draw):
    plug_in = "[sglang.srt.plugins]\nextras = sglang_extras:allow_deterministic_mode\n"
    path = with_package(tmp_path, "extras", "1", plug_in)
    with launch(
        "--enable-deterministic-inference",
        PYTHONPATH=path,
        TOKENDRAW_SGLANG="1",
        TOKENDRAW_DRAW=draw,
    ) as server:
        replies = generate(server, SEEDED)
        assert ("with the Gumbel draw" in server.log()) == (not draw)
    expected = [predicted(own, draw or "gumbel") for own in SEEDED]
    assert [reply["output_ids"] for reply in replies] == expected


def test_a_request_keeps_its_sampler_as_others_leave(tmp_path):
    plug_in = "[sglang.srt.plugins]\nextras = counting:count_samplers\n"
    path = with_package(tmp_path, "extras", "1", plug_in)
    with launch(PYTHONPATH=path, TOKENDRAW_SGLANG="1") as server:
        before = server.log().count("a new sampler")
        lengths = [9, 3, 12, 6]
        replies = generate(server, [{"max_new_tokens": n, "ignore_eos": True} for n in lengths])
        assert [len(reply["output_ids"]) for reply in replies] == lengths
        assert server.log().count("a new sampler") - before == len(lengths)


def test_an_unknown_draw_stops_start_up():
    with (
        pytest.raises(AssertionError, match="TOKENDRAW_DRAW must be cdf or gumbel"),
        launch(TOKENDRAW_SGLANG="1", TOKENDRAW_DRAW="gumball"),
    ):
        pass


def test_a_sampling_mask_is_stocks_and_the_draw_is_ours(servers):
    params = [{"top_k": 3, "temperature": 2, "max_new_tokens": 3}] * 2
    asked = {"return_sampling_mask": [True, False], "return_logprob": True, "top_logprobs_num": 3}
    stock, ours = (generate(server, params, **asked) for server in servers)
    masks = [reply[0]["meta_info"]["output_token_sampling_mask"] for reply in (stock, ours)]
    assert masks[0][0] == masks[1][0]
    assert all(token in mask for token, mask in zip(ours[0]["output_ids"], masks[1], strict=True))
    for info in (reply["meta_info"] for reply in ours):
        steps = zip(info["output_token_logprobs"], info["output_top_logprobs"], strict=True)
        assert all(drawn in top for drawn, top in steps)
    assert "return_sampling_mask to" not in servers[1].log()
    seeded = params[0] | {"sampling_seed": 4}
    with_mask, without = (
        generate(servers[1], seeded, return_sampling_mask=each) for each in (True, False)
    )
    assert with_mask["output_ids"] == without["output_ids"]


def test_rows_that_are_not_finite_stop_nothing(servers):
    corruptions = [{"fill": "nan", "spare": [77]}, {"fill": "-inf", "spare": []}]
    params = [
        {"custom_params": own, "max_new_tokens": 2, "ignore_eos": True} for own in corruptions
    ]
    replies = generate(
        servers[1], [*params, {"temperature": 0}], return_logprob=True,
        custom_logit_processor=[Corrupt.to_str(), Corrupt.to_str(), None],
    )  # fmt: skip
    assert replies[0]["output_ids"] == [77, 77]
    assert replies[2]["output_ids"] == generate(servers[0], {"temperature": 0})["output_ids"]
    assert servers[1].log().count("no token is left") == 1


def test_the_log(servers):
    assert [server.log().count("is sampling for SGLang") for server in servers] == [0, 1]


def test_another_release_stops_start_up(tmp_path):
    path = with_package(tmp_path, "sglang", "0.5.9")
    with (
        pytest.raises(
            AssertionError, match=r"supports SGLang 0\.5\.23 and 1\.0.* not SGLang 0\.5\.9"
        ),
        launch(PYTHONPATH=path, TOKENDRAW_SGLANG="1"),
    ):
        pass


@pytest.mark.skipif(__version__ < "1", reason="a later release is checked against 1.0")
def test_a_later_release_is_served_if_its_interface_is_the_same(tmp_path):
    with launch(
        PYTHONPATH=with_package(tmp_path, "sglang", "1.9.0"), TOKENDRAW_SGLANG="1"
    ) as server:
        replies = generate(server, SEEDED)
        assert server.log().count("is untested with SGLang 1.9.0") == 1
    assert [reply["output_ids"] for reply in replies] == [predicted(own) for own in SEEDED]


CHANGED = """
from sglang.srt.layers.sampler import Sampler
from tokendraw._plugins import register_sglang
Sampler.forward = lambda self, rows: None
register_sglang()
"""


@pytest.mark.skipif(__version__ < "1", reason="a later release is checked against 1.0")
def test_a_changed_interface_stops_start_up(tmp_path):
    later = {"PYTHONPATH": with_package(tmp_path, "sglang", "1.9.0"), "TOKENDRAW_SGLANG": "1"}
    done = subprocess.run(
        [sys.executable, "-c", CHANGED], env=os.environ | later, capture_output=True, text=True
    )
    assert done.returncode and "1.9.0, in which forward takes (self, rows)" in done.stderr
