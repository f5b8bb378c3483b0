"""What _runner.py uses of vLLM, so that a later release can be checked at start-up."""

from __future__ import annotations

import functools
import operator

import msgspec
from vllm import SamplingParams
from vllm.v1.core.sched.output import SchedulerOutput

from .._interfaces import changed_methods, missing_from

BUILT_IN_PROCESSORS = ("LogitBias", "Penalties", "BadWords")  # parts of their classes' names
_ROWS = """logits expanded_idx_mapping idx_mapping idx_mapping_np pos input_ids expanded_local_pos
    seq_lens_upper_bound_np"""
_METHODS = {
    "add_request": "req_idx sampling_params",
    "sample": f"{_ROWS} return_logprobs",
    "apply_sampling_params": f"{_ROWS} skip_top_k_top_p",
}
_ATTRIBUTES = (
    "req_states.all_token_ids", "req_states.prompt_len", "req_states.total_len",
    "req_states.index_to_req_id", "req_states.req_id_to_index",
    "sampling_states.seeds", "thinking_budget_state.enabled", "return_sampling_mask",
    "logits_processors", "logprobs_mode",
)  # fmt: skip
_READ_FIELDS = (
    "temperature", "top_k", "top_p", "min_p", "repetition_penalty", "frequency_penalty",
    "presence_penalty", "logit_bias", "allowed_token_ids",
    "bad_words_token_ids", "all_stop_token_ids", "min_tokens", "logprobs", "logprob_token_ids",
    "watermarking", "thinking_token_budget",
)  # fmt: skip
# vLLM serves these outside of the method that is replaced.
_OTHER_FIELDS = (
    "n", "seed", "stop", "stop_token_ids", "ignore_eos", "max_tokens", "prompt_logprobs",
    "prompt_logprob_token_ids", "prompt_logprob_start", "flat_logprobs", "detokenize",
    "skip_special_tokens", "spaces_between_special_tokens", "include_stop_str_in_output",
    "output_kind", "stream_interval", "skip_clone", "output_text_buffer_length",
    "structured_outputs", "extra_args", "bad_words", "skip_reading_prefix_cache",
    "repetition_detection", "routed_experts_prompt_start", "trace_decode_token_ids",
)  # fmt: skip


def changes_to(sampler: object) -> list[str]:
    changes = changed_methods(sampler, _METHODS)
    changes += missing_from(sampler, _ATTRIBUTES) + missing_from(SamplingParams, _READ_FIELDS)
    if gone := {"preempted_req_ids", "finished_req_ids"} - SchedulerOutput.__annotations__.keys():
        changes.append(f"SchedulerOutput lacks {gone}")
    names = [type(each).__name__ for each in getattr(sampler, "logits_processors", ())]
    if sum(map(operator.contains, names, BUILT_IN_PROCESSORS)) < len(BUILT_IN_PROCESSORS):
        changes.append(f"the logits processors are {names}")
    return changes


def sets_new_fields(params: SamplingParams) -> bool:
    """Whether a field of a later release is set. It may change the draw, so vLLM must apply it."""
    kind: type = type(params)
    return any(getattr(params, name) != default for name, default in _new_fields(kind))


@functools.cache
def _new_fields(kind: type) -> list[tuple[str, object]]:
    known, defaults = {*_READ_FIELDS, *_OTHER_FIELDS}, msgspec.structs.asdict(kind())
    return [each for each in defaults.items() if each[0] not in known and each[0][0] != "_"]
