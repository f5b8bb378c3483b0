"""The extension module. A failure raises what `_errors.error_for` gives."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_Shape = tuple[int, ...]
_Ids = NDArray[np.int32]
# A struct, by the names of its fields. The library writes int32, which an int64 array gets widened.
_Fields = Mapping[str, int | NDArray[np.generic]]

PARAMS_LAYOUT: dict[str, tuple[str, int, int]]  # a dtype, an offset, and that of a count or 0
NUMBERS: dict[str, tuple[int, str]]  # the status and the help of each that the library describes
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
F32: int
F16: int
BF16: int

class Logits:
    """Where the rows of a batch lie."""

    shape: _Shape  # of the batch, or of its indices
    indices: _Ids | None
    address: int
    rows: int
    width: int
    vocab: int  # may be lowered, for padding
    grammars: int  # the address of a tkd_grammar for each row, or 0
    def choose(self, indices: _Ids, /) -> None: ...

# Both give None for what cannot be read where it lies. Strides count elements.
def logits_of_array(array: object, is_bf16: bool, /) -> Logits | None: ...
def logits_at(
    owner: object, address: int, dtype: int, shape: _Shape, strides: _Shape, /
) -> Logits | None: ...

class Params:
    """One tkd_params for all rows, until a value needs one for each. A row of None means all."""

    shape: _Shape
    rows: int
    vocab: int  # 0 while it is unknown
    padded_vocab: int
    memory: bytearray
    samplers: tuple[Sampler, ...] | None
    def __init__(self, shape: _Shape, vocab: int, padded_vocab: int, /) -> None: ...
    def set(self, field: str, value: object, row: int | None = None, /) -> bool:
        """False unless the value is plain: a number, a list of numbers, or an array of a usual
        dtype, for one row or with the batch's own axes first. Ids are copied."""

    def update(self, options: Mapping[str, object], fields: Mapping[str, str], /) -> list[str]:
        """Sets the options that `fields` names, and returns those that are left."""

    def change_rules(self, cleared: int, added: int, row: int | None, /) -> None: ...
    def attach(self, history: History, row: int | None, /) -> bool:
        """As it is now. False if there is a prompt already."""

    def count_steps(self) -> None:
        """Makes each step the length of the output."""

    def withhold(self, row: int | None, /) -> None:
        """The row will fail as UNINITIALIZED."""

    def split(self) -> None: ...
    def use(self, samplers: Sequence[Sampler], replaces_lists: bool, /) -> None:
        """What is set from now on takes the place of their own values, but lists may add."""

class History:
    def __init__(self, source: History | _Ids, rules: int, /) -> None: ...
    def append(self, tokens: _Ids, /) -> None: ...
    def rollback(self, count: int, /) -> None: ...
    def tokens(self) -> tuple[bytes, bytes]: ...

class Sampler:
    step: int
    stream: int
    seed: int
    rules: int
    query_count: int
    output_count: int
    def __init__(self, source: Params | Sampler | bytes, row: int = 0, /) -> None: ...
    def accept(self, tokens: _Ids, /) -> None: ...
    def rollback(self, count: int, /) -> None: ...
    def change(self, params: Params, /) -> None:
        """Takes the values of parameters that use it, or else adds their constraints."""

    def take_step(self, params: Params, row: int, /) -> None:
        """Takes on what a call would give it for one step as that row, but for the uniforms."""

    def count_draw(self) -> None: ...
    def params(self) -> bytearray:
        """A tkd_params, whose lists last until the sampler next changes."""

    def tokens(self) -> tuple[bytes, bytes]: ...
    def save(self) -> bytes: ...

class Context:
    """Each call returns whether every row is good. It uses the parameters' samplers, if any."""

    def __init__(self, backend: str | None, threads: int, /) -> None: ...
    def sample(self, logits: Logits, params: Params, outputs: _Fields, /) -> bool: ...
    def draw(self, logits: Logits, params: Params, outputs: _Fields, /) -> bool: ...
    def edit_logits(self, logits: Logits, params: Params, outputs: _Fields, /) -> bool: ...
    def score(self, logits: Logits, params: Params, outputs: _Fields, tokens: _Ids, /) -> bool: ...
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

def backend_name(index: int, /) -> str | None: ...
def status_message(status: int, /) -> str: ...
def preset_rules(name: str, /) -> int | None: ...
