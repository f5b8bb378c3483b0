"""The "sglang" preset against SGLang's own filters."""

import pytest
import torch
from sglang.srt.layers import sampler as engine

SETTINGS = [
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    {"top_k": 10, "top_p": 0.5},
    {"top_p": 0.9},
    {"temperature": 1.2, "top_p": 0.8, "min_p": 0.05},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_filters(positions, options, assert_same_distribution):
    logits = torch.tensor(positions[0])
    top_ks, top_ps, min_ps = (
        torch.full((len(logits),), options.get(name, off))
        for name, off in (("top_k", 1 << 30), ("top_p", 1.0), ("min_p", 0.0))
    )
    _, weights, ids, _ = engine.top_k_top_p_min_p_sampling_from_probs_torch(
        (logits / options.get("temperature", 1)).softmax(-1), top_ks, top_ps, min_ps,
        "min_p" in options, None, None, return_filtered_probs=True,
    )  # fmt: skip
    theirs = torch.zeros_like(logits).scatter(1, ids, weights).double()
    theirs /= theirs.sum(-1, keepdim=True)
    assert_same_distribution(logits, {"preset": "sglang", **options}, theirs)
