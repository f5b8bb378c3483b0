"""What the benchmark writes: its results, their tables and the summary."""

from __future__ import annotations

import os
import platform
import statistics
from itertools import groupby
from pathlib import Path
from typing import Any

from plan import MAIN, Setup
from timing import Rounds

Result = dict[str, Any]
PEERS = ("llama.cpp", "numpy", "torch", "transformers", "vllm")
IN_READS = "\N{MULTIPLICATION SIGN} one read"
NOISY = 0.1  # how much slower a usual case's slowest round may be than its quietest


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


def results_of(setup: Setup, measured: Rounds) -> list[Result]:
    """Other tenants of a machine only ever slow things down, so the quietest round counts."""
    quietest = {name: min(rounds, key=lambda r: r["row_us"]) for name, rounds in measured.items()}
    peers = {name: e["row_us"] for name, e in quietest.items() if not e.get("scratch_bytes")}
    ours = {name: entry for name, entry in quietest.items() if name not in peers}
    read = min(entry["read_us"] for name in ours for entry in measured[name])
    return [
        {
            "section": setup.section,
            "case": setup.case.title,
            "source": Path(setup.source).name,
            "rows": int(entry["rows"]),
            "has_text": bool(entry["has_text"]),
            "vocab": int(entry["vocab"]),
            "batch": setup.batch,
            "dtype": setup.dtype,
            "threads": setup.threads,
            "backend": name,
            "row_us": round(entry["row_us"], 2),
            "p99_us": round(entry["p99_us"], 2),
            "read_us": round(read, 2),
            "reads": round(entry["row_us"] / read, 2),
            "spread": round(max(r["row_us"] for r in measured[name]) / entry["row_us"] - 1, 3),
            "scratch_bytes": int(entry["scratch_bytes"]),
            "peer_us": {peer: round(time, 2) for peer, time in peers.items()},
            "speedup": {
                peer: float(f"{time / entry['row_us']:.4g}") for peer, time in peers.items()
            },
        }
        for name, entry in ours.items()
    ]


def figure(value: float) -> str:
    """Three digits, or as many as come before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(headings: list[str], rows: list[list[Any]]) -> str:
    """Markdown whose columns also line up as plain text. The first is on the left."""
    lines = [[str(cell) for cell in line] for line in (headings, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    padded = [[line[0].ljust(first), *map(str.rjust, line[1:], widths)] for line in lines]
    padded.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def full_tables(report: Result) -> str:
    columns = {"Case": "case", "Rows": "source", "V": "vocab", "Batch": "batch", "Dtype": "dtype"}
    columns |= {"Threads": "threads", "Backend": "backend", "µs": "row_us", "p99": "p99_us"}
    columns |= {"One read": "read_us", IN_READS: "reads"}
    parts = []
    sections = list(dict.fromkeys(result["section"] for result in report["results"]))
    ordered = sorted(report["results"], key=lambda result: sections.index(result["section"]))
    for section, results in groupby(ordered, lambda result: result["section"]):
        rows = [
            [
                *map(r.get, columns.values()),
                ", ".join(f"{p} {figure(x)}" for p, x in r["speedup"].items()),
            ]
            for r in results
        ]
        parts.append(f"## {section}\n\n{table([*columns, 'Times as fast as'], rows)}")
    return "\n\n".join(parts)


def fastest_peer(result: Result) -> str:
    if not result["speedup"]:
        return "none found"
    name, ratio = min(result["speedup"].items(), key=lambda pair: pair[1])
    return f"{figure(ratio)} ({name.removesuffix('-nofill')})"


def main_results(report: Result) -> list[Result]:
    """The main cases on the first file, for each number of threads."""
    first, titles = report["results"][0], [case.title for case in MAIN]
    wanted = {"section": first["section"], "source": first["source"], "backend": report["backend"]}
    if first["section"] != "real":
        return []
    return [r for r in report["results"] if r["case"] in titles and wanted.items() <= r.items()]


def noise(report: Result) -> str:
    if report["rounds"] == 1:
        return "Noise is unknown, since there was one round."
    spread = statistics.median(r["spread"] for r in main_results(report) or report["results"])
    verdict = "NOISY RUN: try again on an idle machine" if spread > NOISY else "A quiet run"
    return f"{verdict}. Rounds differ by {spread:.0%}."


def peers(report: Result) -> str:
    found = ", ".join(f"{name} {version}" for name, version in report["peers"].items())
    skipped = ", ".join(name for name in PEERS if name not in report["peers"])
    hint = "`./dev bench --peers` installs them; llama.cpp and vLLM take micromamba"
    return f"Peers: {found or 'none'}." + (f" Skipped: {skipped} ({hint})." if skipped else "")


def method(report: Result, first: Result) -> str:
    files = dict.fromkeys(r["source"] for r in report["results"] if r["section"] == "real")
    others = ", ".join(name for name in files if name != first["source"])
    return (
        f"{first['source']}: {first['rows']:,} rows as f32, V = {first['vocab']:,}, "
        f"{'their own text as' if first['has_text'] else 'random'} histories, "
        f"batch {first['batch']}, one thread. One read of a row takes {first['read_us']} µs."
        + (f" The full tables also have {others}." if others else "")
    )


def summary(report: Result) -> str:
    machine = f"tokendraw {report['version']}, {report['backend']}, on {report['cpu']}."
    results = main_results(report)
    if not results:
        return f"{machine}\n{noise(report)}"
    first = results[0]
    rates = {r["case"]: f"{1e6 / r['row_us']:,.0f}" for r in results}  # the most threads come last
    rows = [
        [r["case"], f"{r['row_us']:.1f}", f"{r['reads']:.2f}", fastest_peer(r), rates[r["case"]]]
        for r in results
        if r["threads"] == 1
    ]
    cores = f"Rows/s on {report['cpus']} CPU" + "s" * (report["cpus"] > 1)
    return f"{machine} {noise(report)}\n{method(report, first)}\n{peers(report)}\n\n" + table(
        ["Case", "µs per row", IN_READS, "Times as fast as the fastest peer", cores], rows
    )
