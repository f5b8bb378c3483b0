"""From the options that choose rules to the bits of tkd_params.rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _native
from ._errors import Error, check

_RULES = {name.lower(): bit for name, bit in _native.RULES.items()}
_LOGPROB_BITS = _RULES["logprobs_processed"] | _RULES["logprobs_untruncated"]


def rule_change(name: str, value: Any) -> tuple[int, int]:
    """The bits that an option clears, and those that it then sets."""
    if value is None:
        return 0, 0
    if name == "preset":
        status, rules = _native.preset_rules(str(value))
        check(status)
        return 0, rules
    if name == "logprobs_mode":
        if value not in ("raw", "processed", "untruncated"):
            raise Error(f"logprobs_mode must be raw, processed or untruncated, not {value!r}")
        return _LOGPROB_BITS, _RULES.get(f"logprobs_{value}", 0)
    switches = value if name == "rules" else {name: value}
    if not isinstance(switches, Mapping) or switches.keys() - _RULES.keys():
        raise Error(
            f"rules must be a dict from any of these names to True or False: {list(_RULES)}"
        )
    return sum(_RULES[key] for key in switches), sum(_RULES[k] for k, on in switches.items() if on)
