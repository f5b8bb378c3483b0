"""Where a request to llama-server ends, and where its thinking does."""

from __future__ import annotations

from .fields import Fields, Range

_LIMITS = ("n_predict", "max_completion_tokens", "max_tokens")


def stops(fields: Fields) -> dict[str, object]:
    """The server bans the ids that end a text, where it is told to ignore them."""
    given = [name for name in _LIMITS if fields.body.get(name) is not None][:1]
    limits = [name for name in given if fields.integer(name, -1, Range(-1)) != -1]
    ends = "banned" if fields.flag("ignore_eos") else "stop_ids"
    return {ends: fields.stop_ids(None), **fields.lengths(None, *limits)}


def _ids_of(fields: Fields, name: str, text: object) -> list[int] | None:
    if text is not None and not isinstance(text, str):
        fields.refuse(name, "a string")
    return fields.encode(name, text) if text else None


def thinking(fields: Fields) -> dict[str, object]:
    """A chat has no tags of its own: the server takes them from the model's template."""
    budget = fields.integer("thinking_budget_tokens", -1, Range(-1))
    budget = fields.integer("reasoning_budget_tokens", budget, Range(-1))
    if budget < 0:
        return {}
    ends = fields.strings("reasoning_budget_end_tags") or []
    end = ends[0] if ends else fields.body.get("reasoning_budget_end_tag")
    if len(ends) > 1:
        fields.refuse("reasoning_budget_end_tags", "one tag, for tokendraw to serve it")
    start, message = "reasoning_budget_start_tag", "reasoning_budget_message"
    return {
        "thinking_budget": budget,
        "thinking_start": _ids_of(fields, start, fields.body.get(start)),
        "thinking_end": _ids_of(fields, "reasoning_budget_end_tag", end),
        "thinking_message": _ids_of(fields, message, fields.body.get(message)),
    }
