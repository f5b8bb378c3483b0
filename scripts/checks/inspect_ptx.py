"""Reads the CUDA kernels as nvcc compiled them, for what the emulation cannot show: that each
float operation rounds once and to the nearest, as on a CPU. Usage: inspect_ptx.py FILE.ptx"""

import re
import sys
from pathlib import Path

_FLOAT_OPERATION = re.compile(r"^\s+(?:@\S+ )?([a-z0-9]+(?:\.\w+)*\.f(?:32|64))\s", re.MULTILINE)
_ROUNDING = {"add", "sub", "mul", "div", "rcp", "sqrt", "fma", "mad"}


def is_exact(operation: str) -> bool:
    """Without `.rn`, the assembler may fuse a product into a sum."""
    name, *modifiers = operation.split(".")
    if name in ("fma", "mad") or {"ftz", "approx", "full"} & {*modifiers}:
        return False
    return name not in _ROUNDING or "rn" in modifiers


def main() -> None:
    operations = _FLOAT_OPERATION.findall(Path(sys.argv[1]).read_text())
    inexact = sorted({operation for operation in operations if not is_exact(operation)})
    if inexact or "mul.rn.f32" not in operations:
        sys.exit(f"The kernels have {', '.join(inexact) or 'no arithmetic that this can read'}.")
    print(f"None of the PTX's {len(operations)} float operations is fused, flushed or approximate.")


if __name__ == "__main__":
    main()
