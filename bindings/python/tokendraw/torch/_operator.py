"""One operator for every call, which a compiler sees only by the shapes of its results."""

import copy
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from .._call import Call
from .._convert.arrays import MOST_PADDING, on_host, plain_tensor
from .._convert.shapes import has_entries, shape_of
from .._errors import Error, RowError
from .._native import STATUSES
from .._outputs import is_asked
from .._schema import OUTPUT_ARGUMENTS, OUTPUTS
from .._scoring import SCORE_ARGUMENTS, score_names
from ._device import DeviceCall, run_on_device, why_not_on_device
from ._gradient import gradient_of_logits
from ._host import run_on_host, warn_of_copies
from ._launch import dtype_of
from ._packing import pack, unpack

# Each call reads its options on the host, so Inductor must keep it out of a CUDA graph.
_TAGS = {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
_ASKING = tuple(dict.fromkeys(output.asked_by for output in OUTPUTS.values() if output.asked_by))
_AnyCall = TypeVar("_AnyCall", bound=Call)


def _fields(kind: str, options: Mapping[str, object]) -> list[str]:
    if kind != "sample":
        return ["probs"] if kind == "probs" else score_names(options)
    asked = [name for name in _ASKING if is_asked(options, name)]
    if not asked:
        return ["tokens", "status"]
    return [name for name, output in OUTPUTS.items() if output.asked_by in (None, *asked)]


def _run(
    kind: str, logits: object, options: Mapping[str, object], seed: Tensor | None
) -> list[Tensor]:
    argument_names = {"sample": OUTPUT_ARGUMENTS, "probs": (), "score": SCORE_ARGUMENTS}[kind]
    arguments = {
        name: options[name] for name in argument_names if is_asked(options, name) or kind == "score"
    }
    others = {name: options[name] for name in options if name not in argument_names}
    fields = _fields(kind, options)

    def seeded(call: _AnyCall) -> _AnyCall:
        call.first_seed = None if seed is None else int(seed)
        return call

    if not isinstance(logits, Tensor) or logits.is_cpu:
        return run_on_host(kind, seeded(Call(logits, others)), arguments, fields)
    device, logits = logits.device, plain_tensor("logits", logits)
    reason = why_not_on_device(logits, options)
    if reason is not None:
        warn_of_copies(reason)
    else:
        try:
            return run_on_device(kind, seeded(DeviceCall(logits, others)), arguments, fields)
        except RowError as error:  # the host raises it again, and names what removed the last token
            if error.status[error.status != 0].flat[0] != STATUSES["NO_TOKEN"]:
                raise
    call = seeded(Call(on_host(logits), on_host(others)))
    return [each.to(device) for each in run_on_host(kind, call, on_host(arguments), fields)]


@torch.library.custom_op("tokendraw::call", mutates_args=(), **_TAGS)  # type: ignore[untyped-decorator]
def _operator(
    kind: str, logits: Tensor, text: str, tensors: Sequence[Tensor], integers: Sequence[int],
    seed: Tensor | None,
) -> list[Tensor]:  # fmt: skip
    return _run(kind, logits, unpack(text, tensors, integers, True), seed)


def _size(given: object) -> int | None:
    """An option's value as a size. A tensor's is known only when the graph runs, and NumPy's
    integers come as tensors too."""
    if isinstance(given, Tensor):
        return torch.library.get_ctx().new_dynamic_size()  # type: ignore[no-any-return]
    return given if isinstance(given, int | torch.SymInt) else None


def _top_width(counts: object, vocab: int) -> int:
    if isinstance(counts, list):
        return max((_top_width(count, vocab) for count in counts), default=0)
    size = vocab if isinstance(counts, str) else _size(counts)
    if size is None:
        return 0
    return size if isinstance(counts, Tensor) else min(size + 0, vocab + MOST_PADDING)


def _longest(ids: object) -> int:
    if isinstance(ids, list) and any(each is None or has_entries(each) for each in ids):
        return max(map(_longest, ids))
    return (0, *shape_of(ids))[-1] if ids is None or has_entries(ids) else 1


@_operator.register_fake  # type: ignore[untyped-decorator]
def _shapes(
    kind: str, logits: Tensor, text: str, tensors: Sequence[Tensor], integers: Sequence[int],
    seed: Tensor | None,
) -> list[Tensor]:  # fmt: skip
    options = unpack(text, tensors, integers, False)
    batch = logits.shape[:-1] if options.get("rows") is None else shape_of(options["rows"])
    vocab = _size(options.get("vocab_size"))
    vocab = logits.shape[-1] if vocab is None else vocab
    widths = {
        "draws": _size(options.get("n")),
        "top_n": _top_width(options.get("logprobs"), vocab),
        "kept_width": _top_width(options.get("kept"), vocab),
        "query_width": _longest(options.get("logprob_ids")),
    }

    def empty(name: str) -> Tensor:
        last = widths.get(OUTPUTS[name].last_axis or "") if name in OUTPUTS else vocab
        return logits.new_empty(batch if last is None else (*batch, last), dtype=dtype_of(name))

    return [empty(name) for name in _fields(kind, options)]


# ---- Gradients ----


@torch.library.custom_op("tokendraw::gradient", mutates_args=(), **_TAGS)  # type: ignore[untyped-decorator]
def _gradient(
    kind: str, logits: Tensor, text: str, tensors: Sequence[Tensor], integers: Sequence[int],
    seed: Tensor | None, results: Sequence[Tensor], weights: Sequence[Tensor | None],
) -> Tensor:  # fmt: skip
    options = unpack(text, tensors, integers, True)
    return gradient_of_logits(kind, logits, options, seed, results, weights)


@_gradient.register_fake  # type: ignore[untyped-decorator]
def _shape_of_gradient(kind: str, logits: Tensor, *others: object) -> Tensor:
    return logits.new_empty(logits.shape)


def _save(
    ctx: FunctionCtx,
    inputs: tuple[str, Tensor, str, list[Tensor], list[int], Tensor | None],
    output: list[Tensor],
) -> None:
    ctx.kind, logits, ctx.text, tensors, ctx.integers, seed = inputs
    ctx.tensor_count = len(tensors)
    ctx.save_for_backward(logits, seed, *tensors, *(output if ctx.kind == "score" else ()))


def _backward(ctx: FunctionCtx, weights: list[Tensor | None]) -> tuple[object, ...]:
    logits, seed, *others = ctx.saved_tensors
    tensors, results = others[: ctx.tensor_count], others[ctx.tensor_count :]
    gradient = _gradient(ctx.kind, logits, ctx.text, tensors, ctx.integers, seed, results, weights)
    return None, gradient, None, [None] * len(tensors), None if ctx.integers else [], None


_operator.register_autograd(_backward, setup_context=_save)


def _snapshot(name: str, value: object) -> object:
    if name in ("preprocessors", "grammar"):  # the backward pass only refuses these
        return bool(value) or None
    return value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """Autograd outside a compiled graph, where the options can be any objects."""

    @staticmethod
    def forward(
        ctx: FunctionCtx,
        logits: Tensor,
        kind: str,
        options: Mapping[str, object],
        seed: Tensor | None,
    ) -> tuple[Tensor, ...]:
        results = _run(kind, logits.detach(), options, seed)
        # A loop may append to its history, or fill its mask anew, before the backward pass.
        ctx.options = {name: _snapshot(name, value) for name, value in options.items()}
        ctx.kind, ctx.seed = kind, seed
        ctx.save_for_backward(logits, *(results if kind == "score" else ()))
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: FunctionCtx, *weights: Tensor | None) -> tuple[object, ...]:
        if torch.is_grad_enabled():
            raise Error("tokendraw has no second derivatives, so it cannot serve create_graph=True")
        logits, *results = ctx.saved_tensors
        gradient = gradient_of_logits(ctx.kind, logits, ctx.options, ctx.seed, results, weights)
        return gradient, None, None, None


