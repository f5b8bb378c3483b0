"""Cases for tkd_verify and tkd_beam_step."""

from collections.abc import Iterator
from dataclasses import replace

from .builders import case
from .long_rows import serving, zipf
from .notation import Case, Settings, logits

TARGET = ["2 1 0.5 -1", "0 2 1.5 0", "1 1 0 2.5"]


def verified(name: str, rows: list[str], tokens: str, settings: Settings, copies: int = 8) -> Case:
    """The same request on several streams."""
    indices = " ".join(str(row) for row in range(len(rows)))
    each: Settings = {"row_indices": indices, "draft_lengths": len(rows) - 1}
    each["draft_tokens"] = tokens
    each |= {key: value for key, value in settings.items() if key.startswith("draft_")}
    repeated = {key: " ".join([str(value)] * copies) for key, value in each.items()}
    outputs = "status accepted next_tokens"
    return case(f"verify-{name}", "verify", rows, outputs, settings | repeated)


def long_drafts(vocab: int, dtype: str) -> Iterator[Case]:
    rows = [zipf(20 + position, dtype) for position in range(3)]
    values = [logits(row, vocab) for row in rows[:2]]
    best = [sorted(range(vocab), key=row.__getitem__)[-4:] for row in values]
    tokens = " ".join(str(ids[-1]) for ids in best)
    sized: Settings = {"dtype": dtype, "vocab": vocab}
    yield verified(f"{vocab}-chosen", rows, tokens, sized | {"temperature": 0.6})
    request = sized | serving(vocab) | {"top_k": 5, "top_p": 0.9}
    yield verified(f"{vocab}-serving", rows, tokens, request)
    if vocab < 1000:
        probs = " ".join("0.25" if token in ids else "0" for ids in best for token in range(vocab))
        yield verified(f"{vocab}-drawn", rows, tokens, sized | {"draft_probs": probs}, copies=3)


def drafts() -> Iterator[Case]:
    probs: Settings = {"draft_probs": "0.75 0.125 0.125 0 0.125 0.625 0 0.25"}
    yield verified("chosen", TARGET, "0 1", {}, copies=16)
    yield verified("drawn", TARGET, "0 1", probs)
    yield verified("drawn-filtered", TARGET, "0 1", probs | {"top_k": 3, "temperature": 1.5})
    yield verified("greedy-accepts", TARGET, "0 1", {"temperature": 0}, copies=1)
    yield verified("greedy-rejects", TARGET, "0 2", {"temperature": 0}, copies=1)
    yield verified("step-wraps", TARGET, "0 1", {"seed": 9, "step": 2**64 - 1})
    yield verified("xtc", TARGET, "0 1", {"xtc_probability": 0.4})
    yield verified("bitmasks", TARGET, "0 1", {"draft_bitmasks": "13 11 7", "bitmask": 1})
    history: Settings = {"output": "3 0 1 3", "temperature": 0.5}
    seen: list[Settings] = [
        {"presence_penalty": 2, "penalty_window": 2},
        {"frequency_penalty": 1, "counts": "0:0:1 1:0:1 3:0:2"},
        {"dry_multiplier": 1.5},
        {"no_repeat_ngram_size": 4},
        {"bad_words": "0 1 3"},
    ]
    for settings in seen:
        yield verified(f"sees-the-draft-{next(iter(settings))}", TARGET, "0 1", history | settings)
    yield verified("nan-first", ["0 nan 0 0", *TARGET[1:]], "0 1", {}, copies=1)
    yield verified("bad-token", TARGET, "0 4", {}, copies=1)
    yield verified("with-mirostat", TARGET, "0 1", {"mirostat_tau": 5}, copies=1)
    ragged: Settings = {"row_indices": "2 0 1 2 0 1", "draft_lengths": "0 2 1"}
    ragged["draft_tokens"] = "0 1 0"
    own = case("verify-ragged", "verify", TARGET, "status accepted next_tokens", ragged)
    yield replace(own, more_params=({"temperature": 0}, {"top_p": 7}))
    for vocab, dtype in [(65, "f16"), (513, "bf16"), (4097, "f32")]:
        yield from long_drafts(vocab, dtype)


def stepped(name: str, rows: list[str], scores: str, settings: Settings) -> Case:
    sizes: Settings = {"beams": len(rows), "width": 6, "scores": scores}
    outputs = "status next_beams next_tokens next_scores"
    return case(f"beam-{name}", "beam_step", rows, outputs, sizes | settings)


def beams() -> Iterator[Case]:
    yield stepped("plain", TARGET, "-1 -0.5 -2", {})
    yield stepped("ignores-filters", TARGET, "-1 -0.5 -2", {"temperature": 0.3, "top_k": 1})
    yield stepped("ties", ["0 1 1 0"] * 3, "-1 -1 -1", {"width": 8})
    yield stepped("scores-round-to-ties", TARGET, "-1e9 -1e9 -1e9", {})
    yield stepped("too-few", ["0 -inf 1", "1 2 3"], "0 -inf", {})
    edits: Settings = {"output": "1 0 1", "repetition_penalty": 1.5, "bias": "2:0.3", "banned": 3}
    yield stepped("edits", TARGET, "-1 -0.5 -2", edits | {"no_repeat_ngram_size": 2})
    own = stepped("params-for-each-beam", TARGET, "0 0 0", {"banned": 0})
    yield replace(own, more_params=({"output": 1, "presence_penalty": 1}, {"allowed": "0 2"}))
    faulty = ["1 2", "2 1", "1 nan", "0 0", "0 0", "0 0"]
    paired: Settings = {"beams": 2, "width": 2}
    yield stepped("failures", faulty, "0 0 0 0 0 nan", paired | {"banned": 1})
    yield stepped("tolerated", faulty[:4], "0 0 0 0", paired | {"rules": "TOLERATE_NON_FINITE"})
    for vocab, dtype in [(17, "bf16"), (513, "f16"), (4097, "f32")]:
        rows = [zipf(30 + beam, dtype) for beam in range(3)]
        sized: Settings = {"dtype": dtype, "vocab": vocab, "width": 8}
        yield stepped(f"{vocab}", rows, "-0.3 -0.1 -0.7", sized)
        yield stepped(f"{vocab}-serving", rows, "-0.3 -0.1 -0.7", sized | serving(vocab))


def cases() -> Iterator[Case]:
    yield from drafts()
    yield from beams()
