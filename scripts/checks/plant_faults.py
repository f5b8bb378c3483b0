"""Shows that the tests can fail: plants each fault in a copy of the tree, and runs the tests
of that part. Arguments choose the files whose paths hold one of them."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build" / "faults"
SUITES = ("steps", "calls", "state", "shards", "runtime", "exactness")

# A file, some text in it, and what replaces the first occurrence.
FAULTS = [
    ("kernels/driver/draw.c", "weights[position]) <= *point", "weights[position]) < *point"),
    ("kernels/driver/draw.c", "half - 1] <= point", "half - 1] < point"),
    ("kernels/driver/draw.c", "(uint64_t)latest < point", "true"),
    ("kernels/driver/draw.c", "inside + after.high", "inside + after.low"),
    ("kernels/driver/plan.c", "count && filters->steps[count - 1]->keeps_prefix", "count"),
    ("kernels/driver/residual.c", "TKD_RANDOM_REPLACE", "0"),
    ("kernels/row/select.c", "tally.above.weight >= target", "tally.above.weight > target"),
    ("kernels/row/select.c", "weight + each - 1) / each", "weight + each) / each"),
    ("kernels/row/sort.h", "keys[b] : a < b", "keys[b] : a > b"),
    ("kernels/row/row.c", "list.count;\n    fall_back_to(row, TKD_WEIGHED);", "list.count;"),
    ("kernels/math/floor.h", "FLOOR_MARGIN 1e-4", "FLOOR_MARGIN 0"),
    ("kernels/row/cuts.c", "rounded < weight ? nextafterf", "false ? nextafterf"),
    ("kernels/row/layers.c", "vocab % TKD_BLOCK * size", "vocab % 16 * size"),
    ("kernels/row/scan.c", "id != previous && ", ""),
    ("kernels/row/repeats.h", "repeats->known_end - age)", "repeats->known_end - age + 1)"),
    ("kernels/row/cuts.c", "probability * (double)total.high", "*weight"),
    ("kernels/steps/top_n_sigma.c", "floor_at(row, fmax(least, 0))", "floor_at(row, most)"),
    ("kernels/passes/moments_pass.h", "vf_set(view->mask_limit)", "vf_set(-FLT_MAX)"),
    ("kernels/driver/residual.c", "(double)(total.high - total.low)", "0 * (double)total.low"),
    ("kernels/driver/residual.c", "tkd_residual_bound(", "0 * tkd_residual_bound("),
    ("kernels/driver/speculative.c", "weight, total.low).accepted", "weight, total.high).accepted"),
    ("kernels/driver/beam.c", "tkd_list_from_view(row, floor)", "tkd_list_best(row, count, true)"),
    ("kernels/row/reduced.c", "        tkd_clear(edited, removed.ids[i]);\n", ""),
    ("kernels/row/reduced.c", "reduced->rough_temperature != 0 &&", "false &&"),
    ("kernels/driver/report.c", " || row->view != row->first_view", ""),
    ("kernels/driver/speculative.c", "0).high", "0).low"),
    ("kernels/steps/nucleus_draw.c", "through.high - own + doubt.unplaced", "through.low - own"),
    ("kernels/row/bracket.h", "own + after.high", "own + after.low"),
    ("kernels/steps/nucleus_draw.c", "= high - found.weight.high + tkd", "= tkd"),
    ("kernels/steps/nucleus_draw.c", "found.weight.high < high", "row->total < high"),
    ("kernels/steps/nucleus_draw.c", "count < least.count_with", "count > least.count_with"),
    ("kernels/steps/nucleus.c", "amount.weight >= high", "amount.weight >= low"),
    ("kernels/steps/nucleus.c", "best->weight < low && ", "best->weight < high && "),
    ("kernels/driver/run.c", "steps[i + 1]->floor", "steps[filters->count - 1]->floor"),
    ("kernels/steps/lists.c", "(uint32_t)vocab - 1", "(uint32_t)vocab"),
    ("kernels/math/numerics.h", "params->mirostat_eta *", "0.1f *"),
    ("dispatch/api/verify.c", "return tkd_validate_history(params, vocab)", "return TKD_OK"),
    ("dispatch/api/chain.c", "acceptable || tkd_tosses", "acceptable && tkd_tosses"),
    ("dispatch/api/beam_step.c", "scores[old - 1] < scores", "scores[old - 1] <= scores"),
    ("dispatch/state/timeline.c", "    if (count > 1)\n", "    if (count > 2)\n"),
    ("dispatch/state/timeline.c", " && timeline->drawn == first_token", ""),
    ("dispatch/params/constraints.c", "params->bitmask[i] & bitmask[i]", "bitmask[i]"),
    ("dispatch/state/shared_array.c", " && array->bytes >= store->frozen", ""),
    ("dispatch/state/saved_sampler.c", "next_step - timeline->draws", "next_step"),
    ("dispatch/state/count_table.c", "below[0] || below[1]", "below[0]"),
    ("dispatch/runtime/platform.c", "_mm_setcsr(_MM_MASK_MASK)", "_mm_setcsr(*host & ~0x8040u)"),
    ("kernels/passes/error_bound.h", "3.5e-6", "2e-6"),
    ("kernels/passes/rough.h", "ROUGH_ERROR 0.031", "ROUGH_ERROR 0.029"),
    ("kernels/passes/scan_pass.h", "logits[v + TREE / 2], &", "logits[v], &"),
    ("kernels/passes/common.h", "(1u << left) - 1", "(1u << left >> 1) - 1"),
    ("kernels/math/own_math.h", "1.428606765330187e-6f", "1.4286e-6f"),
    ("kernels/passes/view_passes.h", "count < enough ?", "count + 20 < enough ?"),
    ("kernels/row/scan.c", "    add_rough_edits(view);", "    (void)add_rough_edits;"),
    ("kernels/row/bracket.c", "(double)estimate * TKD_ROUGH_SUM_ERROR", "0"),
    ("kernels/row/row.c", "    row->view_is_weighed = false;", ""),
    ("kernels/driver/edit.c", "needed >= floor", "needed >= floor - 0.1f"),
    ("kernels/driver/run.c", "!needs.reads_view && ", ""),
    ("kernels/steps/penalties.c", "params->frequency_penalty >= 0 &&", ""),
    ("kernels/steps/bias.c", "value > 0", "value > 1e30f"),
    ("kernels/steps/typical.c", "nearer.weight >= target", "nearer.weight >= target / 8 * 7"),
    ("kernels/vector/avx2.h", "infinity - 0x8000", "infinity - 0x7fff"),
    ("kernels/row/winner.c", "(tokens) && !straddles(current)", "(tokens)"),
    ("kernels/math/gumbel.h", "leading[straddles] < leading[0]", "false"),
    ("kernels/shards/top_p.c", "nucleus.weight >= high", "nucleus.weight >= low"),
    ("kernels/shards/top_p.c", "RESCALING_ERROR 1e-5", "RESCALING_ERROR -4e-6"),
    ("kernels/shards/top_p.c", "next->floor(row) > edge", "next->floor(row) > edge - 1"),
    ("kernels/shards/top_p.c", ".first_id <= (size_t)", ".first_id < (size_t)"),
    ("kernels/shards/top_p.c", "above.count >= tkd_min_keep(&state->params)", "true"),
    ("kernels/shards/route.c", "floor <= state->edited.edge", "floor + 1 <= state->edited.edge"),
    ("kernels/shards/draw_reductions.c", "last + 1)", "last)"),
    ("kernels/shards/list_reductions.c", "tied * tkd_weight", "0 * tied * tkd_weight"),
    ("kernels/shards/logprobs.c", "id + 1 - (int32_t)", "id - (int32_t)"),
    ("kernels/shards/partial.c", "    distribution->listed.count = 0;", ""),
    ("kernels/shards/survivors.c", "point >= owner->weight", "point > owner->weight"),
    ("cuda/device/view.cuh", "logit + 0.0f", "logit"),
    ("cuda/device/view.cuh", "group * GROUP <= id_at(floor)", "group * GROUP < id_at(floor)"),
    ("cuda/device/select.cuh", "(amount >> 32) + carry", "(amount >> 32) + 0 * carry"),
    ("cuda/device/select.cuh", "amount_in_bin(bin) >= target", "amount_in_bin(bin) > target"),
    ("cuda/device/survivors.cuh", "if (count <= best.room)", "if (true)"),
    ("cuda/device/survivors.cuh", "/ (float)survivors.view.vocab", "/ 4"),
    ("cuda/device/survivors.cuh", "cut = most_of(cut, sort_key + 1);", "(void)cut;"),
    ("cuda/device/draw.cuh", "key.rounded - most_noise", "key.rounded - most_noise * 0.9"),
    ("cuda/device/edit.cuh", "repeats = block_max(repeats);", "repeats = 0;"),
    ("cuda/device/edit.cuh", "at < words ? fetch", "true ? fetch"),
    ("cuda/device/params.cuh", "params->stream += (uint32_t)row;", ""),
    ("cuda/device/totals.cuh", "!plan.reports_unedited &&", ""),
    ("bindings/python/params.c", "sets[row].stream = (uint32_t)row;", "sets[row].stream = 0;"),
    ("bindings/python/params.c", "value.natural < INT32_MAX ?", "true ?"),
    ("bindings/python/params.c", ".rules |= cleared | added", ".rules |= added"),
    ("bindings/python/params.c", "!entries || start != previous", "!entries"),
    ("bindings/python/sampler.c", "loan->samplers[row], &loan->own", "NULL, &loan->own"),
    ("bindings/python/sampler.c", "options.step = 0;", ""),
    ("bindings/python/logits.c", "view->strides[axis] != spacing * rows", "false"),
    ("bindings/python/arrays.c", "array->flags & IS_NOT_SWAPPED", "true"),
    ("bindings/python/calls.c", "    widen(&current->wide);", "    (void)current;"),
    ("bindings/python/tokendraw/_rows.py", "self.rows[row].rollback(int(counts[row]))", "pass"),
    ("bindings/python/tokendraw/_sampler.py", "row.stream = row.next_stream[0]", "pass"),
    ("bindings/python/tokendraw/_sampler.py", "row.constrain(constraints, self._widths)", "pass"),
    ("bindings/python/tokendraw/_history.py", "self.row.step = step", "pass"),
    ("bindings/python/tokendraw/_outputs.py", "counts.min() < widths", "counts.min() + 1 < widths"),
    ("bindings/python/tokendraw/_convert/options.py", "params.count_steps()", "pass"),
    ("bindings/python/tokendraw/_convert/values.py", "cleared |= _RULES[rule]", "pass"),
]  # fmt: skip


def succeeds(*command: str) -> bool:
    done = subprocess.run(command, cwd=COPY, capture_output=True, check=False)
    return done.returncode == 0


def part_of(name: str) -> str:
    return name.split("/")[0] if name.startswith(("cuda/", "bindings/")) else "library"


def passes(part: str) -> bool:
    build = ["ninja", "-C", "build/c", "tests/run_tests"]
    test = ["meson", "test", "-C", "build/c", "--no-rebuild", "--maxfail=1", "-t0.2"]
    test += [f"--suite={folder}" for folder in SUITES]
    if part == "cuda":
        build[-1], test = (
            "cuda/tests/run_emulated",
            ["timeout", "300", "build/c/cuda/tests/run_emulated"],
        )
    elif part == "bindings":
        build = ["sh", "-c", '. build/venv/bin/activate && pip "$@"', "pip", "install", "."]
        build += ["--no-build-isolation", "--force-reinstall", "--no-deps"]
        build += ["-Cbuild-dir=build/python", "-Csetup-args=-Dportable=true"]
        test = ["timeout", "300", "build/venv/bin/pytest", "-x", "tests/python"]
    if not succeeds(*build):
        sys.exit(f"the copy in {COPY} does not build")
    return succeeds(*test)


def set_up() -> bool:
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns("build", ".*"))
    options = [
        "-Dtests=true",
        "-Dgpu_emulation=true",
        "-Doptimization=1",
        "-Ddefault_library=static",
    ]
    return (
        succeeds("meson", "setup", "build/c", *options)
        and succeeds(sys.executable, "-m", "venv", "build/venv")
        and succeeds("build/venv/bin/pip", "install", "pytest", "numpy", "meson-python", "meson")
    )


def main() -> None:
    chosen = [fault for fault in FAULTS if any(word in fault[0] for word in sys.argv[1:] or [""])]
    for name, right, _ in chosen:
        if right not in (ROOT / name).read_text():
            sys.exit(f"{name} no longer holds {right!r}")
    if not set_up():
        sys.exit(f"the copy in {COPY} cannot be set up")
    if not all(map(passes, {part_of(fault[0]) for fault in chosen})):
        sys.exit("the tests must pass before a fault is planted")
    survivors = 0
    for name, right, wrong in chosen:
        source = (COPY / name).read_text()
        (COPY / name).write_text(source.replace(right, wrong, 1))
        survived = passes(part_of(name))
        (COPY / name).write_text(source)
        survivors += survived
        print(f"{'SURVIVED' if survived else 'caught'}: {name}: {right.strip()}", flush=True)
    print(f"{len(chosen) - survivors} of {len(chosen)} caught")
    sys.exit(survivors > 0)


if __name__ == "__main__":
    main()
