"""Runs the timing programs: tokendraw-bench, and peers.py in each interpreter."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from plan import Setup

Counters = dict[str, Any]
Rounds = dict[str, list[Counters]]  # by backend or peer


@dataclass(frozen=True)
class Effort:
    binary: str
    seconds: float
    rounds: int


class Progress:
    """A line every few seconds."""

    def __init__(self, title: str, total: int) -> None:
        self.title, self.total, self.done, self.shown_at = title, total, 0, 0.0

    def advance(self, setup: Setup) -> None:
        self.done += 1
        if time.monotonic() > self.shown_at + 3:
            self.shown_at = time.monotonic()
            line = f"{self.title}, {self.done} of {self.total}: {setup.section}, {setup.case.title}"
            print(line, file=sys.stderr, flush=True)


def job_line(name: str, seconds: float, sampler: str, setup: Setup) -> str:
    options = [f"--{key.replace('_', '-')}={value}" for key, value in setup.case.options.items()]
    sizes = [setup.vocab, setup.batch, setup.dtype, setup.threads]
    fields = [name, seconds, sampler, setup.source, *sizes, setup.case.extra, *options]
    return "\t".join(map(str, fields)) + "\n"


def _give_up(program: str, status: int, errors: str) -> NoReturn:
    cause = errors.strip().splitlines()[-1:]  # Google Benchmark's greeting comes before it
    is_explained = cause and cause[0].startswith("tokendraw: ")
    sys.exit(" ".join(cause if is_explained else [f"{program} ended with {status}.", *cause]))


def run(command: list[str], text: str = "") -> str:
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode:
        _give_up(command[0], done.returncode, done.stderr)
    return done.stdout


def lines_of(command: list[str], text: str, env: dict[str, str]) -> Iterator[str]:
    """As run, but each line as it comes."""
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as errors:
        given.write(text)
        given.seek(0)
        with subprocess.Popen(
            command, stdin=given, stdout=subprocess.PIPE, stderr=errors, text=True, env=env
        ) as child:
            yield from child.stdout or ()
        errors.seek(0)
        if child.returncode:
            _give_up(command[0], child.returncode, errors.read())


def best_backend(binary: str) -> str:
    return os.environ.get("TOKENDRAW_BACKEND") or run([binary, "--samplers"]).split()[0]


def measure_c(
    effort: Effort, setups: list[Setup], names: list[list[str]], **variables: str
) -> list[Rounds]:
    """For each setup, the counters of each of its `names` in each round."""
    jobs = [
        job_line(f"{index}/{name}", effort.seconds, name, setup)
        for index, setup in enumerate(setups)
        for name in names[index]
    ]
    progress = Progress("Timing", len(jobs) * effort.rounds)
    measured: list[Rounds] = [{} for _ in setups]
    for _ in range(effort.rounds):
        with tempfile.NamedTemporaryFile() as report:
            command = [effort.binary, f"--benchmark_out={report.name}", "--benchmark_color=false"]
            for line in lines_of(command, "".join(jobs), {**os.environ, **variables}):
                if line[0].isdigit():
                    progress.advance(setups[int(line.split("/")[0])])
            for entry in json.load(report)["benchmarks"]:
                number, name = entry["name"].split("/")[:2]
                measured[int(number)].setdefault(name, []).append(entry)
    return measured


def samplers_of(binary: str, setups: list[Setup]) -> list[list[str]]:
    """For each setup, the backends and the ways of llama.cpp that it is timed on."""
    samplers, best = run([binary, "--samplers"]).split(), best_backend(binary)
    backends = [name for name in samplers if not name.startswith("llama")]
    return [
        (backends if setup.every_backend else [best])
        + (samplers[len(backends) :] if setup.peers and setup.case.llama else [])
        for setup in setups
    ]


def measure_python(
    effort: Effort, pythons: list[str], setups: list[Setup], measured: list[Rounds]
) -> dict[str, str]:
    """Adds the Python peers to `measured`, and returns their versions. Each peer is taken from the
    first interpreter that has it."""
    chosen = [(s, m) for s, m in zip(setups, measured, strict=True) if s.peers and s.batch == 16]
    requests = [
        {
            "job": job_line("dump", 0, "scalar", setup),
            "source": setup.source,
            "is_file": not setup.vocab,
            "options": setup.case.options,
            "extra": setup.case.extra,
            "batch": setup.batch,
            "vocab": int(next(iter(rounds.values()))[0]["vocab"]),
        }
        for setup, rounds in chosen
    ]
    # The OPENBLAS variables can hold NumPy to an older instruction set.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS")}
    env["OMP_NUM_THREADS"] = "1"
    if os.environ.get("TOKENDRAW_BACKEND") == "avx2":
        env["ATEN_CPU_CAPABILITY"] = "avx2"
    versions: dict[str, str] = {}
    for python in pythons if chosen else ():
        request = json.dumps({**vars(effort), "setups": requests, "skip": versions})
        answers = lines_of([python, str(Path(__file__).with_name("peers.py"))], request, env)
        found = json.loads(next(answers))
        versions |= found
        progress = Progress(f"Timing {', '.join(found)}", len(chosen))
        for index, answer in enumerate(answers):
            setup, rounds = chosen[index]
            progress.advance(setup)
            rounds |= {name: [{"row_us": time}] for name, time in json.loads(answer).items()}
    return versions
