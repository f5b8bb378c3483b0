"""The benchmark's command line. A mistake in it ends the run before anything is built or timed."""

from __future__ import annotations

import argparse
import shutil
import subprocess
from pathlib import Path

from plan import ROOT, Setup, plan
from report import cpu_count

BACKENDS = ("avx512", "avx2", "neon", "generic", "scalar", "reference")
DESCRIPTION = """Benchmarks tokendraw on this CPU, beside one read of the logits and its peers.
The main input is every step of text that SmolLM2 and GPT-2 sample for themselves. The first run
makes it, which installs PyTorch and transformers and downloads the two models: about 7 GB in all.
With a file of your own, such as data/gpt2.npy, none of that is needed."""
EPILOG = """FILE.tokens, if there is one, has the id of the token that was taken from each row. It
gives the histories. `./dev --help` lists the other benchmarks, such as `./dev bench threads`."""


def _sections() -> list[str]:
    return list(dict.fromkeys(setup.section for setup in plan(False, [], 1)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=DESCRIPTION, epilog=EPILOG, allow_abbrev=False
    )
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE.npy", help="your own logits, in place of the models'")
    add("--peers", action="store_true", help="first install every peer")
    add("--full", action="store_true", help="every sweep and peer, in several minutes")
    add("--only", metavar="SECTION,...", help=f"only some of files, {', '.join(_sections())}")
    add("--seconds", type=float, default=0.1, help="the least time for a measurement")
    add("--rounds", type=int, default=3, help="how often to time each case; the quietest counts")
    add("--python", action="append", default=[], help="an interpreter that has peers; may repeat")
    add("--against", metavar="RIVAL", help="take turns with another libtokendraw.so, or a backend")
    add("--json", type=Path, metavar="NAME.json", help="for the figures; NAME.md gets the tables")
    add("--binary", help=argparse.SUPPRESS)  # without it, only the arguments are checked
    return parser


def has_numpy(python: str) -> bool:
    found = subprocess.run(
        [python, "-c", "import numpy; print('found')"], capture_output=True, check=False
    )
    return b"found" in found.stdout


def _mistake_in(args: argparse.Namespace) -> str | None:
    if args.rounds < 1 or not 0 < args.seconds < float("inf"):
        return "--rounds and --seconds must be above 0"
    for path in args.files:
        if not Path(path).is_file():
            hint = "" if "." in path else ". Sections follow --only; see also `./dev --help`"
            return f"there is no file {path}{hint}"
    if args.against and args.against not in BACKENDS and not Path(args.against).is_file():
        return f"{args.against} is neither a file nor one of {', '.join(BACKENDS)}"
    if args.against and (args.peers or args.python or args.json):
        return "--against times no peer and only prints, so it takes no --peers, --python or --json"
    for python in args.python:
        if not shutil.which(python) or not has_numpy(python):
            return f"--python {python} is no Python with NumPy"
    if args.json and (args.json.is_dir() or args.json.suffix == ".md"):
        return f"--json needs a name such as bench.json, not {args.json}"
    if args.json and not args.json.parent.is_dir():
        return f"there is no folder {args.json.parent}"
    return None


def read_arguments() -> tuple[argparse.Namespace, list[Setup]]:
    parser = _parser()
    args = parser.parse_args()
    if mistake := _mistake_in(args):
        parser.error(mistake)
    args.json = args.json or ROOT / "build" / "bench.json"

    wanted = _sections()
    if args.only is not None:  # the user's files take the place of the real logits
        wanted = ["real" if name == "files" else name for name in args.only.split(",")]
    if set(wanted) - set(_sections()):
        parser.error(f"--only takes {', '.join(_sections())}")
    setups = [s for s in plan(args.full, args.files, cpu_count()) if s.section in wanted]
    if args.files and all(setup.vocab for setup in setups):
        parser.error(f"--only {args.only} times synthetic rows alone: add the section files")
    return args, setups
