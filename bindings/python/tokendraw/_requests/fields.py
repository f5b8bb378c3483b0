"""Typed access to a request's JSON, with errors in the request's own names."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple, NoReturn, TypeGuard, TypeVar

from .._errors import Error
from .._keys import Secret
from .._masks import Tokenizer
from .._messages import shown

T = TypeVar("T")
Default = TypeVar("Default", bound=float | None)
INT64 = range(-(2**63), 2**63)


class Range(NamedTuple):
    least: float
    most: float = math.inf
    excludes_least: bool = False

    def holds(self, value: float) -> bool:
        is_inside = self.least <= value <= self.most and abs(value) != math.inf
        return is_inside and not (self.excludes_least and value == self.least)

    def __str__(self) -> str:
        if self.most == math.inf:
            return f"{'above' if self.excludes_least else 'of at least'} {self.least}"
        return f"in {'(' if self.excludes_least else '['}{self.least}, {self.most}]"


FRACTION, POSITIVE_FRACTION, POSITIVE = (
    Range(0, 1),
    Range(0, 1, True),
    Range(0, excludes_least=True),
)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Fields:
    """A request's fields. One that is absent or null takes its default. An engine that converts
    between types overrides the `as_` methods, which raise ValueError for what it refuses."""

    body: Mapping[str, object]
    tokenizer: Tokenizer | None
    vocab_size: int | None
    eos_ids: tuple[int, ...] = ()
    watermark_key: Secret | None = None

    def as_number(self, value: object) -> float:
        if not is_number(value):
            raise ValueError
        return float(value)

    def as_integer(self, value: object) -> int:
        """JSON does not tell 40.0 from 40."""
        if not is_number(value) or not (isinstance(value, Integral) or float(value).is_integer()):
            raise ValueError
        return int(value)

    def as_flag(self, value: object) -> bool:
        if not isinstance(value, Real) or value not in (True, False):
            raise ValueError
        return bool(value)

    def as_list(self, value: object, convert: Callable[[object], T]) -> list[T]:
        if not isinstance(value, list | tuple):
            raise ValueError
        return [convert(entry) for entry in value]

    def as_token(self, value: object) -> int:
        if not self.is_token(id := self.as_integer(value)):
            raise ValueError
        return id

    def is_token(self, id: int) -> bool:
        return 0 <= id < (2**31 if self.vocab_size is None else self.vocab_size)

    # ---- A field by its name ----

    def refuse(self, name: str, expected: str) -> NoReturn:
        raise Error(f"{name} must be {expected}, not {shown(self.body.get(name))}") from None

    def get(self, name: str, convert: Callable[[object], T], expected: str) -> T | None:
        value = self.body.get(name)
        try:
            return None if value is None else convert(value)
        except Error:
            raise
        except (ValueError, OverflowError):
            self.refuse(name, expected)

    def _check(self, name: str, value: float | None, kind: str, limits: Range | None) -> None:
        if limits and value is not None and not limits.holds(value):
            self.refuse(name, f"{kind} {limits}")

    def number(self, name: str, default: Default, limits: Range | None = None) -> float | Default:
        value = self.get(name, self.as_number, "a number")
        self._check(name, value, "a number", limits)
        return default if value is None else value

    def numbers(self, **limits: Range | None) -> dict[str, float | None]:
        return {name: self.number(name, None, limit) for name, limit in limits.items()}

    def integer(self, name: str, default: Default, limits: Range | None = None) -> int | Default:
        value = self.get(name, self.as_integer, "an integer")
        self._check(name, value, "an integer", limits)
        return default if value is None else value

    def flag(self, name: str) -> bool:
        return bool(self.get(name, self.as_flag, "true or false"))

    def tokens(self, name: str) -> list[int] | None:
        expected = "a list of ids in the vocabulary"
        return self.get(name, lambda value: self.as_list(value, self.as_token), expected)

    def strings(self, name: str) -> list[str] | None:
        def as_string(value: object) -> str:
            if not isinstance(value, str):
                raise ValueError
            return value

        return self.get(name, lambda value: self.as_list(value, as_string), "a list of strings")

    def bias(self, name: str, limits: Range | None = None) -> dict[int, float] | None:
        def as_bias(value: object) -> dict[int, float]:
            if not isinstance(value, Mapping):
                raise ValueError
            bias = {
                self.as_token(int(key) if isinstance(key, str) else key): self.as_number(each)
                for key, each in value.items()
            }
            if limits and not all(map(limits.holds, bias.values())):
                raise ValueError
            return bias

        expected = f"an object from ids in the vocabulary to numbers {limits or ''}"
        return self.get(name, as_bias, expected.strip()) or None

    def is_chat(self) -> bool:
        """A completion's `logprobs` is a count. A chat's is a flag, beside `top_logprobs`."""
        if "messages" in self.body or "prompt" in self.body:
            return "messages" in self.body
        return isinstance(self.body.get("logprobs"), bool) or "top_logprobs" in self.body

    def refuse_unserved(self, idle_values: Mapping[str, Iterable[object]]) -> None:
        """Refuses fields that change the distribution, unless null or at a value that is off."""
        for name, idle in idle_values.items():
            if self.body.get(name) not in (None, *idle):
                raise Error(
                    f"{name} changes the distribution, and tokendraw does not serve it. "
                    "If you do, take it out of the request"
                )

    def lengths(self, least: str | None, *most: str) -> dict[str, int | None]:
        """min_tokens, and max_tokens from the first of the fields `most` that is given."""
        limits = [self.integer(name, None) for name in most]
        name, limit = next(
            (each for each in zip(most, limits, strict=True) if each[1] is not None), ("", None)
        )
        if limit is not None and limit < 1:
            self.refuse(name, "at least 1 for there to be anything to sample")
        shortest = least and self.integer(least, None, Range(0, limit or math.inf))
        return {"min_tokens": shortest or None, "max_tokens": limit}

    def stop_ids(self, given: Iterable[int] | None, with_eos: bool = True) -> list[int] | None:
        """An id outside the vocabulary is never drawn, and is dropped."""
        ids = dict.fromkeys((*(self.eos_ids if with_eos else ()), *(given or ())))
        return list(filter(self.is_token, ids)) or None

    def any_ids(self, name: str) -> list[int]:
        return (
            self.get(name, lambda value: self.as_list(value, self.as_integer), "a list of ids")
            or []
        )

    # ---- Text ----

    def need_tokenizer(self, name: str) -> Tokenizer:
        if self.tokenizer is None:
            raise Error(f"{name} holds text, so from_request needs tokenizer=")
        return self.tokenizer

    def utf8(self, name: str, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError:
            self.refuse(name, "valid Unicode")

    def encode(self, name: str, text: str) -> list[int]:
        self.utf8(name, text)
        return list(self.need_tokenizer(name).encode(text, add_special_tokens=False))
