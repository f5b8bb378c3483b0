#!/usr/bin/env python3
"""Patches a llama.cpp source to sample with tokendraw, and builds it with CMake."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from patch import TESTED, Misfit, patch

ROOT = Path(__file__).resolve().parents[3]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Any other option goes to CMake, such as -DBUILD_SHARED_LIBS=OFF or -DGGML_CUDA=ON.",
        allow_abbrev=False,
    )
    parser.add_argument("source", type=Path, help="llama.cpp's folder")
    parser.add_argument("-B", dest="build", type=Path, help="the build folder (SOURCE/build)")
    parser.add_argument("--target", action="append", help="build only this, such as llama-server")
    parser.add_argument("--patch-only", action="store_true", help="leave the build to you")
    given, for_cmake = parser.parse_known_args()
    if given.patch_only and (for_cmake or given.build or given.target):
        parser.error("--patch-only takes no option for the build")
    if not given.patch_only and not shutil.which("cmake"):
        sys.exit("llama.cpp's build needs cmake, which is not on the PATH.")
    try:
        patch(given.source)
    except Misfit as misfit:
        sys.exit(
            f"tokendraw's patch does not fit {given.source}: {misfit}.\n"
            f"Nothing was changed. The patch is tested with {TESTED}."
        )
    option = f"-DLLAMA_TOKENDRAW={ROOT.as_posix()}"
    if given.patch_only:
        print(f"{given.source} is patched. Give CMake {option}")
        return
    build = given.build or given.source / "build"
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
    targets = ["--target", *given.target] if given.target else []
    for command in (
        ["cmake", "-S", given.source, "-B", build, option, *for_cmake],
        ["cmake", "--build", build, "--config", "Release", "-j", jobs, *targets],
    ):
        if status := subprocess.run(command, check=False).returncode:
            sys.exit(status)
    print(f"The programs in {build / 'bin'} sample with tokendraw.")


if __name__ == "__main__":
    main()
