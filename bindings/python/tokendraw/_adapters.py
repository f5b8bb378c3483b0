"""What the adapters share: the choice of draw, and a log that says who is sampling."""

from __future__ import annotations

import functools
import logging
import os
import sys

from . import _native
from ._call import backends
from ._errors import Error
from ._messages import shown, status_message

_logger = logging.getLogger("tokendraw")
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


@functools.cache
def chosen_draw() -> str:
    """The draw for all of a server's requests. The default is Gumbel, as in vLLM and SGLang."""
    draw = os.environ.get("TOKENDRAW_DRAW", "").lower() or "gumbel"
    if draw not in ("cdf", "gumbel"):
        raise Error(f"TOKENDRAW_DRAW must be cdf or gumbel, not {shown(draw)}")
    return draw


@functools.cache
def announce(engine: str, draw: str = "cdf") -> None:
    backend = os.environ.get("TOKENDRAW_BACKEND") or backends()[0]
    message = f"tokendraw {_native.VERSION} ({backend}) is sampling for {engine}"
    message += ", with the Gumbel draw" if draw == "gumbel" else ""
    if _logger.hasHandlers():
        _logger.info(message)
    else:  # Python's handler of last resort drops anything below a warning
        print(message, file=sys.stderr, flush=True)


@functools.cache
def hand_back(engine: str, what: str) -> None:
    """Warns once for each kind of request that tokendraw cannot serve."""
    _logger.warning("tokendraw leaves %s to %s's own sampler", what, engine)


@functools.cache
def say_untested(engine: str, version: str) -> None:
    _logger.warning(
        "tokendraw %s is untested with %s %s, but the interface that it uses is unchanged",
        _native.VERSION, engine, version,
    )  # fmt: skip


def hand_back_failures(engine: str, statuses: list[int]) -> None:
    for status in set(statuses) - {0}:
        hand_back(engine, f"a row that it refuses ({status_message(status)})")
