"""SamplingMetadata as vLLM 0.24 to 0.28 make it, from their own InputBatch."""

import inspect
from types import SimpleNamespace

import torch
from vllm import SamplingParams
from vllm.v1.sample.logits_processor import BUILTIN_LOGITS_PROCESSORS, LogitsProcessors
from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch

CPU = torch.device("cpu")


def metadata_for(settings, histories, vocab, wrap=lambda processor: processor):
    """The first half of each history is the prompt."""
    rows = len(settings)
    config = SimpleNamespace(scheduler_config=SimpleNamespace(max_num_seqs=rows))
    offered = {
        "max_num_reqs": rows, "max_model_len": 4096, "max_num_batched_tokens": 4096, "device": CPU,
        "pin_memory": False, "vocab_size": vocab, "block_sizes": [16], "kernel_block_sizes": [16],
        "max_num_blocks_per_req": [256],
        "logitsprocs": LogitsProcessors(
            wrap(kind(config, CPU, False)) for kind in BUILTIN_LOGITS_PROCESSORS
        ),
    }  # fmt: skip
    taken = inspect.signature(InputBatch).parameters
    batch = InputBatch(**{name: value for name, value in offered.items() if name in taken})
    for row, (own, history) in enumerate(zip(settings, histories, strict=True)):
        own, half = dict(own), (len(history) + 1) // 2
        words = own.pop("bad_words", None)
        params = SamplingParams(**own)
        params._bad_words_token_ids = words
        generator = None if params.seed is None else torch.Generator().manual_seed(params.seed)
        request = CachedRequestState(
            req_id=str(row), prompt_token_ids=history[:half], mm_features=[],
            sampling_params=params,
            generator=generator, block_ids=([],), num_computed_tokens=len(history),
            output_token_ids=history[half:],
        )  # fmt: skip
        batch.add_request(request)
    batch.refresh_metadata()
    return batch.sampling_metadata
