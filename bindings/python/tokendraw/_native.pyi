"""The extension module. A failure raises what `_errors.error_for` gives."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_Shape = tuple[int, ...]
_Ids = NDArray[np.int32]
# A struct, by the names of its fields. The library's int32 results are widened in an int64 array.
_Fields = Mapping[str, int | NDArray[np.generic]]

PARAMS_LAYOUT: dict[str, tuple[str, int, int]]  # a field's dtype, offset, and count's offset or 0
NUMBERS: dict[str, tuple[int, str]]  # each numeric option's error status and help text
STEPS: dict[str, int]
RULES: dict[str, int]
STATUSES: dict[str, int]
MATH: str
VERSION: str
MAX_VOCAB: int
MAX_ROWS: int
MAX_LIST: int
MAX_BREAKERS: int
MAX_DRAFT: int
MAX_DRAWS: int
MAX_BEAMS: int
MAX_THREADS: int
MAX_WATERMARK_WIDTH: int
WATERMARK_WIDTH: int
NO_WATERMARK: int
KEY_NOT_SAVED: int
F32: int
F16: int
BF16: int

class Logits:
    """The address, dtype and layout of a batch's rows."""

    shape: _Shape  # of the batch, or of its indices
    indices: _Ids | None
    address: int
    rows: int
    width: int
    vocab: int  # may be lowered, for padding
    grammars: int  # the address of a tkd_grammar for each row, or 0
    def choose(self, indices: _Ids, /) -> None: ...

def logits_of_array(array: object, is_bf16: bool, /) -> Logits | None:
    """None if the array cannot be read without a copy."""

def logits_at(
    owner: object, address: int, dtype: int, shape: _Shape, strides: _Shape, /
) -> Logits | None:
    """None if the memory cannot be read without a copy. Strides count elements."""

class Params:
    """One tkd_params (a set) for all rows, until `split` gives each its own. Row None means all."""

    shape: _Shape
    rows: int
    vocab: int  # 0 while it is unknown
    padded_vocab: int
    memory: bytearray
    samplers: tuple[Sampler, ...] | None
    def __init__(self, shape: _Shape, vocab: int, padded_vocab: int, /) -> None: ...
    def set(self, field: str, value: object, row: int | None = None, /) -> bool:
        """Sets a field, or returns False unless the value is plain: a number, a list of numbers, or
        an array of a usual dtype, for one row or with the batch's axes first. Ids are copied."""

    def update(self, options: Mapping[str, object], fields: Mapping[str, str], /) -> list[str]:
        """Sets each plain option that `fields` maps to a field. Returns the others' names."""

    def change_rules(self, cleared: int, added: int, row: int | None, /) -> None: ...
    def attach(self, history: History, row: int | None, /) -> bool:
        """Gives the row a snapshot of the history. False if the row has a prompt already."""

    def count_steps(self) -> None:
        """Sets each row's `step` to the length of its output."""

    def withhold(self, row: int | None, /) -> None:
        """Makes the row fail with the status UNINITIALIZED."""

    def split(self) -> None: ...
    def use(self, samplers: Sequence[Sampler], replaces_lists: bool, /) -> None:
        """Gives each row a sampler. Values that are set from now on replace the samplers' own, but
        lists add to theirs unless `replaces_lists`."""

class History:
    def __init__(self, source: History | _Ids, rules: int, /) -> None: ...
    def append(self, tokens: _Ids, /) -> None: ...
    def rollback(self, count: int, /) -> None: ...
    def tokens(self) -> tuple[bytes, bytes]: ...

class Sampler:
    step: int
    stream: int
    seed: int
    watermark_key: int
    rules: int
    query_count: int
    output_count: int
    def __init__(self, source: Params | Sampler | bytes, row: int = 0, /) -> None: ...
    def accept(self, tokens: _Ids, /) -> None: ...
    def force(self, tokens: _Ids, /) -> None: ...
    def finished(self) -> int: ...
    def rollback(self, count: int, /) -> None: ...
    def change(self, params: Params, /) -> None:
        """Takes the options of `params` after their `use`, or else adds their constraints."""

    def take_step(self, params: Params, row: int, /) -> None:
        """Keeps the options that `params` gives that row for one step, except the uniforms."""

    def count_draw(self) -> None: ...
    def params(self) -> bytearray:
        """The next draw's tkd_params. Its lists are valid until the sampler next changes."""

    def tokens(self) -> tuple[bytes, bytes]: ...
    def save(self) -> bytes: ...

class Context:
    """Each call returns whether every row is good. It uses the parameters' samplers, if any."""

    def __init__(self, backend: str | None, threads: int, /) -> None: ...
    def sample(self, logits: Logits, params: Params, outputs: _Fields, /) -> bool: ...
    def draw(self, logits: Logits, params: Params, outputs: _Fields, /) -> bool: ...
    def edit_logits(self, logits: Logits, params: Params, outputs: _Fields, /) -> bool: ...
    def score(self, logits: Logits, params: Params, outputs: _Fields, tokens: _Ids, /) -> bool: ...
    def replay(
        self, logits: Logits, params: Params, outputs: _Fields, tokens: _Ids, lengths: _Ids,
        samplers: tuple[Sampler, ...], /,
    ) -> bool: ...  # fmt: skip
    def why_no_token(
        self, logits: Logits, params: Params, no_outputs: _Fields, row: int, /
    ) -> str | None: ...
    def verify(
        self, logits: Logits, params: Params, outputs: _Fields, drafts: _Fields, /
    ) -> bool: ...
    def beam_step(
        self, logits: Logits, params: Params, outputs: _Fields, beams: _Fields, /
    ) -> bool: ...

class Split:
    def __init__(self, context: Context, /) -> None: ...
    def sample(
        self, shard: Logits, params: Params, outputs: _Fields, first_id: int, columns: int,
        tag: int, exchange: Callable[[bytes], tuple[bytes, ...]], /,
    ) -> bool: ...  # fmt: skip

def structs_of(batch: Mapping[str, int], outputs: Mapping[str, int], /) -> tuple[bytes, bytes]:
    """The bytes of a tkd_batch and of a tkd_outputs."""

def detect(tokens: _Ids, key: int, width: int, /) -> tuple[float, float, int]: ...
def backend_name(index: int, /) -> str | None: ...
def status_message(status: int, /) -> str: ...
def preset_rules(name: str, /) -> int | None: ...
