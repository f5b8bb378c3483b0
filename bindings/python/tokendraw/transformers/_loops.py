"""transformers' three decoding loops, with tokens chosen by tokendraw. "Stock" is its own code."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessor, PreTrainedModel, generation
from transformers.generation.utils import GenerateOutput

from .. import _decoding, _native
from .._adapters import announce, hand_back, hand_back_failures
from .._convert.arrays import on_host
from .._errors import Error, RowError
from .._options import Options
from .._schema import STATES
from ._ahead import RunningAhead
from ._fusion import Fusion, for_the_host, has_own_steps, run_processors
from ._hooks import replacing

ENGINE = "transformers"


def leave_to_stock(what: str, options: Options) -> None:
    if has_own_steps(options):
        raise Error(f"tokendraw's generate cannot apply its own options with {what}")
    hand_back(ENGINE, what)


@contextmanager
def seeding_pytorch(options: Options) -> Iterator[None]:
    """Seeds PyTorch, so that tokendraw={"seed": ...} repeats a run in which it draws too."""
    seed = options.get("seed")
    gpus = torch.cuda.default_generators  # none, until CUDA is used
    with torch.random.fork_rng(devices=range(len(gpus)), enabled=isinstance(seed, int)):
        if isinstance(seed, int):
            for generator in (torch.default_generator, *gpus):
                generator.manual_seed(seed)
        yield


@dataclass
class Loop:
    """One call of one of transformers' loops."""

    stock: Callable[..., GenerateOutput]
    model: PreTrainedModel
    input_ids: Tensor
    processors: generation.LogitsProcessorList
    criteria: generation.StoppingCriteriaList
    config: GenerationConfig
    keywords: dict[str, object]
    own: Options

    @property
    def keeps_scores(self) -> bool:
        return bool(self.config.return_dict_in_generate and self.config.output_scores)

    def fuse(self, processors: list[LogitsProcessor]) -> Fusion:
        announce(ENGINE)
        return Fusion(processors, bool(self.config.do_sample), self.input_ids.shape[1], self.own)

    def run(
        self, processors: object, criteria: object = None, **settings: object
    ) -> GenerateOutput:
        config = copy.copy(self.config)
        vars(config).update(settings)
        return self.stock(
            self.model,
            self.input_ids,
            logits_processor=processors,
            stopping_criteria=self.criteria if criteria is None else criteria,
            generation_config=config,
            **self.keywords,
        )

    def run_stock(self, what: str) -> GenerateOutput:
        leave_to_stock(what, self.own)
        with seeding_pytorch(self.own):
            return self.run(self.processors)

    def note_failure(self, status: NDArray[np.int32]) -> None:
        if has_own_steps(self.own):
            raise RowError(status)
        hand_back_failures(ENGINE, status.reshape(-1).tolist())


def _choose_as_stock(scores: Tensor, samples: bool) -> Tensor:
    return scores.softmax(-1).multinomial(1)[:, 0] if samples else scores.argmax(-1)


# ---- Greedy search and sampling ----


@dataclass
class _Drawn:
    """Replaces the processed scores in the greedy loop, which asks only for their argmax."""

    tokens: Tensor

    @classmethod
    def __torch_function__(
        cls, function: object, _: object, arguments: tuple[_Drawn, ...], keywords: object = None
    ) -> Tensor:
        return arguments[0].tokens if function is torch.argmax else NotImplemented


class _Criteria(generation.StoppingCriteriaList):  # type: ignore[misc]
    """Shows the criteria the real scores, and remembers which rows they have stopped."""

    scores: tuple[Tensor, ...] | None = None
    stopped: Tensor | bool = False

    def __call__(self, input_ids: Tensor, scores: object, **keywords: object) -> Tensor:
        stops = super().__call__(input_ids, self.scores, **keywords)
        self.stopped = stops | self.stopped
        return stops


