"""tokendraw in vLLM. Start vLLM with TOKENDRAW_VLLM=1.

`Sampler` is a drop-in for `vllm.v1.sample.sampler.Sampler`, which releases 0.24 to 0.28 have.
`TokendrawSampler` is the same for `CPUSampler` from 0.35 on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._adapters import chosen_draw, say_untested
from .._errors import Error
from .._interfaces import installed_release, missing_from

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.v1.worker.worker_base import WorkerWrapperBase

SUPPORTED = (
    "vLLM 0.35 and 0.36 on a CPU, and 0.24 to 0.28 on a CPU or under a plug-in that samples on one"
)
_NEWEST_TESTED = (0, 36, 0)


def _refusal(found: str) -> Error:
    return Error(f"tokendraw supports {SUPPORTED}, not {found}. Unset TOKENDRAW_VLLM to go on")


def _uses_metadata_sampler() -> bool:
    version, numbers = installed_release("vllm")
    is_older = (0, 24) <= numbers[:2] <= (0, 28)
    if numbers[:2] < (0, 35) and not is_older:
        raise _refusal(f"vLLM {version}")
    return is_older


def _refusal_of(changes: list[str]) -> Error:
    return _refusal(f"vLLM {installed_release('vllm')[0]}, in which {' and '.join(changes)}")


def _adopt(runner: Any, config: VllmConfig) -> None:
    from ._interface import changes_to
    from ._runner import adopt, is_adopted, is_stock

    sampler = runner.sampler
    if not is_adopted(sampler):
        if not is_stock(sampler):
            raise _refusal(f"a model that samples with its own {type(sampler).__name__}")
        if changes := changes_to(sampler):
            raise _refusal_of(changes)
    version, numbers = installed_release("vllm")
    if numbers > _NEWEST_TESTED:
        say_untested("vLLM", version)
    adopt(runner, config)


def _load_model(wrapper: WorkerWrapperBase, *arguments: object, **keywords: object) -> None:
    """Loads the model, which makes the sampler. Then adopts that sampler, or refuses it."""
    from vllm.platforms import current_platform as platform

    is_older = _uses_metadata_sampler()
    if not (platform.is_cpu() or (is_older and platform.is_out_of_tree())):
        raise _refusal(f"the {platform.device_type} platform")
    wrapper.worker.load_model(*arguments, **keywords)
    runner: Any = getattr(wrapper.worker, "model_runner", None)
    if is_older:
        if type(getattr(runner, "sampler", None)).__module__.startswith("vllm.v1.worker."):
            raise _refusal("this release's V2 model runner (set VLLM_USE_V2_MODEL_RUNNER=0)")
    elif changes := missing_from(
        wrapper.worker, ["model_runner.sampler", "model_runner.finish_requests"]
    ):
        raise _refusal_of(changes)
    elif runner.sampler is not None:  # a pooling model has none, nor has an early pipeline stage
        _adopt(runner, wrapper.vllm_config)


def install() -> None:
    chosen_draw()  # a bad TOKENDRAW_DRAW stops start-up
    if _uses_metadata_sampler():
        from ._metadata import replace_stock

        replace_stock()
    # The runners are imported later, by the worker, which must patch PyTorch first.
    try:
        from vllm.v1.worker.worker_base import WorkerWrapperBase
    except ImportError as error:
        raise _refusal_of(["WorkerWrapperBase is gone"]) from error
    WorkerWrapperBase.load_model = _load_model


def __getattr__(name: str) -> type:
    """Imports a sampler class on demand: each needs modules that only its releases of vLLM have."""
    if name == "Sampler":
        if not _uses_metadata_sampler():
            raise ImportError("this vLLM has no vllm.v1.sample.sampler.Sampler to stand in for")
        from ._metadata import Sampler

        return Sampler
    if name == "TokendrawSampler":
        from vllm.v1.worker.cpu.sampler import CPUSampler

        from ._runner import with_tokendraw

        return with_tokendraw(CPUSampler)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
