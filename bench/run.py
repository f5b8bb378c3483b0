"""Benchmarks tokendraw on this CPU, beside one read of the logits and beside its peers."""

from __future__ import annotations

import argparse
import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from plan import Setup, plan

HERE = Path(__file__).resolve().parent
Result = dict[str, Any]


def job_line(name: str, seconds: float, sampler: str, setup: Setup) -> str:
    options = [f"--{key.replace('_', '-')}={value}" for key, value in setup.case.options.items()]
    sizes = [setup.vocab, setup.batch, setup.dtype, setup.threads]
    fields = [name, seconds, sampler, setup.source, *sizes, setup.case.extra, *options]
    return "\t".join(map(str, fields)) + "\n"


def run(command: list[str], text: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, input=text, text=True, capture_output=True, env=env, check=False)
    if done.returncode:
        sys.exit(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def best_backend(binary: str) -> str:
    return os.environ.get("TOKENDRAW_BACKEND") or run([binary, "--samplers"]).split()[0]


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def measure_c(
    binary: str, setups: list[Setup], seconds: float, rounds: int
) -> list[dict[str, Result]]:
    """For each setup, the counters of each backend and of llama.cpp."""
    samplers = run([binary, "--samplers"]).split()
    backends = [name for name in samplers if not name.startswith("llama")]
    best = best_backend(binary)
    jobs = []
    for index, setup in enumerate(setups):
        names = list(backends) if setup.every_backend else [best]
        if setup.peers and setup.case.llama:
            names += samplers[len(backends) :]
        jobs += [job_line(f"{index}/{name}", seconds, name, setup) for name in names]
    measured: list[dict[str, Result]] = [{} for _ in setups]
    for _ in range(rounds):
        report = json.loads(run([binary, "--benchmark_format=json"], "".join(jobs)))
        for entry in report["benchmarks"]:
            number, name = entry["name"].split("/")[:2]
            # Other tenants of a machine only ever slow things down, so the quietest round counts.
            best_so_far = measured[int(number)].setdefault(name, entry)
            read = min(best_so_far["read_us"], entry["read_us"])
            quieter = min(best_so_far, entry, key=lambda counters: counters["median_us"])
            measured[int(number)][name] = {**quieter, "read_us": read}
    return measured


def compare_with(library: Path, args: argparse.Namespace, setups: list[Setup]) -> None:
    """Times this build and another in one process."""
    backend = best_backend(args.binary)
    environment = {**os.environ, "TOKENDRAW_AGAINST": str(library.resolve())}
    print(
        f"{'':<42}{'rows':<12}{'V':>8}{'batch':>6}{'dtype':>6}{'other':>9}{'this':>9}{'ratio':>7}"
    )
    for setup in setups:
        command, job = (
            [args.binary, "--benchmark_format=json"],
            job_line("job", args.seconds, backend, setup),
        )
        rounds = [
            json.loads(run(command, job, environment))["benchmarks"][0] for _ in range(args.rounds)
        ]
        rounds.sort(key=lambda times: times["median_us"] / times["other_us"])
        other, this = (rounds[len(rounds) // 2][key] for key in ("other_us", "median_us"))
        sizes = f"{Path(setup.source).name:<12}{setup.vocab:>8}{setup.batch:>6}{setup.dtype:>6}"
        times = f"{other:>9.2f}{this:>9.2f}{this / other:>7.2f}"
        print(f"{setup.section + ': ' + setup.case.title:<42}{sizes}{times}", flush=True)


def measure_python(
    args: argparse.Namespace, setups: list[Setup], measured: list[dict[str, Result]]
) -> dict[str, str]:
    """Adds the Python peers to `measured`, and returns their versions."""
    chosen = [(s, m) for s, m in zip(setups, measured, strict=True) if s.peers and s.batch == 16]
    requests = [
        {
            "job": job_line("dump", 0, "scalar", setup),
            "options": setup.case.options,
            "extra": setup.case.extra,
            "batch": setup.batch,
            "vocab": int(next(iter(entries.values()))["vocab"]),
        }
        for setup, entries in chosen
    ]
    # The OPENBLAS variables can hold NumPy to an older instruction set.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS")}
    env["OMP_NUM_THREADS"] = "1"
    if os.environ.get("TOKENDRAW_BACKEND") == "avx2":
        env["ATEN_CPU_CAPABILITY"] = "avx2"
    versions: dict[str, str] = {}
    for python in args.python or [sys.executable]:
        if subprocess.run(
            [python, "-c", "import numpy"], capture_output=True, check=False
        ).returncode:
            continue
        request = {
            "binary": args.binary,
            "seconds": args.seconds,
            "rounds": args.rounds,
            "setups": requests,
            "skip": versions,
        }
        answer = json.loads(run([python, str(HERE / "peers.py")], json.dumps(request), env))
        versions |= answer["versions"]
        for (_, entries), times in zip(chosen, answer["times"], strict=True):
            entries |= {name: {"median_us": value} for name, value in times.items()}
    return versions


def results_of(setup: Setup, entries: dict[str, Result]) -> list[Result]:
    peers = {name: e["median_us"] for name, e in entries.items() if not e.get("scratch_bytes")}
    return [
        {
            "section": setup.section,
            "case": setup.case.title,
            "source": Path(setup.source).name,
            "vocab": int(entry["vocab"]),
            "batch": setup.batch,
            "dtype": setup.dtype,
            "threads": setup.threads,
            "backend": name,
            "median_us": round(entry["median_us"], 2),
            "p99_us": round(entry["p99_us"], 2),
            "read_us": round(entry["read_us"], 2),
            "gb_per_s": round(
                entry["vocab"] * (4 if setup.dtype == "f32" else 2) / entry["median_us"] / 1e3, 1
            ),
            "reads": round(entry["median_us"] / entry["read_us"], 2),
            "scratch_bytes": int(entry["scratch_bytes"]),
            "peer_us": {peer: round(time, 1) for peer, time in peers.items()},
            "speedup": {peer: round(time / entry["median_us"], 2) for peer, time in peers.items()},
        }
        for name, entry in entries.items()
        if name not in peers
    ]


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    pairs = (
        line.partition(":") for line in (info.read_text() if info.exists() else "").splitlines()
    )
    facts = {key.strip(): value.strip() for key, _, value in pairs}
    name = facts.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return name


def print_table(report: Result) -> None:
    print(f"{report['cpu']}, {report['cpus']} CPUs. Times are microseconds per row.")
    print("Peers:", ", ".join(f"{k} {v}" for k, v in report["peers"].items()))
    layout = "{:<29}{:<11}{:>8}{:>6}{:>6}{:>4} {:<10}{:>9}{:>9}{:>7}{:>7}{:>8}  {}"
    headings = [
        "rows",
        "V",
        "batch",
        "dtype",
        "thr",
        "backend",
        "median",
        "p99",
        "GB/s",
        "read",
        "reads",
    ]
    keys = "case source vocab batch dtype threads backend median_us p99_us gb_per_s read_us reads"
    section = None
    for result in report["results"]:
        if result["section"] != section:
            section = result["section"]
            print("\n" + layout.format(f"[{section}]", *headings, "times as fast as"))
        speedups = ", ".join(f"{peer} {ratio:g}" for peer, ratio in result["speedup"].items())
        print(layout.format(*(result[key] for key in keys.split()), speedups).rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("files", nargs="*", metavar="FILE.npy", help="your own logits")
    parser.add_argument("--full", action="store_true", help="every sweep, in several minutes")
    parser.add_argument("--only", help="only these sections, such as core,files")
    parser.add_argument("--seconds", type=float, default=0.1, help="the least time per measurement")
    parser.add_argument(
        "--python", action="append", help="an interpreter that has peers; may repeat"
    )
    parser.add_argument("--rounds", type=int, help="repeat all, and keep the quietest of each")
    parser.add_argument(
        "--against", type=Path, metavar="LIBRARY", help="compare with another libtokendraw.so"
    )
    parser.add_argument("--json", type=Path, default=HERE.parent / "build" / "bench.json")
    parser.add_argument("--binary", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.rounds = args.rounds or (3 if args.full else 1)

    setups = plan(args.full, args.files or [str(HERE.parent / "data" / "gpt2.npy")])
    if args.only:
        sections = dict.fromkeys(setup.section for setup in setups)
        if set(args.only.split(",")) - set(sections):
            parser.error(f"--only takes {', '.join(sections)}")
        setups = [setup for setup in setups if setup.section in args.only.split(",")]
    for path in args.files:  # a bad file should not cost a minute
        run([args.binary], job_line("try", 1e-6, "scalar", Setup("", setups[0].case, path, 0, 1)))
    print(f"Timing {len(setups)} setups. Leave the machine idle.", file=sys.stderr)
    if args.against:
        compare_with(args.against, args, setups)
        return
    measured = measure_c(args.binary, setups, args.seconds, args.rounds)
    versions = measure_python(args, setups, measured)
    if any("llama.cpp" in entries for entries in measured):
        versions["llama.cpp"] = os.environ.get("LLAMA_VERSION", "(version unknown)")
    names = ("llama.cpp", "numpy", "torch", "transformers", "vllm")
    report: Result = {
        "cpu": cpu_name(),
        "cpus": cpu_count(),
        "peers": {name: versions.get(name, "skipped") for name in names},
        "results": [
            r for s, entries in zip(setups, measured, strict=True) for r in results_of(s, entries)
        ],
    }
    print_table(report)
    lines = ",\n".join(json.dumps(result) for result in report["results"])
    args.json.write_text(json.dumps({**report, "results": []})[:-2] + f"\n{lines}\n]}}\n")
    print(f"\nWrote {args.json}")


if __name__ == "__main__":
    main()