def _wants_gradient(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(_wants_gradient(each) for each in value if not isinstance(each, int | float))
    return isinstance(value, Tensor) and value.requires_grad


# ---- The way in ----


def first_seed(
    options: Mapping[str, object], draws: bool, generator: torch.Generator | None
) -> Tensor | None:
    """A seed for rows that have none. None, leaving the generator alone, if no row may use it."""
    seed = options.get("seed")
    lacks_one = seed is None or (isinstance(seed, list | tuple) and any(s is None for s in seed))
    if not lacks_one or not (draws or options.get("xtc_probability") is not None):
        return None
    if generator is None:
        return torch.randint(2**62, (), device="cpu")
    return torch.randint(2**62, (), generator=generator, device=generator.device).cpu()


def _run_eagerly(
    kind: str,
    logits: Tensor,
    options: Mapping[str, object],
    seed: Tensor | None,
    has_gradient: bool,
) -> Sequence[Tensor]:
    if has_gradient:
        return list(_Differentiable.apply(logits, kind, options, seed))
    return _run(kind, logits, options, seed)


@functools.cache
def _untraced() -> Callable[..., Sequence[Tensor]]:
    """`_run_eagerly`, untraced: after a graph break, Dynamo would fail on NumPy's structs."""
    return torch.compiler.disable(_run_eagerly)  # type: ignore[no-any-return]


def call(
    kind: str, logits: Tensor, options: Mapping[str, object], seed: Tensor | None
) -> dict[str, Tensor]:
    """Runs "sample", "probs" or "score", as `kind` says. Returns the results by name."""
    records = kind != "sample" and torch.is_grad_enabled()
    for name, value in options.items() if records else ():
        if _wants_gradient(value):
            raise Error(f"tokendraw has a gradient for the logits alone: detach {name}")
    has_gradient = records and isinstance(logits, Tensor) and logits.requires_grad
    if torch.compiler.is_compiling():
        tensors: list[Tensor] = []
        integers: list[int] = []
        text = pack(options, tensors, integers)
        logits = logits if has_gradient else logits.detach()
        results = _operator(kind, logits, text, tensors, integers, seed)
    else:
        run = _untraced() if "torch._dynamo" in sys.modules else _run_eagerly
        results = run(kind, logits, options, seed, has_gradient)
    return dict(zip(_fields(kind, options), results, strict=True))
