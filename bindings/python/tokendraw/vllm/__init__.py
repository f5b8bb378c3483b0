"""tokendraw in vLLM. Start vLLM with TOKENDRAW_VLLM=1.

`Sampler` is a drop-in for `vllm.v1.sample.sampler.Sampler`, which releases 0.24 to 0.28 have.
`TokendrawSampler` is the same for `CPUSampler` in 0.35.
"""

from __future__ import annotations

from typing import Any

from .._adapters import chosen_draw, installed_release
from .._errors import Error

SUPPORTED = "vLLM 0.35 on a CPU, and 0.24 to 0.28 on a CPU or under a plug-in that samples on one"


def _refusal(found: str) -> Error:
    return Error(f"tokendraw supports {SUPPORTED}, not {found}. Unset TOKENDRAW_VLLM to go on")


def _uses_metadata_sampler() -> bool:
    version, numbers = installed_release("vllm")
    if numbers[:2] != (0, 35) and not (0, 24) <= numbers[:2] <= (0, 28):
        raise _refusal(f"vLLM {version}")
    return numbers[:2] != (0, 35)


def _load_model(wrapper: Any, *arguments: Any, **keywords: Any) -> None:
    """The sampler exists once the model is loaded, so here we can tell if it will be ours."""
    from vllm.platforms import current_platform as platform

    is_older = _uses_metadata_sampler()
    if not (platform.is_cpu() or (is_older and platform.is_out_of_tree())):
        raise _refusal(f"the {platform.device_type} platform")
    wrapper.worker.load_model(*arguments, **keywords)
    sampler = getattr(getattr(wrapper.worker, "model_runner", None), "sampler", None)
    if is_older:
        if type(sampler).__module__.startswith("vllm.v1.worker."):
            raise _refusal("this release's V2 model runner (set VLLM_USE_V2_MODEL_RUNNER=0)")
    elif sampler is not None:  # a pooling model has none, nor has an early pipeline stage
        from ._runner import adopt

        if not adopt(sampler, wrapper.vllm_config):
            raise _refusal(f"a model that samples with its own {type(sampler).__name__}")


def install() -> None:
    chosen_draw()  # a bad one stops start-up
    if _uses_metadata_sampler():
        from ._metadata import replace_stock

        replace_stock()
    # The runners are imported later, by the worker, which must patch PyTorch first.
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    WorkerWrapperBase.load_model = _load_model


def __getattr__(name: str) -> Any:
    """Each class needs modules that only its own releases of vLLM have."""
    if name == "Sampler":
        if not _uses_metadata_sampler():
            raise ImportError("vLLM 0.35 has no vllm.v1.sample.sampler.Sampler to stand in for")
        from ._metadata import Sampler

        return Sampler
    if name == "TokendrawSampler":
        from vllm.v1.worker.cpu.sampler import CPUSampler

        from ._runner import with_tokendraw

        return with_tokendraw(CPUSampler)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
