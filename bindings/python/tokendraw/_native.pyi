PARAMS_LAYOUT: dict[str, tuple[str, int]]
OPTION_STATUSES: dict[str, int]
OPTION_HELPS: dict[str, str]
MATH: str
STEPS: dict[str, int]
RULES: dict[str, int]
STATUSES: dict[str, int]
DEFAULT_PARAMS: bytes
VERSION: str
ERR_ROWS: int
ERR_MEMORY: int
MAX_VOCAB: int
MAX_ROWS: int
MAX_LIST: int
MAX_BREAKERS: int
MAX_DRAFT: int
MAX_DRAWS: int
MAX_BEAMS: int
MAX_THREADS: int

def run(
    name: str,
    context: object,
    batch: dict[str, object],
    outputs: dict[str, object],
    decoding: dict[str, object] = ...,
    histories: tuple[object, ...] = ...,
    rank: tuple[object, ...] = ...,
    /,
) -> int: ...
def structs_of(batch: dict[str, int], outputs: dict[str, int], /) -> tuple[bytes, bytes]: ...
def address(array: object, /) -> int: ...
def new_context(backend: str | None, threads: int, /) -> object: ...
def step(
    context: object, logits: object, tokens: object, layout: tuple[object, ...], /
) -> bool: ...
def advance(
    params: bytearray, histories: tuple[object, ...], tokens: object, mu: object, mean: object, /
) -> int: ...
def new_split(context: object, /) -> object: ...
def new_history(source: object, rules: int = 0, /) -> object: ...
def change_history(history: object, taken_back: int, added: object, /) -> int: ...
def history_tokens(history: object, /) -> tuple[bytes, bytes]: ...
def output_length(history: object, /) -> int: ...
def backend_name(index: int, /) -> str | None: ...
def status_message(status: int, /) -> str: ...
def preset_rules(name: str, /) -> tuple[int, int]: ...
