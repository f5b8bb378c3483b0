"""Error messages use the names that the Python caller wrote."""

import re

import numpy as np
import pytest
import tokendraw

L = [2, 1, 0.5, -1]


@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        ({"topk": 1}, "top_k"),
        ({"temp": 1}, "temperature"),
        ({"repeat_penalty": 1}, "repetition_penalty"),
        ({"bias": {}}, "logit_bias"),
        ({"logprob": 1}, "logprobs"),
        ({"bad_words": [[1]]}, "bad_words_ids"),
        ({"rules": {"top_k_keep_ties": True}}, "top_k_keeps_ties"),
    ],
)
def test_the_nearest_name_is_suggested(options, nearest):
    with pytest.raises(tokendraw.Error, match=f"Did you mean '{nearest}'"):
        tokendraw.sample(L, **options)


def test_no_rows_status_names_a_field_of_c():
    for status in range(32, 100):
        message = tokendraw.status_message(status)
        assert not re.search(r"counts|query|top_n\b|top_wanted|output|pointer|TKD_|tkd_", message)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"history": tokendraw.History([9]), "repetition_penalty": 2}, "History"),
        ({"logprob_ids": [9]}, "logprob_ids"),
        ({"bad_words_ids": [[9]]}, "bad_words_ids"),
        ({"logit_bias": {9: 1}}, "logit_bias"),
        ({"top_p": 7}, "top_p"),
        ({"top_p": "high"}, "top_p"),
        ({"seed": 10**5000}, "seed"),
    ],
)
def test_a_cause_is_given_once(options, name):
    with pytest.raises(tokendraw.Error) as caught:
        tokendraw.sample(np.tile(L, (50, 1)), **options)
    assert str(caught.value).count(name) == 1 and len(str(caught.value)) < 200
    assert caught.value.__context__ is None or caught.value.__suppress_context__
