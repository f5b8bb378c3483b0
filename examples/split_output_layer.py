"""GPT-2 with its output layer split over two processes, which sample top-p without gathering the
logits. Needs torch and transformers."""

import os
import sys
import tempfile
from typing import Any

import tokendraw
import tokendraw.distributed
import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPT = "The old lighthouse keeper opened the letter and"
RANKS, TOKENS = 2, 24


def gathered(shard: torch.Tensor) -> torch.Tensor:
    """Gathers the whole row, as an engine otherwise would. Here it only checks the tokens."""
    shards = [torch.empty_like(shard) for _ in range(RANKS)]
    dist.all_gather(shards, shard)
    return torch.cat(shards)


def generate(rank: int, store: str) -> None:
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    vocab = model.config.vocab_size
    width = -(-vocab // RANKS)
    own_rows = model.lm_head.weight[rank * width : (rank + 1) * width]
    head = torch.nn.functional.pad(own_rows, (0, 0, 0, width - len(own_rows)))

    prompt = inputs = tokenizer.encode(PROMPT)
    output: list[int] = []
    cache, rounds, sent = None, 0, 0
    for step in range(TOKENS):
        state = model.transformer(torch.tensor([inputs]), past_key_values=cache)
        shard = head @ state.last_hidden_state[0, -1]
        options: dict[str, Any] = {
            "temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.2, "prompt": prompt,
            "history": output, "seed": 1, "step": step, "vocab_size": vocab,
        }  # fmt: skip
        result = tokendraw.distributed.sample(shard, vocab_start=rank * width, **options)
        if result.tokens != tokendraw.sample(gathered(shard), **options).tokens:
            raise SystemExit(f"step {step} differs from the gathered row")
        cache, inputs = state.past_key_values, [int(result.tokens)]
        output += inputs
        rounds, sent = rounds + result.rounds, sent + result.bytes_sent

    print(
        f"rank {rank}: {tokenizer.decode(prompt + output)!r}\n"
        f"  the same {TOKENS} tokens as from the gathered rows, in {rounds / TOKENS:.1f} rounds "
        f"and {sent // TOKENS:,} bytes each; a gather sends {shard.nbytes:,}",
        flush=True,
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(generate, (f"{folder}/store",), RANKS)
