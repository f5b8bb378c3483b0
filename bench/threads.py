"""What threads gain: in a loop, and cold, with the team asleep, as after a model's step."""

from __future__ import annotations

import argparse
import json
from dataclasses import replace

from plan import LOGPROB, TOP_K_TOP_P, TOP_P, TOP_P_FLAT, VOCAB, Case, Setup
from report import cpu_count, cpu_name
from timing import best_backend, job_line, run

BATCHES = [2, 4, 8, 16, 64]
# For each state: the job's `extra`, its seconds, and its rounds, of which the median counts.
STATES = {"in a loop": ("turns", 0.15, 7), "cold": ("turns+cold", 3, 1)}


def speed_up(args: argparse.Namespace, setup: Setup, state: str) -> tuple[float, float]:
    """One thread's microseconds for the call, and how many times as fast the team is."""
    extra, seconds, rounds = STATES[state]
    timed = replace(setup, case=replace(setup.case, extra=f"{setup.case.extra}+{extra}"))
    job = job_line("job", seconds, args.backend, timed)
    report = json.loads(run([args.binary, "--benchmark_format=json"], job * rounds))["benchmarks"]
    times = sorted(report, key=lambda each: each["other_us"] / each["row_us"])[rounds // 2]
    return times["other_us"] * setup.batch, times["other_us"] / times["row_us"]


def print_batches(args: argparse.Namespace) -> None:
    print("\n| Speed-up | " + " | ".join(f"batch {batch}" for batch in BATCHES) + " |")
    print("|---|" + "--:|" * len(BATCHES))
    for state in STATES:
        for case in (TOP_K_TOP_P, TOP_P, TOP_P_FLAT):
            setups = [Setup("", case, case.shape, batch=n, threads=args.threads) for n in BATCHES]
            gains = " | ".join(f"{speed_up(args, setup, state)[1]:.2f}" for setup in setups)
            print(f"| {case.title}, {state} | {gains} |", flush=True)


def print_split_row(args: argparse.Namespace, cases: list[Case]) -> None:
    """The most that splitting a row over threads could gain. Its parts are timed as separate rows,
    so that no thread waits for another."""
    print("\n| One row in parts, at best | one thread, µs | speed-up |\n|---|--:|--:|")
    for state in STATES:
        for case in cases:
            forced = replace(case, extra=f"{case.extra}+forced")
            parts = Setup("", forced, case.shape, VOCAB // args.threads, args.threads)
            alone, gain = speed_up(args, replace(parts, threads=args.threads), state)
            print(f"| {case.title}, {state} | {alone:.0f} | {gain:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench threads", description=__doc__)
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--binary", help=argparse.SUPPRESS)  # as in run.py
    args = parser.parse_args()
    if args.threads < 2:
        parser.error("it takes at least two threads")
    if not args.binary:
        return
    args.backend = best_backend(args.binary)
    print(f"{cpu_name()}, {args.backend}: {args.threads} threads beside one, in turns.")
    print_batches(args)
    print_split_row(args, [LOGPROB, TOP_P_FLAT])


if __name__ == "__main__":
    main()
