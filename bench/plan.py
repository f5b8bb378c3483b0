"""What the benchmark measures."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

VOCAB = 128_256
ROOT = Path(__file__).resolve().parents[1]
REAL_LOGITS = [str(ROOT / "build" / "logits" / name) for name in ("smollm2.npy", "gpt2.npy")]


@dataclass(frozen=True)
class Case:
    title: str
    options: dict[str, float | str] = field(default_factory=dict)
    shape: str = "peaked"
    extra: str = "-"  # see workload.c
    llama: bool = True  # whether llama.cpp's chain can do the same work


TOP_K: dict[str, float | str] = {"temperature": 0.8, "top_k": 40, "top_p": 0.95}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.1}

GREEDY = Case("greedy", {"temperature": 0})
TOP_K_TOP_P = Case("top-k 40, top-p 0.95", TOP_K)
TOP_P = Case("top-p 0.9, peaked", {"top_p": 0.9})
TOP_P_FLAT = Case("top-p 0.9, flat", {"top_p": 0.9}, "flat")
TEMPERATURE = Case("temperature alone", {"temperature": 0.8})
TEMPERATURE_FLAT = Case("temperature alone, flat", {"temperature": 1}, "flat")
SOFTMAX = Case("softmax", {"temperature": 0.8}, extra="probs", llama=False)
LOGPROB = Case("the token's logprob", extra="logprob", llama=False)
MIN_P = Case("min-p 0.05", {"min_p": 0.05})
TOP_LOGPROBS = Case("top-k 40, top-5 logprobs", {"top_k": 40, "logprobs": 5}, llama=False)
# On real logits. The summary has MAIN.
MAIN = [
    GREEDY,
    MIN_P,
    Case("llama.cpp's defaults", {"preset": "llama.cpp", **TOP_K, "min_p": 0.05}),
    Case(
        "top-k 20, top-p 0.8, penalty",
        {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.05},
        extra="history",
    ),
    Case("T = 1 alone"),
    Case("top-p 0.95", {"top_p": 0.95}),
]
REAL = [
    *MAIN,
    Case("T = 1 alone, Gumbel", {"draw": "gumbel"}),
    Case("top-p 0.95, Gumbel", {"top_p": 0.95, "draw": "gumbel"}),
    TOP_LOGPROBS,
    SOFTMAX,
    LOGPROB,
]
CORE = [
    GREEDY,
    TOP_K_TOP_P,
    MIN_P,
    TOP_P,
    TEMPERATURE,
    Case("top-k 40, history, mask", {"top_k": 40, **PENALTIES}, extra="history+mask"),
    TOP_LOGPROBS,
    TOP_P_FLAT,
    SOFTMAX,
    LOGPROB,
]
SERVING = [
    Case("serving mix", extra="mix"),
    Case("top-k 40, 32,000 counted", {"top_k": 40, **PENALTIES}, extra="counts", llama=False),
    Case("allow list of 11", extra="allow", llama=False),
    TEMPERATURE_FLAT,
]
GUMBEL = [
    replace(case, options={**case.options, "draw": "gumbel"})
    for case in (TEMPERATURE, TEMPERATURE_FLAT, TOP_P, TOP_P_FLAT, TOP_K_TOP_P)
]
WATERMARK = [
    Case(case.title + mark, case.options | key, extra="history")
    for case in (TOP_K_TOP_P, TEMPERATURE)
    for mark, key in (("", {}), (", marked", {"watermark_key": 42}))
]
SAMPLERS = [
    Case("typical 0.9", {"typical_p": 0.9}),
    Case("epsilon 3e-4", {"epsilon_cutoff": 3e-4}, llama=False),
    Case("eta 6e-4", {"eta_cutoff": 6e-4}, llama=False),
    Case("top-p 0.9, min-keep 50", {"top_p": 0.9, "min_keep": 50}, llama=False),
    Case(
        "greedy, 3-gram ban",
        {"temperature": 0, "no_repeat_ngram_size": 3},
        "peaked",
        "history",
        False,
    ),
    Case("greedy, 100 bad words", {"temperature": 0}, extra="history+words", llama=False),
    Case("top-n-sigma 2", {"top_n_sigma": 2}),
    Case("XTC", {"xtc_probability": 1}),
    Case("greedy, DRY", {"temperature": 0, "dry_multiplier": 0.8}, extra="history"),
    Case("dynamic temperature", {"dynatemp_range": 0.5}),
    Case("Mirostat 2", extra="mirostat"),
    Case("Mirostat 1", {"mirostat_version": 1}, extra="mirostat", llama=False),
    Case("top-h 0.4", {"top_h": 0.4}, llama=False),
    Case("min-p 0.05, adaptive-p", {"min_p": 0.05, "adaptive_target": 0.3}, llama=False),
    Case("verify a draft, top-k 40", {"top_k": 40}, extra="verify", llama=False),
    Case("verify a draft, no filter", extra="verify", llama=False),
    Case("beam step", extra="beam", llama=False),
]


@dataclass(frozen=True)
class Setup:
    """One line of the table."""

    section: str
    case: Case
    source: str
    vocab: int = VOCAB  # 0 for a file
    batch: int = 16
    dtype: str = "f32"
    threads: int = 1
    every_backend: bool = False
    peers: bool = False


def _setups(section: str, cases: list[Case], peers: bool = False) -> list[Setup]:
    return [Setup(section, case, case.shape, peers=peers) for case in cases]


def _awkward_rows(full: bool) -> list[Setup]:
    settings: list[dict[str, float | str]] = [
        {"top_k": 40},
        {"top_p": 0.9999},
        {"top_k": 100_000, "top_p": 0.9},
    ]
    if full:
        settings += [
            {"temperature": 0},
            {"top_k": 1000},
            {"top_k": VOCAB - 1},
            {"top_p": 0.5},
            {"min_p": 1e-6},
        ]
    return [
        Setup("shape", Case(", ".join(f"{k} {v}" for k, v in options.items()), options), shape)
        for shape in ("peaked", "flat", "constant", "ascending", "descending", "tied", "sparse")
        for options in settings
    ]


def _on_files(files: list[str], cpus: int) -> list[Setup]:
    """A file's setups lie together, since it takes a second to load."""
    setups = []
    for path in files:
        is_first = path == files[0]
        setups += [Setup("real", c, path, 0, every_backend=is_first, peers=True) for c in REAL]
        if is_first and cpus > 1:
            setups += [Setup("real", c, path, 0, 16 * cpus, threads=cpus) for c in MAIN]
        setups += [Setup("watermark", case, path, 0) for case in WATERMARK]
    return setups


def plan(full: bool, files: list[str], cpus: int) -> list[Setup]:
    swept = CORE if full else [TOP_K_TOP_P, TOP_P]
    vocabs = [32_000, 50_257, 151_936, 262_144] if full else [32_000, 262_144]
    setups = _on_files(files or REAL_LOGITS, cpus)
    setups += [replace(s, every_backend=full) for s in _setups("core", CORE, peers=full)]
    setups += _setups("serving", SERVING, peers=full) + _setups("samplers", SAMPLERS, peers=full)
    setups += _setups("gumbel", GUMBEL, peers=full)
    for vocab in vocabs + [2_621_440] * full:
        setups += [replace(s, vocab=vocab) for s in _setups("vocabulary", swept)]
    for batch in [1, 4, 64, 256] if full else [1, 256]:
        with_peers = full and batch == 256
        setups += [
            replace(s, batch=batch) for s in _setups("batch", [TOP_K_TOP_P, TOP_P], with_peers)
        ]
    for dtype in ("f16", "bf16"):
        setups += [replace(s, dtype=dtype) for s in _setups("dtype", swept)]
    return setups + _awkward_rows(full) + _setups("watermark", WATERMARK)
