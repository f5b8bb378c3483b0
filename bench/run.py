"""`./dev bench`: times what arguments.py asks for, and reports it."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import report
from arguments import BACKENDS, has_numpy, read_arguments
from plan import GREEDY, REAL_LOGITS, ROOT, Setup
from timing import Effort, best_backend, job_line, measure_c, measure_python, run, samplers_of


def make_real_logits(setups: list[Setup]) -> None:
    wanted = {setup.source for setup in setups}.intersection(REAL_LOGITS)
    if all(map(os.path.exists, wanted)):
        return
    if subprocess.run([ROOT / "dev", "logits"], stdout=sys.stderr, check=False).returncode:
        sys.exit("The logits could not be made. `./dev bench data/gpt2.npy` needs no model.")


def compare_with(rival: str, effort: Effort, setups: list[Setup]) -> None:
    backend = best_backend(effort.binary)
    if rival in BACKENDS:
        if rival not in run([effort.binary, "--samplers"]).split():
            sys.exit(f"This CPU has no backend {rival}.")
        variables = {"TOKENDRAW_AGAINST_BACKEND": rival}
    else:
        variables = {"TOKENDRAW_AGAINST": str(Path(rival).resolve())}
    measured = measure_c(effort, setups, [[backend]] * len(setups), **variables)
    rows = []
    for setup, rounds in zip(setups, measured, strict=True):
        by_ratio = sorted(rounds[backend], key=lambda times: times["row_us"] / times["other_us"])
        other, this = (by_ratio[effort.rounds // 2][f"{k}_us"] for k in ("other", "row"))
        vocab = int(by_ratio[0]["vocab"])
        sizes = [Path(setup.source).name, vocab, setup.batch, setup.dtype, setup.threads]
        times = [f"{time:.2f}" for time in (other, this, this / other)]
        if by_ratio[0]["is_refused"]:
            times = ["refuses it", "", ""]
        rows.append([f"{setup.section}: {setup.case.title}", *sizes, *times])
    version = run([effort.binary, "--version"]).strip()
    print(f"tokendraw {version}, {backend}, against {rival}, on {report.cpu_name()}.\n")
    headings = ["Case", "Rows", "V", "Batch", "Dtype", "Threads", "Rival, µs", f"{backend}, µs"]
    print(report.table([*headings, "Our time over the rival's"], rows))


def measure(args: argparse.Namespace, effort: Effort, setups: list[Setup]) -> report.Result:
    measured = measure_c(effort, setups, samplers_of(effort.binary, setups))
    installed = (ROOT / "build" / name / "bin" / "python" for name in ("engines", "vllm"))
    found = [*(str(path) for path in installed if path.exists()), sys.executable]
    pythons = [*args.python, *filter(has_numpy, found)]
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
        run([args.binary], job_line("try", 1e-6, "scalar", Setup("", GREEDY, path, 0, 1)))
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
