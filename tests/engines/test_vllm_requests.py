"""from_request against vLLM's own parser, on generated bodies."""

import json
from types import SimpleNamespace

import pytest
from bodies import FLAGS, INTEGERS, NUMBERS, OTHERS, TEXTS, assert_agree, bodies, options_or_none
from servers import smollm2
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest

VOCAB = 49152
MODEL = SimpleNamespace(max_logprobs=-1, get_vocab_size=lambda: VOCAB)
DEFAULTS = {
    "temperature": 1, "top_p": 1, "min_p": 0, "repetition_penalty": 1, "frequency_penalty": 0,
    "presence_penalty": 0, "top_k": 0, "seed": None, "logit_bias": None, "allowed": None,
    "bad_words_ids": None, "logprobs": None, "logprob_ids": None, "min_tokens": 0,
    "thinking_budget": None,
}  # fmt: skip
IDS = [[], [3], [3, 3, 7], ["3", 4.0], [True], [-1], [VOCAB], [1.5], [None], list(range(257))]
FIELDS = {
    **dict.fromkeys(list(DEFAULTS)[:6], NUMBERS),
    **dict.fromkeys(("top_k", "seed"), INTEGERS),
    **dict.fromkeys(("allowed_token_ids", "logprob_token_ids"), IDS),
    "logit_bias": [
        {}, {"5": 2}, {" 5": "1.5", "+7": -1e9}, {"5": 1, "05": 2}, {"1_0": True}, {"x": 1},
        {"-1": 1}, {str(VOCAB): 1}, {"5": None}, {"5.0": 1}, {"5": float("-inf")}, [[5, 1]],
    ],
    "min_tokens": [0, 1, 16, 2.0, -1],
    "thinking_token_budget": INTEGERS,
    "bad_words": [[], ["tide"], [" went out", "caf\u00e9", "a", "a"], [""], [" "], "tide", [5]],
}  # fmt: skip
ROUTES = {
    CompletionRequest: ({"prompt": "a"}, {"logprobs": INTEGERS}),
    ChatCompletionRequest: (
        {"messages": [{"role": "user", "content": "a"}]},
        {"logprobs": FLAGS, "top_logprobs": INTEGERS},
    ),
}


def by_vllm(route, body):
    tokenizer = SimpleNamespace(encode=smollm2()[1].encode, max_token_id=VOCAB - 1)
    try:
        params = route.model_validate(json.loads(json.dumps(body))).to_sampling_params(10**500, {})
        params.verify(MODEL, None, None, tokenizer)
        params.update_from_tokenizer(tokenizer)
    except Exception:
        return None
    read = {name: getattr(params, name) for name in list(DEFAULTS)[:8]}
    if params.temperature == 0:  # vLLM resets what a greedy draw does not need
        del read["top_k"], read["top_p"], read["min_p"]
    top = 0 if params.logprob_token_ids else params.logprobs
    return read | {
        "logit_bias": params.logit_bias or None,
        "allowed": params.allowed_token_ids,
        "bad_words_ids": params.bad_words_token_ids,
        "logprobs": "all" if top == -1 else top,
        "logprob_ids": params.logprob_token_ids,
        "min_tokens": params.min_tokens,
        "thinking_budget": params.thinking_token_budget,
    }


@pytest.mark.parametrize("route", ROUTES)
def test_it_reads_as_vllm_does(route):
    def case(body):
        ours = options_or_none(body, "vllm", tokenizer=smollm2()[1], vocab_size=VOCAB)
        return body, ours and DEFAULTS | ours, by_vllm(route, body)

    prompt, own_fields = ROUTES[route]
    assert_agree(case(prompt | body) for body in bodies(6000, FIELDS | own_fields, TEXTS + OTHERS))
