"""Makes a case of each kind from its settings."""

from .notation import Case, Settings, words


def case(
    name: str, call: str, rows: list[str], outputs: str, settings: Settings, shows: str = ""
) -> Case:
    if "vocab" not in settings:
        settings = {"vocab": len(words(rows[0])), **settings}
    settings = {key: value for key, value in settings.items() if (key, value) != ("rules", "")}
    return Case(name, call, rows, outputs, settings, shows=shows)


def reported(name: str, rows: list[str], settings: Settings, shows: str = "") -> Case:
    """tkd_sample with every output."""
    outputs = "status tokens logprobs ranks top_ids top_logprobs"
    outputs += " kept_counts kept_ids kept_probs probs"
    sizes: Settings = {"draws": 4, "top_n": 3, "kept_width": 3}
    if "query" in settings:
        outputs += " query_logprobs"
        sizes["query_width"] = len(words(settings["query"])) + 1
    if "mirostat_tau" in settings:
        outputs += " mirostat_mu"
    extra = {key: size for key, size in sizes.items() if key not in settings}
    return case(name, "sample", rows, outputs, settings | extra, shows)


def drawn(name: str, row: str, settings: Settings, streams: int = 8) -> Case:
    """tkd_sample for one token and nothing else, which takes the short cuts, on several streams."""
    indices: Settings = {"row_indices": " ".join("0" * streams)}
    return case(name, "sample", [row], "tokens", settings | indices)


def filtered(name: str, row: str, settings: Settings, shows: str = "") -> Case:
    return case(name, "probs", [row], "status probs", settings, shows)


def edited(name: str, row: str, settings: Settings, shows: str = "") -> Case:
    return case(name, "edit_logits", [row], "status edited", settings, shows)
