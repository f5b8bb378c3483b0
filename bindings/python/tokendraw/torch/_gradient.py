"""The gradients of `score` and `probs`.

Both describe q = softmax(z / T) over the kept tokens, where each edited logit z is linear in its
input. As with PyTorch's masks, which tokens are kept counts as constant. The backward pass asks the
kernel for q again, so the forward pass keeps nothing of the logits' size. On the host, the library
writes a score's gradient itself. That of `probs`, and any on a GPU, is worked out here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._call import Call
from .._convert.arrays import as_floats, as_ints, on_host, plain_tensor
from .._convert.logits import tensor_dtypes
from .._errors import Error, StatusError
from .._params import Params
from .._sampling import plan_whole_rows
from .._schema import DEFAULTS, EDIT_STEPS, Fields
from .._scoring import SCORE_ARGUMENTS, run_score
from ._device import DeviceCall, why_not_on_device

_RULES = _native.RULES
# With these options at their defaults, `probs` gives the distribution before any filter.
FILTERS = (
    "top_n_sigma", "dynatemp_range", "top_h", "top_k", "top_p", "min_p", "typical_p",
    "epsilon_cutoff", "eta_cutoff", "xtc_probability", "mirostat_tau", "adaptive_target",
)  # fmt: skip
_NOT_LINEAR = ("dynatemp_range", "adaptive_target")
_SUBTRACTIONS = ("frequency_penalty", "presence_penalty", "dry_multiplier")


def _refusal(option: str) -> Error:
    return Error(f"tokendraw has no gradient under {option}: leave it out, or detach the logits")


def _indices(name: str, value: object, device: torch.device) -> Tensor:
    return torch.from_numpy(as_ints(name, on_host(value)).astype(np.int64)).to(device)


def _turn_off(
    sets: NDArray[np.void], rows: NDArray[np.bool_] | slice, names: Sequence[str]
) -> None:
    for name in names:
        sets[name][rows] = DEFAULTS[name]


def _aim_at_what_is_scored(sets: NDArray[np.void]) -> None:
    """Changes each row's parameters so that `probs` gives the distribution that `score` reads."""

    def has(rule: str) -> NDArray[np.bool_]:
        return np.asarray(sets["rules"] & _RULES[rule], bool)

    is_raw = has("LOGPROBS_RAW") & ~has("LOGPROBS_PROCESSED") & ~has("LOGPROBS_UNTRUNCATED")
    is_greedy = (sets["temperature"] == 0) & (sets["dynatemp_range"] == 0)
    is_untruncated = has("LOGPROBS_UNTRUNCATED") | is_greedy & has("GREEDY_LOGPROBS_UNTRUNCATED")
    _turn_off(sets, is_untruncated, FILTERS)
    _turn_off(sets, is_untruncated & (sets["temperature"] == 0), ["temperature"])
    rules = sets["rules"][is_raw] | _RULES["TOLERATE_NON_FINITE"]
    sets[is_raw] = DEFAULTS
    sets["rules"][is_raw] = rules


def _plan(kind: str, call: Call) -> tuple[Params, Fields]:
    params, outputs = plan_whole_rows(call)
    if kind == "score":
        _aim_at_what_is_scored(params.sets)
    return params, outputs


def _distribution(
    kind: str, logits: Tensor, options: Mapping[str, object], seed: int | None
) -> tuple[Tensor, NDArray[np.void]]:
    """Returns q, with zeros for a row that fails, and the parameters that give it."""
    stays = not logits.is_cpu and why_not_on_device(logits, options) is None
    call = DeviceCall(logits, options) if stays else Call(on_host(logits), options)
    call.first_seed = seed
    params, outputs = _plan(kind, call)
    for name in _NOT_LINEAR:
        if params.sets[name].any():
            raise _refusal(name)
    if any(_native.STEPS[step] in params.sets["order"].tobytes() for step in EDIT_STEPS):
        raise _refusal("an order that names the penalties or DRY")
    if isinstance(call, DeviceCall):
        return call.results(params, outputs)["probs"], params.sets
    call.run(_native.Context.sample, params, outputs)
    return torch.from_numpy(outputs["probs"]).to(logits.device), params.sets


def _repetition_slopes(kind: str, logits: Tensor, options: Mapping[str, object]) -> Tensor:
    """The repetition penalty's derivative at each logit. The penalty multiplies a negative logit
    and divides any other, after any bias that comes before it."""

    def edited(inputs: Tensor, is_penalised: bool) -> Tensor:
        call = Call(inputs, options)
        params, outputs = _plan(kind, call)
        sets, every_row = params.sets, slice(None)
        _turn_off(sets, every_row, _SUBTRACTIONS)
        _turn_off(sets, every_row, ["bias_count" if is_penalised else "repetition_penalty"])
        _turn_off(sets, sets["rules"] & _RULES["BIAS_AFTER_PENALTIES"] != 0, ["bias_count"])
        call.run(_native.Context.edit_logits, params, outputs)
        return torch.from_numpy(outputs["probs"])

    quotients = edited(torch.ones(logits.shape), True).nan_to_num_(neginf=1)
    is_negative = edited(on_host(logits), False) < 0
    return torch.where(is_negative, 1 / quotients, quotients).to(logits.device)


