"""transformers' generate() on tokendraw: `generate(model, **inputs)`, or `install(model)` once."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from functools import cache, partial
from typing import cast

from torch import Tensor
from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    PreTrainedModel,
    StoppingCriteriaList,
)
from transformers.generation import GenerationMixin, utils
from transformers.generation.utils import GenerateOutput

from .._adapters import say_untested
from .._errors import Error
from .._interfaces import changed_methods, installed_release
from .._options import Options
from . import _loops
from ._hooks import replacing

__all__ = ["generate", "install", "uninstall"]

Method = Callable[..., GenerateOutput]
_LOOPS = {
    "_sample": _loops.sample,
    "_beam_search": _loops.beam_search,
    "_assisted_decoding": _loops.assisted_decoding,
}
_VERSION, _NUMBERS = installed_release("transformers")
_NEWEST_TESTED = (5, 27, 1)
_LOOP = "self input_ids logits_processor stopping_criteria generation_config ..."
_METHODS_USED = dict.fromkeys(_LOOPS, _LOOP) | {
    "_get_top_k_continuations": """self accumulated_log_probs running_sequences running_beam_indices
        cur_len decoder_prompt_len do_sample beams_to_keep num_beams ...""",
    "_get_candidate_generator": "self generation_config input_ids inputs_tensor ...",
}
_FUNCTIONS_USED = {
    "_speculative_sampling": "candidate_input_ids candidate_logits candidate_length new_logits ..."
}


@cache
def _require_supported_release() -> None:
    refusal = f"tokendraw supports transformers 5.x, not {_VERSION}"
    if _NUMBERS[0] < 5:
        raise Error(refusal)
    if _NUMBERS > _NEWEST_TESTED:
        changes = changed_methods(GenerationMixin, _METHODS_USED)
        if changes := changes + changed_methods(utils, _FUNCTIONS_USED):
            raise Error(f"{refusal}, in which {' and '.join(changes)}")
        say_untested("transformers", _VERSION)


def _class_method(model: PreTrainedModel, name: str) -> Method:
    """The class's method, bound. The model's own attribute of that name may lead back here."""
    if hasattr(type(model), name):
        return cast(Method, getattr(type(model), name).__get__(model))
    return cast(Method, model.__getattr__(name))  # a wrapper, such as torch.compile's


def _run(
    model: PreTrainedModel, stock_generate: Callable[[], GenerateOutput], options: Options
) -> GenerateOutput:
    _require_supported_release()
    if getattr(type(model), "_sample", GenerationMixin._sample) is not GenerationMixin._sample:
        _loops.leave_to_stock(f"{type(model).__name__}, which has a loop of its own,", options)
        with _loops.seeding_pytorch(options):
            return stock_generate()
    reached = []

    def enter(
        decode: Callable[[_loops.Loop], GenerateOutput],
        stock: Method,
        model: PreTrainedModel,
        input_ids: Tensor,
        logits_processor: LogitsProcessorList,
        stopping_criteria: StoppingCriteriaList,
        generation_config: GenerationConfig,
        **keywords: object,
    ) -> GenerateOutput:
        reached.append(True)
        settings = logits_processor, stopping_criteria, generation_config, keywords
        loop = _loops.Loop(stock, model, input_ids, *settings, options)
        with replacing():  # a generate() inside the loop, such as an assistant's, is not this one
            return decode(loop)

    with replacing(**{name: partial(enter, decode) for name, decode in _LOOPS.items()}):
        output = stock_generate()
    if not reached:
        _loops.leave_to_stock("a custom or paged way of decoding", options)
    return output


def generate(
    model: PreTrainedModel, *arguments: object, tokendraw: Options | None = None, **keywords: object
) -> GenerateOutput:
    """Takes what `model.generate` takes. `tokendraw` adds options, such as `dry_multiplier`."""
    call = partial(_class_method(model, "generate"), *arguments, **keywords)
    return _run(model, call, tokendraw or {})


class _Installed:
    """Replaces one of a model's methods. It refers to the model weakly, so that dropping the model
    frees it at once."""

    def __init__(self, model: PreTrainedModel, name: str, previous: Method | None) -> None:
        self.model, self.__name__, self.previous = weakref.ref(model), name, previous
        self.__doc__ = getattr(previous or getattr(type(model), name, None), "__doc__", None)

    def _model(self) -> PreTrainedModel:
        model = self.model()
        if model is None:
            raise ReferenceError(f"keep a reference to the model while you use its {self.__name__}")
        return model

    def stock(self) -> Method:
        return self.previous or _class_method(self._model(), self.__name__)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.stock())

    def __reduce__(self) -> tuple[object, ...]:
        """Makes a copy of the model call itself, and not the original."""
        return type(self), (self._model(), self.__name__, self.previous)

    def __call__(
        self, *arguments: object, tokendraw: Options | None = None, **keywords: object
    ) -> GenerateOutput:
        call = partial(self.stock(), *arguments, **keywords)
        if self.__name__ == "generate":
            return _run(self._model(), call, tokendraw or {})
        _loops.leave_to_stock("generate_batch and continuous batching", tokendraw or {})
        return call()


_METHODS = ("generate", "init_continuous_batching")


def install(model: PreTrainedModel) -> None:
    """Makes `model.generate`, and so any pipeline that uses the model, run on tokendraw."""
    _require_supported_release()
    if not hasattr(model, "generate"):
        raise Error(f"install needs a model that can generate, not {type(model).__name__}")
    for name in _METHODS:
        previous = vars(model).get(name)
        if hasattr(model, name) and not isinstance(previous, _Installed):
            vars(model)[name] = _Installed(model, name, previous)


def uninstall(model: PreTrainedModel) -> None:
    """Undoes `install`, if it was done."""
    for name in _METHODS:
        method = vars(model).get(name)
        if isinstance(method, _Installed):
            del vars(model)[name]
            if method.previous is not None:
                vars(model)[name] = method.previous