def sample(loop: Loop) -> GenerateOutput:
    fusion, criteria = loop.fuse(loop.processors), _Criteria(loop.criteria)
    keeps_scores = loop.keeps_scores
    goes_on = not loop.config.do_sample and not has_own_steps(loop.own)
    ahead = RunningAhead(fusion, loop.note_failure if goes_on else None)
    ahead.has_ended = keeps_scores or loop.input_ids.is_cpu

    def draw(input_ids: Tensor, logits: Tensor) -> _Drawn:
        logits = run_processors(fusion.unfused, input_ids, logits)
        tokens = None if ahead.has_ended else ahead.draw(input_ids, logits, criteria.stopped)
        if tokens is not None:
            return _Drawn(tokens)
        result = fusion.next_tokens(input_ids, logits)
        tokens = torch.from_numpy(result.tokens) if logits.is_cpu else result.tokens
        scores = None
        if any(result.status.tolist()):
            ahead.end()
            status = np.where(on_host(criteria.stopped), 0, on_host(result.status))
            if status.any():
                loop.note_failure(status)
            scores = run_processors(fusion.fused, input_ids, logits)
            tokens = torch.where(tokens < 0, scores.argmax(-1), tokens)  # a stopped row is padded
            failed = np.flatnonzero(status)
            tokens[failed] = _choose_as_stock(scores[failed], loop.config.do_sample)
            if fusion.sampler is not None:
                for row in np.flatnonzero(on_host(result.status)).tolist():
                    fusion.sampler.accept(row, tokens[row])
        if keeps_scores:
            scores = fusion.scores_after(input_ids, logits) if scores is None else scores
            criteria.scores = (*(criteria.scores or ()), scores)
        for state in STATES.values():  # for the calls without a Sampler
            if getattr(result, state) is not None:
                fusion.options[state] = getattr(result, state)
        return _Drawn(tokens)

    output = loop.run(draw, criteria, do_sample=False)
    ahead.end()
    if loop.keeps_scores:
        output.scores = criteria.scores and criteria.scores[: len(output.scores)]
    return output


# ---- Beam search ----


def _extend(
    step: _decoding.Continuations, beams: int, arguments: dict[str, Tensor]
) -> tuple[Tensor, ...]:
    """The continuations as transformers holds them: scores, sequences, and each token's beam."""
    device = arguments["running_sequences"].device
    # Where there are too few continuations, the best fills in for the rest, with a score of -inf.
    chosen, tokens = (
        torch.from_numpy(np.where(step.tokens < 0, ids[:, :1], ids)).to(device)
        for ids in (step.beams, step.tokens)
    )
    sequences = arguments["running_sequences"].take_along_dim(chosen[:, :, None], 1)
    origins = arguments["running_beam_indices"].take_along_dim(chosen[:, :, None], 1)
    sequences[:, :, arguments["cur_len"]] = tokens
    first_rows = torch.arange(len(chosen), device=device)[:, None] * beams
    origins[:, :, arguments["cur_len"] - arguments["decoder_prompt_len"]] = first_rows + chosen
    return torch.from_numpy(step.scores).to(device), sequences, origins


def beam_search(loop: Loop) -> GenerateOutput:
    beams, ends = loop.config.num_beams, loop.config._eos_token_tensor
    if loop.config.do_sample:
        return loop.run_stock("beam sampling")
    if beams * max(2, 1 + (0 if ends is None else ends.numel())) > _native.MAX_BEAMS:
        return loop.run_stock(f"more than {_native.MAX_BEAMS} continuations")
    fusion = loop.fuse(loop.processors)
    is_fused = not (fusion.unfused or fusion.normalises or loop.keeps_scores)
    if not is_fused:
        fusion = loop.fuse([])
    latest: dict[str, Tensor] = {}

    # Early 5.x releases insist on a column for each token.
    needs_width = "vocab_size" in inspect.signature(loop.model._get_top_k_continuations).parameters

    def process(input_ids: Tensor, logprobs: Tensor) -> Tensor:
        latest.update(input_ids=input_ids, logprobs=logprobs)
        if not is_fused:
            return loop.processors(input_ids, logprobs)
        # The loop adds each beam's score to this, so a column of zeros brings us those scores.
        zeros = logprobs.new_zeros(len(logprobs), 1)
        return zeros.expand_as(logprobs) if needs_width else zeros

    def continue_beams(
        stock: Callable[..., tuple[Tensor, ...]],
        model: PreTrainedModel,
        accumulated_log_probs: Tensor,
        **arguments: Tensor,
    ) -> tuple[Tensor, ...]:
        totals = accumulated_log_probs.unflatten(1, (beams, -1))
        rows = latest["logprobs"].unflatten(0, (-1, beams)) if is_fused else totals
        # beam_step normalises each row, and this undoes it for rows that were already processed.
        scores = totals[..., 0] if is_fused else totals.logsumexp(-1)
        options = fusion.options_after(latest["input_ids"], rows.shape[-1])
        rows, scores, options = for_the_host("beam search", rows, scores, options)
        step = _decoding.beam_step(rows, scores, width=arguments["beams_to_keep"], **options)
        if not step.status.any():
            return _extend(step, beams, arguments)
        loop.note_failure(step.status)
        if is_fused:
            processed = loop.processors(latest["input_ids"], latest["logprobs"])
            totals = totals + processed.unflatten(0, (-1, beams))
        return stock(model, accumulated_log_probs=totals.flatten(1), **arguments)

    with replacing(_get_top_k_continuations=continue_beams):
        return loop.run(process)


