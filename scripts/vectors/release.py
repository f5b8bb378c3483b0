"""Runs a case in a shared library."""

import ctypes
import math
import struct
from ctypes import byref, c_double, c_float, c_size_t, c_void_p, sizeof

from . import layout
from .notation import Case, Settings, integers, logits, reals, words

Results = dict[str, list[int]]  # each output's entries, as their 32 bits


def stored_logit(value: float, dtype: str) -> bytes:
    if dtype == "f32":
        return struct.pack("=f", value)
    if dtype == "f16":
        stored = struct.pack("=e", value)
        (widened,) = struct.unpack("=e", stored)
    else:
        (bits,) = struct.unpack("=I", struct.pack("=f", value))
        stored = struct.pack("=H", bits >> 16)
        (widened,) = struct.unpack("=f", struct.pack("=I", bits >> 16 << 16))
    if widened != value and not math.isnan(value):
        raise ValueError(f"{value} is not exact in {dtype}")
    return stored


class Call:
    """One call's arguments, and the memory that they point to."""

    def __init__(self, library: ctypes.CDLL, case: Case) -> None:
        self.library, self.case = library, case
        self.memory: list[ctypes.Array[ctypes.c_char]] = []
        self.batch = self.make_batch()
        indices = self.batch.row_indices
        self.rows = int(indices.count if indices.entries else self.batch.rows)
        self.arrays: dict[str, ctypes.Array[ctypes.c_uint32]] = {}

    def number(self, key: str, default: int = 0) -> int:
        return int(self.case.settings.get(key, default))

    def hold(self, data: bytes) -> int:
        self.memory.append(ctypes.create_string_buffer(data))
        return ctypes.addressof(self.memory[-1])

    def hold_integers(self, values: list[int]) -> int:
        return self.hold(struct.pack(f"={len(values)}I", *(value % 2**32 for value in values)))

    def hold_reals(self, code: str, values: list[float]) -> int:
        return self.hold(struct.pack(f"={len(values)}{code}", *values))

    def make_list(self, key: str, text: float | str) -> layout.List:
        if key == "bias":
            pairs = list(zip(words(text)[::2], reals(text)[1::2], strict=True))
            packed = b"".join(struct.pack("=if", int(token), value) for token, value in pairs)
            return layout.List(self.hold(packed), len(pairs))
        values = integers(text)
        return layout.List(self.hold_integers(values), len(values) // (3 if key == "counts" else 1))

    def make_sequences(self, text: float | str) -> layout.Sequences:
        sequences = [integers(part) for part in str(text).split("/")]
        ids = self.hold_integers([token for sequence in sequences for token in sequence])
        lengths = self.hold_integers([len(sequence) for sequence in sequences])
        return layout.Sequences(ids, lengths, len(sequences))

    def make_params(self, settings: Settings) -> bytes:
        params = layout.Params()
        self.library.tkd_params_init(byref(params), c_size_t(sizeof(params)))
        params.seed = 0
        for key, text in settings.items():
            kind = layout.PARAMETERS.get(key)
            if key == "rules":
                params.rules = sum(1 << layout.RULES.index(rule) for rule in words(text))
            elif key == "uniforms":
                params.uniforms = self.hold_reals("d", reals(text))
            elif kind is layout.List:
                setattr(params, key, self.make_list(key, text))
            elif kind is layout.Sequences:
                setattr(params, key, self.make_sequences(text))
            elif kind:
                setattr(params, key, float(text) if kind in (c_float, c_double) else int(text))
        return bytes(params)

    def make_batch(self) -> layout.Batch:
        case, vocab = self.case, self.number("vocab")
        stride, dtype = self.number("stride", vocab), str(case.settings.get("dtype", "f32"))
        stored = (stored_logit(value, dtype) for row in case.rows for value in logits(row, stride))
        params = [self.make_params(each) for each in (case.settings, *case.more_params)]
        indices = case.settings.get("row_indices")
        return layout.Batch(
            size=sizeof(layout.Batch),
            dtype=layout.DTYPES.index(dtype),
            logits=self.hold(b"".join(stored)),
            rows=len(case.rows),
            vocab=vocab,
            stride=stride,
            params=self.hold(b"".join(params)),
            params_count=len(params),
            params_size=sizeof(layout.Params),
            row_indices=self.make_list("", indices) if indices else layout.List(None, layout.ALL),
        )

    def output(self, name: str, count: int) -> c_void_p:
        if name not in self.case.outputs.split():
            return c_void_p()
        self.arrays[name] = (ctypes.c_uint32 * count)()
        return ctypes.cast(self.arrays[name], c_void_p)

    def outputs(self) -> layout.Outputs:
        outputs = layout.Outputs(sizeof(layout.Outputs), self.number("draws", 1))
        for key in ("top_n", "query_width", "kept_width"):
            setattr(outputs, key, self.number(key))
        for names, width in [
            ("status kept_counts", 1),
            ("tokens logprobs ranks mirostat_mu", outputs.draws),
            ("top_ids top_logprobs", outputs.top_n),
            ("query_logprobs", outputs.query_width),
            ("kept_ids kept_probs", outputs.kept_width),
            ("probs", self.batch.vocab),
        ]:
            for name in names.split():
                setattr(outputs, name, self.output(name, self.rows * width))
        return outputs

    def drafts(self) -> layout.Drafts:
        settings = self.case.settings
        lengths = integers(settings["draft_lengths"])
        drafts = layout.Drafts(sizeof(layout.Drafts), len(lengths), self.hold_integers(lengths))
        drafts.tokens = self.hold_integers(integers(settings["draft_tokens"]))
        if "draft_probs" in settings:
            drafts.probs = self.hold_reals("f", reals(settings["draft_probs"]))
        if "draft_bitmasks" in settings:
            masks = integers(settings["draft_bitmasks"])
            drafts.bitmasks = self.hold_integers(masks)
            drafts.bitmask_words = len(masks) // self.rows
        for name in ("accepted", "next_tokens", "status"):
            setattr(drafts, name, self.output(name, len(lengths)))
        return drafts

    def beams(self) -> layout.Beams:
        beams = layout.Beams(sizeof(layout.Beams), self.number("beams"), self.number("width"))
        beams.scores = self.hold_reals("f", reals(self.case.settings["scores"]))
        requests = self.rows // beams.beams
        beams.status = self.output("status", requests)
        for name in ("next_beams", "next_tokens", "next_scores"):
            setattr(beams, name, self.output(name, requests * beams.width))
        return beams

    def run(self, context: c_void_p) -> Results:
        call, function = self.case.call, getattr(self.library, f"tkd_{self.case.call}")
        if call in ("probs", "edit_logits"):
            name = "probs" if call == "probs" else "edited"
            dense = self.output(name, self.rows * self.batch.vocab)
            status = function(context, byref(self.batch), dense, self.output("status", self.rows))
        else:
            make = {"sample": self.outputs, "verify": self.drafts, "beam_step": self.beams}[call]
            status = function(context, byref(self.batch), byref(make()))
        if status > 1:
            raise ValueError(f"{self.case.name} was refused with status {status}")
        arrays = {name: list(self.arrays[name]) for name in self.case.outputs.split()}
        return {"returned": [status], **arrays}


class Release:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.tkd_backend_name.restype = ctypes.c_char_p
        self.contexts: list[c_void_p] = []
        while name := self.library.tkd_backend_name(c_size_t(len(self.contexts))):
            config, context = layout.Config(sizeof(layout.Config), 1, name), c_void_p()
            if self.library.tkd_context_create(byref(config), byref(context)):
                raise ValueError(f"the backend {name!r} does not start")
            self.contexts.append(context)

    def presets(self) -> dict[str, str]:
        named = {}
        for preset in layout.PRESETS:
            bits = ctypes.c_uint32()
            self.library.tkd_preset_rules(preset.encode(), byref(bits))
            if preset == "vllm":  # as it was when the cases were made
                bits.value |= 1 << layout.RULES.index("TOP_K_KEEPS_TIES")
            rules = [rule for bit, rule in enumerate(layout.RULES) if bits.value >> bit & 1]
            named[preset] = " ".join(rules)
        return named

    def run(self, case: Case) -> Results:
        call = Call(self.library, case)
        first, *others = (call.run(context) for context in self.contexts)
        if any(other != first for other in others):
            raise ValueError(f"the release's backends disagree on {case.name}")
        return first
