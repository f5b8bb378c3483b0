"""Typed access to a request's JSON, with errors in the request's own names."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NoReturn

from .._errors import Error


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_integer(value: Any) -> bool:
    """JSON does not tell 40.0 from 40."""
    return is_number(value) and (isinstance(value, Integral) or float(value).is_integer())


def is_list_of(value: Any, test: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and all(map(test, value))


def is_ids(value: Any) -> bool:
    return is_list_of(value, is_integer)


def id_in_key(key: Any) -> int | None:
    """JSON's keys are strings."""
    try:
        return int(key) if isinstance(key, str) or is_integer(key) else None
    except ValueError:
        return None


@dataclass(frozen=True)
class Fields:
    body: Mapping[str, Any]
    tokenizer: Any
    vocab_size: int | None

    def refuse(self, name: str, expected: str) -> NoReturn:
        raise Error(f"{name} must be {expected}, not {reprlib.repr(self.body.get(name))}")

    def get(
        self, name: str, test: Callable[[Any], bool], expected: str, default: Any = None
    ) -> Any:
        value = self.body.get(name)
        if value is None:
            return default
        return value if test(value) else self.refuse(name, expected)

    def number(self, name: str, default: float | None = None) -> Any:
        return self.get(name, is_number, "a number", default)

    def numbers(self, *names: str) -> dict[str, Any]:
        return {name: self.number(name) for name in names}

    def integer(self, name: str, default: int | None = None) -> Any:
        value = self.get(name, is_integer, "an integer", default)
        return None if value is None else int(value)

    def flag(self, name: str) -> bool:
        return bool(self.get(name, lambda value: value in (True, False), "true or false"))

    def ids(self, name: str) -> list[int] | None:
        return [int(id) for id in self.get(name, is_ids, "a list of token ids", ())] or None

    def strings(self, name: str) -> Any:
        return self.get(
            name, lambda v: is_list_of(v, lambda s: isinstance(s, str)), "a list of strings"
        )

    def bias(self, name: str) -> dict[int, float] | None:
        def is_bias(value: Any) -> bool:
            return isinstance(value, Mapping) and all(
                id_in_key(key) is not None and is_number(bias) for key, bias in value.items()
            )

        given = self.get(name, is_bias, "an object from token ids to numbers", {})
        return {int(key): bias for key, bias in given.items()} or None

    def logprobs(self, top_by_default: int = 0) -> Any:
        """A completion gives a count. A chat gives a flag, and the count as top_logprobs."""
        if isinstance(self.body.get("logprobs"), bool):
            return self.integer("top_logprobs", top_by_default) if self.body["logprobs"] else None
        return self.integer("logprobs")

    def is_token(self, id: int) -> bool:
        return id >= 0 and (self.vocab_size is None or id < self.vocab_size)

    def summed_bias(self, pairs: Iterable[tuple[int, float]]) -> dict[int, float] | None:
        bias: dict[int, float] = {}
        for id, value in pairs:
            if self.is_token(id):
                bias[id] = bias.get(id, 0) + value
        return bias or None

    def need_tokenizer(self, name: str) -> Any:
        if self.tokenizer is None:
            raise Error(f"{name} holds text, so from_request needs tokenizer=")
        return self.tokenizer

    def encode(self, name: str, text: str) -> list[int]:
        return list(self.need_tokenizer(name).encode(text, add_special_tokens=False))
