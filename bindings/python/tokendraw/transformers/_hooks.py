"""Lets one call of generate() replace some of transformers' functions, and no other call.

transformers' own loops stay in charge of caches, streamers and outputs. Its `custom_generate` would
not serve, since it is not given the streamer, the tokenizer or the assistant."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from transformers.generation import GenerationMixin, utils

_OWNERS = {
    "_sample": GenerationMixin,
    "_beam_search": GenerationMixin,
    "_assisted_decoding": GenerationMixin,
    "_get_top_k_continuations": GenerationMixin,
    "_get_candidate_generator": GenerationMixin,
    "_speculative_sampling": utils,
}
_active: ContextVar[Mapping[str, Callable[..., object]]] = ContextVar("tokendraw")
_lock = threading.Lock()
_hooked: set[str] = set()


def _hook(name: str) -> None:
    stock = getattr(_OWNERS[name], name)

    @functools.wraps(stock)
    def dispatch(*arguments: object, **keywords: object) -> object:
        replacement = _active.get({}).get(name)
        if replacement is None:
            return stock(*arguments, **keywords)
        return replacement(stock, *arguments, **keywords)

    setattr(_OWNERS[name], name, dispatch)


@contextmanager
def replacing(**replacements: Callable[..., object]) -> Iterator[None]:
    """Replaces functions within the block, and puts aside an outer block's replacements. Each
    replacement's first argument is the stock function, which is transformers' own."""
    with _lock:
        for name in replacements.keys() - _hooked:
            _hook(name)
            _hooked.add(name)
    token = _active.set(replacements)
    try:
        yield
    finally:
        _active.reset(token)
