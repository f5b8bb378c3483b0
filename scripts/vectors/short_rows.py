"""Cases that a person can follow: each option and rule, ties, extremes and failures."""

from collections.abc import Iterator
from dataclasses import replace

from .builders import case, drawn, edited, filtered, reported
from .notation import Case, Settings

ROW = "1.5 -0.25 3 2.5 0 2.5 -2 0.75 2 -1"  # exact in every dtype
HISTORY: Settings = {"prompt": "2 6 3 5 1", "output": "3 8 3 5 0 3 5"}
REPEATS: Settings = {"prompt": "0 1 2 3 1 2", "output": "4 0 1 2", "dry_multiplier": 0.8}
PENALTIES: Settings = {"repetition_penalty": 1.3, "frequency_penalty": 0.2, "presence_penalty": 0.4}


def edits() -> Iterator[Case]:
    def showing(key: str, value: float | str, base: Settings) -> Case:
        return edited(key, ROW, base | {key: value}, key)

    yield showing("bias", "2:-0.1 4:1e8 4:1 4:-1e8 7:-inf", {})
    yield showing("allowed", "8 1 3 1", {})
    yield showing("banned", "2 9", {})
    yield showing("bitmask", 0b1001101101, {})
    for key, value in PENALTIES.items():
        yield showing(key, value, HISTORY)
    yield showing("penalty_window", 3, HISTORY | PENALTIES)
    yield showing("counts", "2:1:0 3:1:3 6:0:2", PENALTIES)
    yield showing("no_repeat_ngram_size", 3, HISTORY)
    yield showing("bad_words", "7 / 3 5 2 / 0 5 4", HISTORY)
    yield edited("dry", ROW, REPEATS, "dry_multiplier prompt output")
    yield showing("dry_base", 1.1, REPEATS)
    yield showing("dry_allowed_length", 1, REPEATS)
    yield showing("dry_window", 7, REPEATS)
    yield showing("dry_breakers", "4 0", REPEATS)
    yield edited("dry-breaker-goes-free", ROW, REPEATS | {"dry_breakers": "4"}, "dry_breakers")
    yield edited("dry-overflow", ROW, {"output": "random 1 300 1", "dry_multiplier": 1})
    yield edited("ngram-of-1", ROW, HISTORY | {"no_repeat_ngram_size": 1})
    yield edited("negative-penalties", ROW, HISTORY | {"frequency_penalty": -0.3})
    yield edited("short-bitmask", "ramp 1", {"vocab": 40, "bitmask": 2**31 + 5})
    yield edited("edits-of-non-finite", "nan inf -inf nan 1", {"bias": "1:1 2:1", "banned": 3})

    everything = HISTORY | PENALTIES | {"bias": "3:1.1 6:2.2"}
    for rule in ("BIAS_AFTER_PENALTIES", "REPETITION_SKIPS_PROMPT", "FREQUENCY_COUNTS_PROMPT"):
        yield edited(rule, ROW, everything | {"rules": rule}, rule)
    ruled: list[tuple[str, Settings]] = [
        ("REPETITION_BELOW_ONE", HISTORY | {"repetition_penalty": 0.7}),
        ("WINDOW_OF_64", {"prompt": "9", "output": "random 1 70 8"} | PENALTIES),
        ("BAD_WORDS_SKIP_PROMPT", {"prompt": "1", "output": "3", "bad_words": "1 3 2 / 3 4"}),
    ]
    for rule, settings in ruled:
        yield edited(rule, ROW, settings | {"rules": rule}, rule)
    whole: Settings = {"output": "random 1 70 8", "penalty_window": -1, "rules": "WINDOW_OF_64"}
    yield edited("window-of-all", ROW, PENALTIES | whole, "penalty_window")


