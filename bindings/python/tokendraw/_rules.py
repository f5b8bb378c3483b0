"""From the options that choose rules to the bits of tkd_params.rules."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from . import _native
from ._errors import Error
from ._messages import did_you_mean, shown, status_message
from ._values import only_entry

_RULES = {name.lower(): bit for name, bit in _native.RULES.items()}
_LOGPROB_MODES = ("raw", "processed", "untruncated")
_LOGPROB_BITS = sum(_RULES[f"logprobs_{mode}"] for mode in _LOGPROB_MODES)


def rule_change(name: str, value: Any) -> tuple[int, int]:
    """The bits that an option clears, and those that it then sets."""
    if value is None:
        return 0, 0
    if name == "preset":
        status, rules = _native.preset_rules(_text(value))
        if status:
            raise Error(f"{status_message(status)}, not {shown(value)}")
        return 0, rules
    if name == "logprobs_mode":
        if not isinstance(value, str) or value not in _LOGPROB_MODES:
            raise Error(f"logprobs_mode must be raw, processed or untruncated, not {shown(value)}")
        return _LOGPROB_BITS, _RULES[f"logprobs_{value}"]
    switches = value if name == "rules" else {name: value}
    if not isinstance(switches, Mapping):
        raise Error(f"rules must be a dict from a rule's name to True or False, not {shown(value)}")
    cleared = added = 0
    for rule, switch in switches.items():
        if rule not in _RULES:
            raise Error(f"rules has the unknown name {shown(rule)}{did_you_mean(rule, _RULES)}")
        if switch is not None:
            cleared |= _RULES[rule]
            added |= _RULES[rule] * _is_on(rule, switch)
    return cleared, added


def _text(value: Any) -> str:
    """A collection is no name, and its text could be huge."""
    is_collection = isinstance(value, Collection) and getattr(value, "ndim", None) != 0
    return "" if is_collection and not isinstance(value, str) else str(value)


def _is_on(name: str, switch: Any) -> bool:
    """Python would take "false" for true, so text counts only where it means yes."""
    switch = only_entry(switch)
    if isinstance(switch, str) and switch.lower() in ("true", "yes", "on", "1"):
        return True
    is_scalar = isinstance(switch, int | float) or getattr(switch, "shape", None) == ()
    if not is_scalar or isinstance(switch, str):
        raise Error(f"{name} must be True or False, not {shown(switch)}")
    return bool(switch)
