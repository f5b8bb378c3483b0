"""from_request against SGLang's own parsers, on generated bodies."""

import json
from types import SimpleNamespace

import pytest
from bodies import FLAGS, INTEGERS, NUMBERS, OTHERS, TEXTS, assert_agree, bodies, options_or_none
from sglang.srt.entrypoints.api_contract import generate_contract_error
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest, CompletionRequest
from sglang.srt.entrypoints.openai.serving_completions import OpenAIServingCompletion
from sglang.srt.managers.io_struct import GenerateReqInput
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.sampling.sampling_params import TOP_K_ALL, SamplingParams

VOCAB = 49152
SERVER = SimpleNamespace(model_config=SimpleNamespace(vocab_size=VOCAB, token_id_vocab_size=VOCAB))
DEFAULTS = {
    "temperature": 1, "top_p": 1, "min_p": 0, "repetition_penalty": 1, "frequency_penalty": 0,
    "presence_penalty": 0, "top_k": -1, "seed": None, "logit_bias": None, "logprobs": None,
    "logprob_ids": None,
}  # fmt: skip
FIELDS = {
    **dict.fromkeys(list(DEFAULTS)[:6], NUMBERS),
    "top_k": INTEGERS,
    "logit_bias": [
        {}, {"5": 2}, {" 5": "1.5"}, {"+7": -1e9}, {"5": 1e31}, {"1_0": True}, {"x": 1}, {"-1": 1},
        {str(VOCAB): 1}, {"5": None}, {"5.0": 1}, {"5": float("-inf")}, [[5, 1]],
    ],
}  # fmt: skip


def from_completion(body):
    request = CompletionRequest.model_validate(body)
    return GenerateReqInput(
        text="a",
        sampling_params=OpenAIServingCompletion._build_sampling_params(None, request),
        return_logprob=request.logprobs is not None,
        top_logprobs_num=request.logprobs or 0,
    )


def from_chat(body):
    request = ChatCompletionRequest.model_validate(body)
    return GenerateReqInput(
        text="a",
        sampling_params=request.to_sampling_params([], {}),
        return_logprob=request.logprobs,
        top_logprobs_num=request.top_logprobs or 0,
    )


def from_generate(body):
    assert generate_contract_error(body) is None
    return GenerateReqInput(**body)


def by_sglang(route, body):
    try:
        request = route(json.loads(json.dumps(body)))
        request.normalize_batch_and_arguments()
        TokenizerManager._validate_top_logprobs_num(SERVER, request)
        TokenizerManager._validate_token_ids_logprob(SERVER, request)
        params = SamplingParams(**request.sampling_params)
        params.verify(VOCAB)
    except Exception:
        return None
    return {
        **{name: getattr(params, name) for name in list(DEFAULTS)[:7]},
        "seed": params.sampling_seed,
        "logit_bias": {int(id): bias for id, bias in (params.logit_bias or {}).items()} or None,
        "logprobs": request.top_logprobs_num if request.return_logprob else None,
        "logprob_ids": request.token_ids_logprob if request.return_logprob else None,
    }


def by_tokendraw(body):
    """Our reading of the body, with greedy and a disabled top-k spelled as SGLang spells them."""
    if (options := options_or_none(body, "sglang", vocab_size=VOCAB)) is None:
        return None
    options = DEFAULTS | options
    options["top_k"] = TOP_K_ALL if options["top_k"] == -1 else min(options["top_k"], TOP_K_ALL)
    return options | {"temperature": 1, "top_k": 1} if options["temperature"] == 0 else options


@pytest.mark.parametrize(
    ("route", "prompt", "own_fields"),
    [
        (from_completion, {"prompt": "a"}, {"logprobs": INTEGERS}),
        (
            from_chat,
            {"messages": [{"role": "user", "content": "a"}]},
            {"logprobs": FLAGS, "top_logprobs": INTEGERS},
        ),
    ],
)
def test_the_openai_routes(route, prompt, own_fields):
    generated = bodies(6000, FIELDS | own_fields | {"seed": INTEGERS}, TEXTS + OTHERS)
    assert_agree(
        (body, by_tokendraw(prompt | body), by_sglang(route, prompt | body)) for body in generated
    )


def test_generate():
    outer = {
        "return_logprob": [True] * 9 + FLAGS,
        "top_logprobs_num": INTEGERS,
        "token_ids_logprob": [[], [3, 3, 7], ["3"], [4.0], [-1], [VOCAB], None],
    }
    inner = FIELDS | {"sampling_seed": INTEGERS, "seed": [1]}

    def nested(body):
        params = {name: body.pop(name) for name in inner if name in body}
        return {"text": "a", "sampling_params": params | {"stop": "."}, **body}

    # A list in place of a flag or a count is for a batch of requests.
    odd = TEXTS + [each for each in OTHERS if not isinstance(each, list)]
    generated = map(nested, bodies(6000, inner | outer, odd))
    assert_agree((body, by_tokendraw(body), by_sglang(from_generate, body)) for body in generated)