def filters() -> Iterator[Case]:
    yield reported("defaults", [ROW], {})
    yield reported("greedy", [ROW], {"temperature": 0})
    options: list[Settings] = [
        {"temperature": 0.7},
        {"top_k": 2},
        {"top_p": 0.8},
        {"min_p": 0.2},
        {"typical_p": 0.5},
        {"epsilon_cutoff": 0.05},
        {"eta_cutoff": 0.1},
        {"top_n_sigma": 0.8},
        {"xtc_probability": 1, "xtc_threshold": 0.15},
        {"dynatemp_range": 0.5, "dynatemp_exponent": 2},
        {"mirostat_tau": 2, "mirostat_eta": 0.3, "mirostat_mu": 3.1},
        {"seed": 2**64 - 1, "step": 2**40 + 7, "stream": 2**32 - 1},
        {"uniforms": "0 0.3 0.7 0.9999999999999999"},
        {"query": "9 2 9 0"},
    ]
    for settings in options:
        yield reported(next(iter(settings)), [ROW], settings, " ".join(settings))
    yield reported("mirostat-starts", [ROW], {"mirostat_tau": 1.5})
    yield reported("mirostat-keeps-the-best", [ROW], {"mirostat_tau": 1, "mirostat_mu": -5})
    yield drawn("xtc-coin", ROW, {"xtc_probability": 0.5, "top_k": 4}, streams=24)
    yield filtered("xtc-off-above-half", "3 0 0", {"xtc_probability": 1, "xtc_threshold": 0.6})
    yield filtered("dynatemp-reaches-0", "200 0 1", {"temperature": 0.5, "dynatemp_range": 1})
    yield filtered("dynatemp-of-greedy", ROW, {"temperature": 0, "dynatemp_range": 1})
    yield filtered("top_p-of-0", ROW, {"top_p": 0})
    yield filtered("top_k-past-vocab", ROW, {"top_k": 2**31 - 1})
    yield reported("lists-past-vocab", ["1 -inf 2"], {"top_n": 5, "kept_width": 5})
    narrow: Settings = {
        "top_k": 1, "top_p": 0.1, "min_p": 0.9, "typical_p": 0.05, "epsilon_cutoff": 0.5,
        "eta_cutoff": 0.9, "xtc_probability": 1,
    }  # fmt: skip
    for key, value in narrow.items():
        yield filtered(f"min_keep-{key}", ROW, {key: value, "min_keep": 8}, "min_keep")
    yield filtered("min_keep-top_n_sigma", ROW, {"top_n_sigma": 0.1, "min_keep": 8})
    yield filtered("min_keep-mirostat", ROW, {"mirostat_tau": 0.1, "min_keep": 8})


def rules(presets: dict[str, str]) -> Iterator[Case]:
    halves = "0" + " -0.6931472" * 6  # each weighs exactly half of the best
    ruled: list[tuple[str, str, Settings]] = [
        ("TEMPERATURE_LAST", ROW, {"temperature": 0.4, "top_p": 0.9}),
        ("TOP_K_KEEPS_TIES", ROW, {"top_k": 2}),
        ("TOP_K_IGNORES_MIN_KEEP", ROW, {"top_k": 2, "min_keep": 4}),
        ("TOP_P_OF_WHOLE_ROW", ROW, {"top_k": 4, "top_p": 0.8}),
        ("TOP_P_EXCEEDS", "1 1 1 1", {"top_p": 0.5}),
        ("MIN_P_FIRST", ROW, {"top_p": 0.8, "min_p": 0.3}),
        ("TYPICAL_FIRST", ROW, {"typical_p": 0.3, "min_p": 0.7}),
        ("TYPICAL_EXCEEDS", halves, {"typical_p": 0.75}),
        ("RANK_COUNTS_TIES", "2 1 2 1", {}),
        ("LOGPROBS_PROCESSED", ROW, {"temperature": 0.7, "top_k": 2, "query": "2 8"}),
        ("LOGPROBS_UNTRUNCATED", ROW, {"temperature": 0.7, "top_k": 2, "banned": 2, "query": 2}),
        ("TOLERATE_NON_FINITE", "1 nan 2 0", {}),
        ("SKIP_LOGPROBS", ROW, {"query": 1}),
    ]
    for rule, row, settings in ruled:
        yield reported(rule, [row], settings | {"rules": rule}, rule)
    for rule in ("LOGPROBS_PROCESSED", "LOGPROBS_UNTRUNCATED", "TEMPERATURE_LAST"):
        greedy: Settings = {"temperature": 0, "typical_p": 0.3, "bias": "0:0.3", "rules": rule}
        yield reported(f"greedy-{rule}", [ROW], greedy, rule)
    request: Settings = {"bias": "3:1.1", "temperature": 0.8, "top_k": 7, "top_p": 0.9}
    request |= HISTORY | PENALTIES | {"min_p": 0.05, "typical_p": 0.9}
    for preset, names in presets.items():
        yield reported(f"preset-{preset}", [ROW], request | {"rules": names})


