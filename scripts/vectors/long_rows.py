"""Cases from recipes: the lengths around a vector, a block and a segment, and mixed settings."""

from collections.abc import Iterator
from typing import TypeVar

from .builders import case, drawn, edited, reported
from .layout import DTYPES, RULES
from .notation import Case, Generator, Settings

Item = TypeVar("Item")

LENGTHS = [1, 15, 16, 17, 63, 64, 65, 511, 512, 513, 4097]
COMMON: dict[str, Settings] = {
    "greedy": {"temperature": 0},
    "plain": {},
    "top_k": {"temperature": 0.8, "top_k": 40, "top_p": 0.95},
    "top_p": {"top_p": 0.9},
    "min_p": {"min_p": 0.05},
}
CHOICES: dict[str, list[float]] = {
    "temperature": [0, 0.3, 0.7, 1.5],
    "top_k": [1, 5, 64, 1000],
    "top_p": [0.3, 0.9, 0.999],
    "min_p": [0.001, 0.05, 0.3],
    "min_keep": [2, 30],
    "typical_p": [0.2, 0.9],
    "epsilon_cutoff": [0.0003, 0.02],
    "eta_cutoff": [0.0009, 0.1],
    "top_n_sigma": [2, 6],
    "xtc_probability": [0.5, 1],
    "xtc_threshold": [0.002, 0.02],
    "dynatemp_range": [0.4, 2],
    "mirostat_tau": [3, 6],
}


def zipf(seed: int, dtype: str = "f32") -> str:
    return f"noise {seed} 3072 0.000244140625" if dtype == "f32" else f"noise {seed} 6 0.125"


def serving(vocab: int) -> Settings:
    return {
        "prompt": f"random 1 200 {vocab}",
        "output": f"random 2 100 {min(vocab, 6)}",
        "repetition_penalty": 1.2,
        "frequency_penalty": 0.1,
        "presence_penalty": -0.3,
        "dry_multiplier": 0.8,
        "bias": f"{vocab - 1}:4.1 {vocab // 2}:2",
        "bitmask": f"random 5 {(vocab + 31) // 32} {2**32}",
    }


def lengths() -> Iterator[Case]:
    for index, vocab in enumerate(LENGTHS):
        for offset, (name, settings) in enumerate(COMMON.items()):
            dtype = DTYPES[(index + offset) % 3]
            # The last token is the one that a vector loop's tail would lose.
            row = f"{zipf(vocab + offset, dtype)}\nset {vocab - 1}:{vocab.bit_length() * 0.75 - 3}"
            sized: Settings = {"dtype": dtype, "vocab": vocab}
            yield drawn(f"length-{vocab}-{name}", row, sized | settings)
        sized = {"vocab": vocab}
        request = sized | serving(vocab) | COMMON["top_k"] | {"query": f"0 {vocab - 1}"}
        yield reported(f"length-{vocab}-serving", [zipf(vocab)], request)
        for dtype in DTYPES:
            sized = {"dtype": dtype, "vocab": vocab}
            last = [f"ramp 0\nset {vocab - 1}:{value}" for value in ("nan", "inf", 20, "-inf")]
            outputs = "status tokens logprobs"
            yield case(f"length-{vocab}-{dtype}-last-token", "sample", last, outputs, sized)
        dtype = DTYPES[index % 3]
        sized = {"dtype": dtype, "vocab": vocab}
        yield edited(f"length-{vocab}-edits", zipf(vocab, dtype), sized | serving(vocab))


def shapes() -> Iterator[Case]:
    rows = {
        "constant": "ramp 0",
        "ascending": "ramp 0.00390625",
        "descending": "ramp -0.00390625",
        "tied": "noise 7 1 0.5",
        "peaked": "noise 8 2048 0.0009765625",
    }
    for shape, row in rows.items():
        for name in ("plain", "top_k", "top_p"):
            yield drawn(f"{shape}-{name}", row, {"vocab": 4097} | COMMON[name], streams=4)
        yield reported(f"{shape}-typical", [row], {"vocab": 4097, "typical_p": 0.7})
    for count in (20, 3000):
        allowed: Settings = {"vocab": 4097, "allowed": f"random 3 {count} 4097", "top_p": 0.9}
        yield reported(f"allow-list-of-{count}", [zipf(9)], allowed)
    banned: Settings = {"vocab": 4097, "banned": "random 4 9000 4097", "top_k": 100}
    yield reported("mostly-banned", [zipf(9)], banned)
    yield reported("many-draws", [zipf(9)], {"vocab": 4097, "draws": 300, "top_n": 200})
    order: Settings = {"vocab": 4096, "top_p": 0.9, "typical_p": 0.5, "min_p": 0.3}
    order["rules"] = "TOP_P_OF_WHOLE_ROW TYPICAL_FIRST"
    yield reported("top_p-then-typical-then-min_p", [zipf(10)], order, "TYPICAL_FIRST")


def full_size() -> Iterator[Case]:
    sized: Settings = {"vocab": 128256}
    for name in ("plain", "top_p"):
        yield drawn(f"length-128256-{name}", zipf(11), sized | COMMON[name], streams=2)
    request = sized | {"dtype": "bf16"} | serving(128256) | COMMON["top_k"]
    yield reported("length-128256-serving", [zipf(12, "bf16")], request)


def mixtures(presets: dict[str, str]) -> Iterator[Case]:
    generator = Generator(12)

    def pick(items: list[Item]) -> Item:
        return items[generator.below(len(items))]

    def any_rules() -> str:
        free = [rule for rule in RULES if "LOGPROBS" not in rule and generator.below(4) == 0]
        return " ".join([*free, *pick([[], ["LOGPROBS_PROCESSED"], ["LOGPROBS_UNTRUNCATED"]])])

    for index in range(60):
        vocab, dtype = pick([65, 513, 4097, 4097]), pick(["f32", *DTYPES])
        settings: Settings = {"dtype": dtype, "vocab": vocab, "seed": index}
        settings["rules"] = any_rules() if index % 3 else pick(list(presets.values()))
        for key, values in CHOICES.items():
            if generator.below(3) == 0:
                settings[key] = pick(values)
        if generator.below(3) == 0:
            settings |= serving(vocab)
        if index % 2:
            yield drawn(f"mixture-{index}", zipf(index, dtype), settings, streams=4)
        else:
            yield reported(f"mixture-{index}", [zipf(index, dtype)], settings)


def cases(presets: dict[str, str]) -> Iterator[Case]:
    yield from lengths()
    yield from shapes()
    yield from full_size()
    yield from mixtures(presets)
