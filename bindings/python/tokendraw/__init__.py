"""Turns [..., V] logits into tokens, at about the cost of reading them, with the same bits on every
CPU. `Options` lists the keyword arguments that the functions share."""

from . import watermark
from ._call import backends
from ._decoding import Continuations, Verdict, beam_step, verify
from ._errors import Error, RowError
from ._history import History
from ._masks import token_bitmask
from ._messages import status_message
from ._native import VERSION as __version__
from ._options import Options
from ._requests import from_request
from ._sampler import Sampler
from ._sampling import Result, edit_logits, probs, sample
from ._scoring import Scores, score

__all__ = [
    "Continuations",
    "Error",
    "History",
    "Options",
    "Result",
    "RowError",
    "Sampler",
    "Scores",
    "Verdict",
    "__version__",
    "backends",
    "beam_step",
    "edit_logits",
    "from_request",
    "probs",
    "sample",
    "score",
    "status_message",
    "token_bitmask",
    "verify",
    "watermark",
]