def ties_and_extremes() -> Iterator[Case]:
    yield reported("tie-of-zeros", ["-0 0 -0 0 -1"], {"top_k": 3})
    yield reported("tie-for-greedy", ["1 5 5 1"], {"temperature": 0})
    yield reported("tie-of-intervals", ["0 0 0 0"], {"uniforms": "0 0.25 0.5 0.7499999999999999"})
    yield filtered("tie-at-top_p", "1 1 1 1 1", {"top_p": 0.8})
    yield filtered("tie-at-min_p", "2 1 2 1", {"min_p": 1})
    yield filtered("tie-at-min_p-min_keep", "2 1 2 1", {"min_p": 1, "min_keep": 3})
    yield filtered("tie-at-epsilon-min_keep", "2 1 2 1", {"epsilon_cutoff": 0.9, "min_keep": 3})
    yield filtered("tie-at-typical", "2 1 2 1", {"typical_p": 0.1})
    yield filtered("tie-at-typical-min_keep", "2 1 2 1", {"typical_p": 0.1, "min_keep": 3})
    yield filtered("tie-at-xtc", "1 1 1 1", {"xtc_probability": 1, "xtc_threshold": 0.25})
    yield reported("too-light-to-draw", ["0 -27.7 -27.8 -200"], {"query": "1 2 3"})
    yield reported("subnormal-temperature", ["0 1e-45 3e-45 -1"], {"temperature": 1e-45})
    yield reported("huge-temperature", ["1e38 0 -1e38"], {"temperature": 3e38})
    yield reported("range-past-float", ["3e38 -3e38 3e38"], {"query": 1})
    yield reported("finite-masks", ["9 8 0 -1 -1e9 -3.4028235e38"], {"top_n_sigma": 1})
    for dtype, edges in [
        ("f16", "65504 -65504 5.9604644775390625e-8 -6.103515625e-5 -0 -inf inf nan"),
        ("bf16", f"{255 * 2.0**120} {2.0**-133} {-(2.0**-126)} 1.0078125 -0 -inf inf nan"),
    ]:
        yield edited(f"{dtype}-widens", edges, {"dtype": dtype})
        yield reported(dtype, [ROW], {"dtype": dtype, "top_p": 0.9, **HISTORY, **PENALTIES})


def batches_and_failures() -> Iterator[Case]:
    padded = ["1 2 3 nan", "3 2 1 99"]
    yield reported("padded-and-indexed", padded, {"vocab": 3, "stride": 4, "row_indices": "1 0 1"})
    yield reported("uniforms-of-a-batch", ["1 2", "2 1"], {"draws": 2, "uniforms": "0 .5 .6 .9"})
    own = reported("params-for-each-row", [ROW] * 3, {"top_k": 2})
    yield replace(own, more_params=({"top_p": 7}, {"temperature": 2, "seed": 5}))

    faulty = ["1 nan 2", "1 inf inf", "-inf -inf -inf", "nan nan nan", "inf nan 0", "0 1 -inf"]
    yield reported("failed-rows", faulty, {"query": 0, "mirostat_tau": 5})
    yield reported("tolerated-rows", faulty, {"query": 0, "rules": "TOLERATE_NON_FINITE"})
    yield reported("masked-faults", faulty, {"query": 0, "banned": 1})
    yield case("failed-probs", "probs", faulty, "status probs", {})
    yield filtered("nothing-allowed", ROW, {"allowed": "1 2", "banned": "2 1"})
    yield filtered("bias-overflows", "3e38 0", {"bias": "0:3e38"})
    yield edited("failed-edits", "1 2", {"banned": 2})
    yield case("bad-row-index", "sample", ["1 2"], "status tokens", {"row_indices": "0 1 -1"})
    bad: Settings = {
        "rules": "LOGPROBS_PROCESSED LOGPROBS_UNTRUNCATED", "temperature": -1, "top_p": 1.5,
        "min_p": "nan", "uniforms": 1, "prompt": 2, "output": -1, "counts": "2:0:1",
        "repetition_penalty": 0.5, "frequency_penalty": "inf", "presence_penalty": "nan",
        "penalty_window": -2, "bias": "0:inf", "allowed": 2, "banned": -1, "query": 2,
        "min_keep": -1, "typical_p": 2, "epsilon_cutoff": 1, "eta_cutoff": 1,
        "no_repeat_ngram_size": 4097, "bad_words": "0 2", "top_n_sigma": "inf",
        "xtc_probability": 2, "dry_base": 0.5, "dynatemp_range": -1, "mirostat_tau": -1,
    }  # fmt: skip
    for key, value in bad.items():
        yield case(f"bad-{key}", "sample", ["1 2"], "status tokens", {key: value})


def cases(presets: dict[str, str]) -> Iterator[Case]:
    yield from edits()
    yield from filters()
    yield from rules(presets)
    yield from ties_and_extremes()
    yield from batches_and_failures()
