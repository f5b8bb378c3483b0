"""Shows that the tests can fail: plants each fault in a copy of the tree, and runs the C suites."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "build" / "faults"

# A file, some text in it, and what replaces the first occurrence.
FAULTS = [
    ("kernels/pipeline/draw.c", "weights[position]) <= *point", "weights[position]) < *point"),
    ("kernels/pipeline/draw.c", "half - 1] <= point", "half - 1] < point"),
    ("kernels/pipeline/draw.c", "(uint64_t)latest < point", "true"),
    ("kernels/pipeline/draw.c", "inside + after.high", "inside + after.low"),
    ("kernels/pipeline/select.c", "tally.above.weight >= target", "tally.above.weight > target"),
    ("kernels/pipeline/select.c", "weight + each - 1) / each", "weight + each) / each"),
    ("kernels/pipeline/sort.c", "run.keys[left - 1] < spare", "run.keys[left - 1] <= spare"),
    ("kernels/pipeline/nucleus.c", "amount.weight >= high", "amount.weight >= low"),
    ("kernels/pipeline/nucleus.c", "head->weight < low && ", "head->weight < high && "),
    ("kernels/pipeline/bracket.h", "    row->total = 0;\n", ""),
    ("kernels/pipeline/list.c", "TKD_BEST_WEIGHT) - 1e-4", "TKD_BEST_WEIGHT)"),
    ("kernels/pipeline/list.c", "rounded < weight ? nextafterf", "false ? nextafterf"),
    ("kernels/pipeline/open.c", "request->vocab % TKD_BLOCK * size", "request->vocab % 16 * size"),
    ("kernels/pipeline/open.c", "        scratch->edited[tkd_word(id)] = 0;\n", ""),
    ("kernels/samplers/repeats.h", "repeats->known_end - age)", "repeats->known_end - age + 1)"),
    ("kernels/samplers/speculative.c", "TKD_RANDOM_REPLACE", "0"),
    ("dispatch/beam_step.c", "scores[old - 1] < scores", "scores[old - 1] <= scores"),
    ("dispatch/validate.c", "(uint32_t)vocab - 1", "(uint32_t)vocab"),
    ("dispatch/history.c", "below[0] || below[1]", "below[0]"),
    ("dispatch/float_mode.h", "_mm_setcsr(_MM_MASK_MASK)", "_mm_setcsr(*host & ~0x8040u)"),
    ("kernels/passes/passes.h", "1.75e-3 : 3.5e-6", "1.75e-3 : 2e-6"),
    ("kernels/passes/passes.h", "1.75e-3 : 3.5e-6", "1.70e-3 : 3.5e-6"),
    ("kernels/passes/view_passes.h", "v < BLOCK_VECTORS / 2;", "v + 1 < BLOCK_VECTORS / 2;"),
    ("kernels/passes/common.h", "(1u << left) - 1", "(1u << left >> 1) - 1"),
]  # fmt: skip


def succeeds(*command: str) -> bool:
    environment = {**os.environ, "TOKENDRAW_TEST_LIGHT": "1"}
    done = subprocess.run(command, cwd=COPY, env=environment, capture_output=True, check=False)
    return done.returncode == 0


def passes() -> bool:
    if not succeeds("ninja", "-C", "build", "tests/run_tests"):
        sys.exit(f"the copy in {COPY} does not build")
    return succeeds("timeout", "60", "build/tests/run_tests")


def main() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns("build", ".*"))
    if not succeeds("meson", "setup", "build", "-Dtests=true") or not passes():
        sys.exit("the tests must pass before a fault is planted")
    chosen = [FAULTS[int(number)] for number in sys.argv[1:]] or FAULTS
    survivors = 0
    for fault in chosen:
        name, right, wrong = fault
        source = (COPY / name).read_text()
        if right not in source:
            sys.exit(f"{name} no longer holds {right!r}")
        (COPY / name).write_text(source.replace(right, wrong, 1))
        survived = passes()
        (COPY / name).write_text(source)
        survivors += survived
        verdict = "SURVIVED" if survived else "caught"
        print(f"{FAULTS.index(fault):2} {verdict}: {name}: {right.strip()}", flush=True)
    print(f"{len(chosen) - survivors} of {len(chosen)} caught")
    sys.exit(survivors > 0)


if __name__ == "__main__":
    main()
