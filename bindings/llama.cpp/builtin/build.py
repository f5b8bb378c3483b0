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


# CMake's options whose value may be the next word, which must not pass for the source.
_WITH_VALUE = ("-D", "-U", "-G", "-A", "-T", "-C", "--toolchain", "--preset", "--install-prefix")


def _arguments() -> tuple[argparse.Namespace, list[str]]:
    """Returns this script's own options, and the words for CMake to configure with."""
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Any other option goes to CMake as it configures, such as -DBUILD_SHARED_LIBS=OFF.",
        allow_abbrev=False,
    )
    parser.add_argument("source", type=Path, help="llama.cpp's folder")
    parser.add_argument("-B", dest="build", type=Path, help="the build folder (SOURCE/build)")
    parser.add_argument(
        "-t", "--target", nargs="+", action="extend", help="build only these, such as llama-server"
    )
    parser.add_argument("-j", "--parallel", type=int, help="how many jobs (one for each CPU)")
    parser.add_argument("--config", help="for a generator with several (Release)")
    parser.add_argument("--patch-only", action="store_true", help="leave the build to you")
    for_cmake: list[str] = []
    for option in _WITH_VALUE:
        parser.add_argument(
            option,
            type=lambda value, option=option: for_cmake.extend([option, value]),  # type: ignore[misc]
            help=argparse.SUPPRESS,
        )
    given, others = parser.parse_known_args()
    if strays := [word for word in others if not word.startswith("-")]:
        parser.error(f"{strays[0]} is neither the source nor an option's value")
    for_cmake += others
    if given.patch_only and any(
        (for_cmake, given.build, given.target, given.parallel, given.config)
    ):
        parser.error("--patch-only takes no option for the build")
    if not given.source.is_dir():
        parser.error(f"{given.source} is not a folder")
    return given, for_cmake


def main() -> None:
    given, for_cmake = _arguments()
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
    jobs = given.parallel or os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1
    config = given.config or "Release"
    targets = ["--target", *given.target] if given.target else []
    for command in (
        ["cmake", "-S", given.source, "-B", build, option, *for_cmake],
        ["cmake", "--build", build, "--config", config, "-j", str(jobs), *targets],
    ):
        if status := subprocess.run(command, check=False).returncode:
            sys.exit(status)
    print(f"The programs in {build / 'bin'} sample with tokendraw.")


if __name__ == "__main__":
    main()
