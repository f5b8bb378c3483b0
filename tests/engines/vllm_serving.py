"""`vllm serve` at a size that fits a small machine."""

from servers import SMOLLM2, serve

SMALL = [
    "--enforce-eager", "--dtype=float32", "--max-model-len=256", "--max-num-seqs=16",
    "--kv-cache-memory-bytes=300000000", "--generation-config=vllm",
    "--gpu-memory-utilization=0.2",
]  # fmt: skip
STORY = "The tide came in and the tide went out, and the tide"
GUMBEL = {"draw": "gumbel"}
RUNNERS = {"x86": [], "standalone": ["--worker-cls=standalone_worker.Worker"]}
SEEDED = [
    {"temperature": 1.5, "min_p": 0.02},
    {"temperature": 1.5, "top_k": 20},
    {"temperature": 1.2, "top_p": 0.7, "min_p": 0.05, "repetition_penalty": 1.3},
    {"top_k": 9, "logit_bias": {"260": 3}, "bad_words": ["came"], "frequency_penalty": 1},
]


def vllm_serve(*flags, **environment):
    return serve(["vllm", "serve", SMOLLM2, *SMALL, *flags], **environment)


def complete(server, prompt=STORY, **body):
    body = {"prompt": prompt, "max_tokens": 10, "return_token_ids": True, **body}
    return server.post("/v1/completions", body)["choices"][0]