def _of_scores(
    q: Tensor, tokens: Tensor, results: Sequence[Tensor], weights: Sequence[Tensor | None]
) -> Tensor:
    """The gradient of `score` with respect to z / T. It overwrites q."""
    (logprob, *_, entropy, status), (of_logprob, *_, of_entropy, _) = results, weights
    is_scored = (tokens >= 0) & (status == 0)
    weight = torch.zeros_like(logprob) if of_logprob is None else of_logprob.where(is_scored, 0)
    factor = weight[..., None]
    if of_entropy is not None:
        surprise = q.clamp(min=torch.finfo(q.dtype).tiny).log_().add_(entropy[..., None])
        factor = surprise.mul_(of_entropy.where(is_scored, 0)[..., None]).add_(factor)
    token_weight = weight.where(logprob > -torch.inf, 0)  # a token that was cut does not count
    return (
        q.mul_(factor)
        .neg_()
        .scatter_add_(-1, tokens.where(is_scored, 0)[..., None], token_weight[..., None])
    )


def _of_probs(q: Tensor, weights: Tensor) -> Tensor:
    """The gradient of `probs` with respect to z / T. A weight may be NaN where q is 0, as the
    gradient of q log q is."""
    products = (q * weights).masked_fill_(q == 0, 0)
    return products.addcmul_(q, products.sum(-1, keepdim=True), value=-1)


def _as_the_logits(gradient: Tensor, logits: Tensor, rows: object) -> Tensor:
    """Gives the gradient the logits' shape and dtype, by undoing `vocab_size` and `rows`."""
    width = logits.shape[-1]
    if gradient.shape[-1] < width:
        gradient = torch.nn.functional.pad(gradient, (0, width - gradient.shape[-1]))
    if rows is not None:
        whole = gradient.new_zeros(logits.shape).view(-1, width)
        # A row whose index is outside has failed, and adds only zeros.
        sources = _indices("rows", rows, logits.device).reshape(-1).clamp(0, len(whole) - 1)
        gradient = whole.index_add_(0, sources, gradient.reshape(-1, width)).view(logits.shape)
    return gradient.to(logits.dtype)


def _from_the_library(
    logits: Tensor, options: dict[str, object], arguments: Mapping[str, object], seed: int | None,
    weights: Sequence[Tensor | None],
) -> Tensor:  # fmt: skip
    """A score's gradient on the host. It makes no other tensor of the logits' size."""
    table, rows = plain_tensor("logits", logits.detach()).cpu(), options.get("rows")
    table = table if table.dtype in tensor_dtypes() else table.float()
    if rows is not None:
        sources, count = _indices("rows", rows, table.device), table[..., 0].numel()
        is_inside = (sources >= 0) & (sources < count)
        if (sources[is_inside].diff() <= 0).any():  # the library wants a row of logits for each
            chosen = table.reshape(count, -1)[sources.where(is_inside, 0)]
            own = torch.arange(sources.numel()).view(sources.shape).where(is_inside, -1)
            gradient = _from_the_library(
                chosen.float(), options | {"rows": own}, arguments, seed, weights
            )
            return _as_the_logits(gradient.to(logits.device), logits, rows)
    gradient = (torch.empty if rows is None else torch.zeros)(
        table.shape, dtype=table.dtype, device="cpu"
    )
    call = Call(table, options)
    call.first_seed = seed
    status = np.empty(call.shape, np.int32)
    outputs: Fields = {
        "status": status,
        "gradient": gradient.data_ptr(),
        "gradient_width": table.shape[-1],
    }
    for name, weight in ("logprob_weights", weights[0]), ("entropy_weights", weights[-2]):
        if weight is not None:
            outputs[name] = as_floats(name, on_host(weight), np.float32)
    if gradient.numel():
        run_score(call, arguments, outputs)
        if (status == _native.STATUSES["GRADIENT"]).any():
            raise StatusError(_native.STATUSES["GRADIENT"])
    return gradient.to(logits.device, logits.dtype)


def gradient_of_logits(
    kind: str, logits: Tensor, options: Mapping[str, object], seed: Tensor | None,
    results: Sequence[Tensor], weights: Sequence[Tensor | None],
) -> Tensor:  # fmt: skip
    """`weights` has the gradient with respect to each of `results`, or None."""
    for name in ("preprocessors", "grammar"):
        if options.get(name):
            raise _refusal(name)
    given = on_host({name: value for name, value in options.items() if name not in SCORE_ARGUMENTS})
    given["on_error"] = "status"  # a row that was skipped may hold anything
    first_seed = None if seed is None else int(seed)
    if kind == "score" and (logits.is_cpu or why_not_on_device(logits, options)):
        arguments = on_host({name: options[name] for name in SCORE_ARGUMENTS})
        return _from_the_library(logits, given, arguments, first_seed, weights)
    q, sets = _distribution(kind, plain_tensor("logits", logits), given, first_seed)
    if kind == "score":
        tokens = _indices("tokens", options["tokens"], q.device).reshape(q.shape[:-1])
        gradient = _of_scores(q, tokens, results, weights)
    else:
        assert weights[0] is not None
        gradient = _of_probs(q, weights[0])

    temperatures = np.where(sets["temperature"] > 0, sets["temperature"], np.inf)  # greedy is flat
    divisors = torch.from_numpy(temperatures).to(q.device)
    gradient /= divisors.reshape(*q.shape[:-1], 1) if len(sets) != 1 else divisors
    if (sets["repetition_penalty"] != 1).any():
        gradient *= _repetition_slopes(kind, logits, given)
    gradient = _as_the_logits(gradient, logits, given.get("rows"))
    if (sets["rules"] & _RULES["TOLERATE_NON_FINITE"]).any():
        gradient.masked_fill_(logits.isinf(), 0)  # tokens at +inf share the mass, however they move
    return gradient
