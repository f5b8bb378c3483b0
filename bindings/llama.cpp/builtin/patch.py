"""The lines that build tokendraw into llama.cpp. They do nothing unless LLAMA_TOKENDRAW is set."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

TESTED = "llama.cpp's commit f5e6915c2, which is in llama-cpp-python 0.3.38"
SAMPLING, SERVER = "common/sampling.cpp", "tools/server/server-context.cpp"
CMAKE = "common/CMakeLists.txt"
_BLOCK = re.compile(r"^#.*tokendraw: begin\r?\n(?:.*\n)*?#.*tokendraw: end\r?\n", re.MULTILINE)


class Misfit(Exception):
    pass


class Insertion(NamedTuple):
    file: str
    after: str  # a pattern that must match once, up to the end of a line
    lines: str


_INCLUDE = '#include "tokendraw_common.h"\n'
_INSERTIONS = [
    Insertion(
        CMAKE,
        r"^target_link_libraries\(\$\{TARGET\} PUBLIC llama\b(?!-).*",
        """\
set(LLAMA_TOKENDRAW "" CACHE PATH "llama-common: sample with the tokendraw in this folder")
if (LLAMA_TOKENDRAW)
    include(${LLAMA_TOKENDRAW}/bindings/llama.cpp/builtin/builtin.cmake)
endif()
""",
    ),
    Insertion(SAMPLING, r'^#include "sampling.h".*', _INCLUDE),
    Insertion(
        SAMPLING,
        r"^ +auto \* result = new common_sampler \{(?s:.*?)^ +\};.*",
        "    result->chain = tkd_common_fuse(chain, params, vocab);\n",
    ),
    Insertion(
        SAMPLING,
        r"^static bool grammar_should_apply\((?s:.*?)^\}.*",
        """\
tkd_common_parts tkd_parts_of(common_sampler * own) {
    llama_sampler * grammar = grammar_should_apply(own) ? own->grmr : nullptr;
    return { own->chain, own->rbudget, grammar, &own->cur, &own->cur_p };
}
""",
    ),
    Insertion(
        SAMPLING,
        r"^llama_token common_sampler_sample\((?s:.*?)gsmpl->tm\(\);.*",
        """\
    if (tkd_common_sample(gsmpl, ctx, idx, grammar_first)) {
        return gsmpl->cur_p.data[gsmpl->cur_p.selected].id;
    }
""",
    ),
    Insertion(
        SAMPLING,
        r"^uint32_t common_sampler_get_seed\(.*",
        """\
    if (uint32_t own_seed; tkd_common_seed(gsmpl->chain, &own_seed)) {
        return own_seed;
    }
""",
    ),
    Insertion(SERVER, r'^#include "sampling.h".*', _INCLUDE),
    Insertion(
        SERVER,
        r"^ +void populate_token_probs\(.*\s+const size_t n_probs_request\b.*",
        """\
        if (std::vector<llama_token_data> best; !post_sampling &&
            tkd_server_probs(ctx_tgt, idx, result.tok, n_probs_request, result.prob, best)) {
            for (const llama_token_data & each : best) {
                std::string text = common_token_to_piece(ctx_tgt, each.id, special);
                result.probs.push_back({ each.id, text, each.p });
            }
            return;
        }
""",
    ),
    Insertion(
        SERVER,
        r"^ +void post_decode\(.*\n(?: *//.*\n)* +auto is_inside_view = (?s:.*?)^ +\};.*",
        """\
        tkd_server_step tokendraw_step(ctx_tgt, params_base.cpuparams.n_threads);
        for (server_slot & each : slots) {
            const bool is_due = each.state == SLOT_STATE_GENERATING ||
                (each.state == SLOT_STATE_DONE_PROMPT && each.task->need_sampling());
            if (is_due && is_inside_view(each.i_batch) && each.spec_draft.empty() &&
                !each.task->params.post_sampling_probs) {
                tokendraw_step.add(each.smpl.get(), each.i_batch - off);
            }
        }
        tokendraw_step.draw();
""",
    ),
]

# The inserted lines do the work of common_sampler_init and common_sampler_sample. Were either to
# make or apply more samplers than these, the patch would drop them in silence.
_MADE = """adaptive_p dist dry grammar grammar_lazy_patterns greedy infill llg logit_bias min_p
    mirostat mirostat_v2 penalties temp temp_ext top_k top_n_sigma top_p typical xtc"""
_APPLIED = "rbudget grmr chain grmr rbudget grmr chain"


def _calls_in(text: str, function: str, pattern: str) -> list[str]:
    body = re.search(rf"^\w.* {function}\((?s:.*?)^\}}", text, re.MULTILINE)
    return re.findall(pattern, body[0]) if body else []


def _check_sampling(text: str) -> None:
    made = _calls_in(text, "common_sampler_init", r"llama_sampler_init_(\w+)")
    if unknown := sorted(set(made) - set(_MADE.split())):
        raise Misfit(f"{SAMPLING} has a sampler that tokendraw does not know: {unknown[0]}")
    if "llama_vocab_get_suppress_tokens" not in text:
        raise Misfit(f"{SAMPLING} is too old: it does not suppress a model's tokens")
    if _calls_in(text, "common_sampler_sample", r"llama_sampler_apply\((\w+)") != _APPLIED.split():
        raise Misfit(f"common_sampler_sample in {SAMPLING} applies other samplers than it did")


def _inserted(text: str, insertion: Insertion) -> str:
    places = list(re.finditer(insertion.after + "\n", text, re.MULTILINE))
    if len(places) != 1:
        raise Misfit(
            f"{insertion.file} has {len(places)} places, and not one, that match {insertion.after}"
        )
    begin, end = (
        ("#", "#") if insertion.file == CMAKE else ("#ifdef LLAMA_USE_TOKENDRAW //", "#endif //")
    )
    block = f"{begin} tokendraw: begin\n{insertion.lines}{end} tokendraw: end\n"
    return text[: places[0].end()] + block + text[places[0].end() :]


def patch(source: Path) -> None:
    """Inserts the lines, in place of any from an earlier run. Changes no file unless all fit."""
    texts = {}
    for name in (CMAKE, SAMPLING, SERVER):
        if not (source / name).is_file():
            raise Misfit(f"it has no {name}")
        texts[name] = (source / name).read_bytes().decode()
    patched = {name: _BLOCK.sub("", text) for name, text in texts.items()}
    _check_sampling(patched[SAMPLING])
    for insertion in _INSERTIONS:
        patched[insertion.file] = _inserted(patched[insertion.file], insertion)
    for name, text in patched.items():
        if text != texts[name]:
            (source / name).write_bytes(text.encode())