# ---- Assisted and prompt-lookup decoding ----


def _verify_as_stock(candidates: Tensor, scores: Tensor, samples: bool) -> tuple[int, Tensor]:
    """The target's own choice at each position, for as long as the draft agrees with it."""
    chosen = _choose_as_stock(scores[0], samples)
    draft = candidates[0, candidates.shape[1] - len(chosen) + 1 :]
    accepted = int((chosen[:-1] == draft).cumprod(0).sum())
    return accepted, chosen[accepted]


def assisted_decoding(loop: Loop) -> GenerateOutput:
    if getattr(loop.config, "assistant_ensemble_weight", None) is not None:
        return loop.run_stock("assistant_ensemble_weight")
    samples, fusion = bool(loop.config.do_sample), loop.fuse(loop.processors)
    before = fusion.unfused
    if fusion.padding is not None:  # the penalty window would have to grow along the draft
        fusion, before = loop.fuse([]), loop.processors
    generators = []

    def make_generator(
        stock: Callable[..., generation.CandidateGenerator],
        model: PreTrainedModel,
        **arguments: object,
    ) -> generation.CandidateGenerator:
        arguments |= {"generation_config": loop.config, "logits_processor": loop.processors}
        generator = stock(model, **arguments)
        propose = generator.get_candidates

        def get_candidates(*arguments: object, **keywords: object) -> tuple[Tensor, Tensor]:
            with replacing():
                candidates, logits = propose(*arguments, **keywords)
            # Without logits, the loop would check the draft itself.
            return candidates, torch.empty(0) if logits is None else logits

        generator.get_candidates = get_candidates
        generators.append(generator)
        return generator

    def check(
        stock: object, candidates: Tensor, draft_logits: Tensor, count: int, logits: Tensor,
        ends_text: object = False, **_: object,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        length, vocab = candidates.shape[1] - count, logits.shape[-1]
        options = fusion.options_after(candidates[:, :length], vocab)
        if fusion.bans:  # a ban can end within the draft
            options["banned"] = None
            for i in range(count + 1):
                logits[0, i, fusion.banned_at(length + i, vocab)] = -torch.inf
        draft = candidates[:, length:]
        probs = draft_logits.softmax(-1) if samples and count and draft_logits.numel() else None
        rows, ids, probs, options = for_the_host("assisted decoding", logits, draft, probs, options)
        verdict = _decoding.verify(rows, ids, draft_probs=probs, **options)
        if verdict.status.any():
            loop.note_failure(verdict.status)
            for i in range(count + 1):
                logits[:, i] = run_processors(
                    fusion.fused, candidates[:, : length + i], logits[:, i]
                )
            accepted, following = _verify_as_stock(candidates, logits, samples)
        else:
            accepted, following = int(verdict.accepted[0]), verdict.tokens[0]
            for i in range(accepted + 1) if loop.keeps_scores else ():
                logits[:, i] = fusion.scores_after(candidates[:, : length + i], logits[:, i])
        if ends_text and accepted == count:  # early 5.x releases leave this cut to us
            return draft, draft.new_tensor(count - 1)
        tokens = torch.cat([draft[:, :accepted], draft.new_tensor([[int(following)]])], 1)
        return tokens, draft.new_tensor(accepted)

    try:
        with (
            seeding_pytorch(loop.own),
            replacing(_get_candidate_generator=make_generator, _speculative_sampling=check),
        ):
            return loop.run(generation.LogitsProcessorList(before), do_sample=True)
    finally:
        for generator in generators:
            del generator.get_candidates  # a cycle, which would hold the assistant's cache
