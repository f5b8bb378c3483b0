"""Benchmarks tokendraw on this CPU, beside one read of the logits and beside its peers.

The main input is every step of text that SmolLM2 and GPT-2 sample for themselves. The first run
makes it, which installs PyTorch and transformers, and downloads the two models.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import report
from plan import REAL_LOGITS, ROOT, Setup, plan
from timing import Effort, best_backend, job_line, measure_c, measure_python, run, samplers_of

BACKENDS = ("avx512", "avx2", "neon", "generic", "scalar", "reference")


def read_arguments() -> tuple[argparse.Namespace, list[Setup]]:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE.npy", help="your own logits, in place of the models'")
    add("--peers", action="store_true", help="first install every peer")
    add("--full", action="store_true", help="every sweep and peer, in several minutes")
    add("--only", metavar="SECTION,...", help="only these sections, such as real,samplers")
    add("--seconds", type=float, default=0.1, help="the least time for a measurement")
    add("--rounds", type=int, default=3, help="how often to time each case; the quietest counts")
    add("--python", action="append", default=[], help="an interpreter that has peers; may repeat")
    add("--against", metavar="RIVAL", help="take turns with another libtokendraw.so, or a backend")
    add("--json", type=Path, default=ROOT / "build" / "bench.json", help="the tables go beside it")
    add("--binary", help=argparse.SUPPRESS)  # without it, only the arguments are checked
    args = parser.parse_args()
    if args.rounds < 1 or not 0 < args.seconds < float("inf"):
        parser.error("--rounds and --seconds must be above 0")
    for path in [*args.files, args.json.parent] if args.binary else args.files:
        if not Path(path).exists():
            parser.error(f"there is no {path}")

    if args.against and args.against not in BACKENDS and not Path(args.against).is_file():
        parser.error(f"{args.against} is neither a file nor one of {', '.join(BACKENDS)}")

    setups = plan(args.full, args.files, report.cpu_count())
    sections = dict.fromkeys(setup.section for setup in setups)
    wanted = args.only.split(",") if args.only else sections
    if set(wanted) - set(sections):
        parser.error(f"--only takes {', '.join(sections)}")
    return args, [setup for setup in setups if setup.section in wanted]


def make_real_logits(setups: list[Setup]) -> None:
    wanted = {setup.source for setup in setups}.intersection(REAL_LOGITS)
    if all(map(os.path.exists, wanted)):
        return
    if subprocess.run([ROOT / "dev", "logits"], stdout=sys.stderr, check=False).returncode:
        sys.exit("The logits could not be made. `./dev bench data/gpt2.npy` needs no model.")


def compare_with(rival: str, effort: Effort, setups: list[Setup]) -> None:
    backend = best_backend(effort.binary)
    if rival in BACKENDS:
        variables = {"TOKENDRAW_AGAINST_BACKEND": rival}
    else:
        variables = {"TOKENDRAW_AGAINST": str(Path(rival).resolve())}
    measured = measure_c(effort, setups, [[backend]] * len(setups), **variables)
    rows = []
    for setup, rounds in zip(setups, measured, strict=True):
        by_ratio = sorted(rounds[backend], key=lambda times: times["row_us"] / times["other_us"])
        other, this = (by_ratio[effort.rounds // 2][f"{k}_us"] for k in ("other", "row"))
        sizes = [Path(setup.source).name, setup.vocab or "", setup.batch, setup.dtype]
        times = [f"{time:.2f}" for time in (other, this, this / other)]
        rows.append([f"{setup.section}: {setup.case.title}", *sizes, *times])
    headings = ["Case", "Rows", "V", "Batch", "Dtype", "Rival, µs", f"{backend}, µs"]
    print(report.table([*headings, "Ratio"], rows))


def measure(args: argparse.Namespace, effort: Effort, setups: list[Setup]) -> report.Result:
    measured = measure_c(effort, setups, samplers_of(effort.binary, setups))
    installed = (ROOT / "build" / name / "bin" / "python" for name in ("engines", "vllm"))
    pythons = [*args.python, *(str(path) for path in installed if path.exists()), sys.executable]
    versions = measure_python(effort, pythons, setups, measured)
    if any("llama.cpp" in rounds for rounds in measured):
        versions["llama.cpp"] = os.environ.get("LLAMA_VERSION", "(version unknown)")
    return {
        "version": run([effort.binary, "--version"]).strip(),
        "backend": best_backend(effort.binary),
        "cpu": report.cpu_name(),
        "cpus": report.cpu_count(),
        "rounds": effort.rounds,
        "peers": versions,
        "results": [
            result
            for setup, rounds in zip(setups, measured, strict=True)
            for result in report.results_of(setup, rounds)
        ],
    }


def save(found: report.Result, path: Path) -> None:
    lines = ",\n".join(json.dumps(result) for result in found["results"])
    path.write_text(json.dumps({**found, "results": []})[:-2] + f"\n{lines}\n]}}\n")
    tables = path.with_suffix(".md")
    tables.write_text(f"{report.summary(found)}\n\n{report.full_tables(found)}\n", "utf-8")
    print(f"The full tables are in {tables}, and the figures in {path}.\n", file=sys.stderr)


def main() -> None:
    args, setups = read_arguments()
    if not args.binary:
        return
    effort = Effort(args.binary, args.seconds, args.rounds)
    for path in args.files:  # a bad file should not cost a minute
        run([args.binary], job_line("try", 1e-6, "scalar", Setup("", setups[0].case, path, 0, 1)))
    make_real_logits(setups)
    print("Leave the machine idle.", file=sys.stderr)
    if args.against:
        compare_with(args.against, effort, setups)
        return
    found = measure(args, effort, setups)
    save(found, args.json)
    if not report.main_results(found):
        print(report.full_tables(found) + "\n")
    print(report.summary(found))


if __name__ == "__main__":
    main()
