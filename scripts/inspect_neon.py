"""Runs llvm-mca on the inner loops of the NEON passes. It is a model of a core, not a measurement.

Needs gcc-aarch64-linux-gnu and llvm, and the AArch64 SLEEF that `.ci/run cross` unpacks.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPILE = [
    "aarch64-linux-gnu-gcc", "-O3", "-fno-tree-ter", "-ffp-contract=off", "-S", "-o-", "-Iinclude",
    "-Ikernels", "-Ibuild/cross/arm64/usr/include/aarch64-linux-gnu",
    '-DTKD_PRIMITIVES="vector/neon.h"', "kernels/passes/backend.c",
]  # fmt: skip
VECTOR = re.compile(r"\b[vq]\d+\b")


def inner_loops(body: str) -> list[list[str]]:
    """Each stretch from a label to a jump back to it that holds no other such stretch."""
    lines = [line.strip() for line in body.splitlines() if not re.match(r"\s+\.", line)]
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    jumps = [(labels.get(line.split()[-1], at), at) for at, line in enumerate(lines) if line]
    spans = [(start, end) for start, end in jumps if start < end]
    inner = [(a, b) for a, b in spans if not any(a <= c and d < b for c, d in spans)]
    return [[line for line in lines[a : b + 1] if not line.endswith(":")] for a, b in inner]


def main() -> None:
    core = sys.argv[1] if len(sys.argv) > 1 else "neoverse-n1"
    assembly = subprocess.run(COMPILE, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    print(f"{'pass':<24}{'instructions':>13}{'vector':>8}{'stack':>7}{'cycles':>8}")
    for name, body in re.findall(r"^([a-z_][\w.]*):\n(.*?)\.cfi_endproc", assembly, re.S | re.M):
        for loop in inner_loops(body):
            vector = sum(bool(VECTOR.search(line)) for line in loop)
            if vector < 3 or any(line.startswith(("bl\t", "ret")) for line in loop):
                continue
            command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
            report = subprocess.run(
                command, input="\n".join(loop), capture_output=True, text=True, check=True
            )
            cycles = int(report.stdout.split("Total Cycles:")[1].split()[0]) / 100
            stack = sum("[sp" in line for line in loop)
            print(f"{name:<24}{len(loop):>13}{vector:>8}{stack:>7}{cycles:>8.1f}")


if __name__ == "__main__":
    main()
