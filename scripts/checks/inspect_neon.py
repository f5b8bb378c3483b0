"""Fails if an inner loop of the NEON passes keeps a vector on the stack.

Given a core, such as neoverse-n1, it also runs llvm-mca on each loop. That is a model, not a
measurement. It needs gcc-aarch64-linux-gnu.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILE = [
    "aarch64-linux-gnu-gcc", "-O2", "-S", "-o-", "-Iinclude", "-Ikernels",
    "kernels/backends/neon.c",
]  # fmt: skip
CONDITIONAL_JUMP = re.compile(r"(b\.?[a-z]{2}|[ct]bn?z)\t")
VECTOR = re.compile(r"\b[vq]\d+\b")


def inner_loops(body: str) -> list[list[str]]:
    """Each stretch from a label to a jump back to it that holds no other such stretch."""
    lines = [line.strip() for line in body.splitlines() if not re.match(r"\s+\.", line)]
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    jumps = [(labels.get(line.split()[-1], at), at) for at, line in enumerate(lines) if line]
    spans = [(start, end) for start, end in jumps if start < end]
    inner = [(a, b) for a, b in spans if not any(a <= c and d < b for c, d in spans)]
    return [[line for line in lines[a : b + 1] if not line.endswith(":")] for a, b in inner]


def modelled_cycles(loop: list[str], core: str) -> float:
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
    report = subprocess.run(
        command, input="\n".join(loop), capture_output=True, text=True, check=True
    )
    return int(report.stdout.split("Total Cycles:")[1].split()[0]) / 100


def main() -> None:
    assembly = subprocess.run(COMPILE, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    loops = [
        (name, loop)
        for name, body in re.findall(r"^([a-z_][\w.]*):\n(.*?)\.cfi_endproc", assembly, re.S | re.M)
        for loop in inner_loops(body)
        if sum(bool(VECTOR.search(line)) for line in loop) >= 3
        and any(CONDITIONAL_JUMP.match(line) for line in loop)
        and not any(line.startswith(("bl\t", "ret")) for line in loop)
    ]
    for core in sys.argv[1:]:
        print(f"{'pass':<24}{'instructions':>13}{'cycles':>8}")
        for name, loop in loops:
            print(f"{name:<24}{len(loop):>13}{modelled_cycles(loop, core):>8.1f}")
    spilling = [
        n for n, loop in loops if any("[sp" in line and VECTOR.search(line) for line in loop)
    ]
    if spilling or not {"scan", "estimate", "weigh_view"} <= {name for name, _ in loops}:
        sys.exit(f"Of {len(loops)} inner loops, these spill: {spilling}")
    print(f"None of NEON's {len(loops)} inner loops spills a vector.")


if __name__ == "__main__":
    main()
