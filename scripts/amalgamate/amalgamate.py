"""Writes the library as tokendraw.c and tokendraw.h.

Shared headers come first, once each. Then comes each source file, with its own names prefixed and
its own macros undone. A backend's vector header and passes count as a part of its file."""

import argparse
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from c_names import own_macros, own_names, renamed

ROOT = Path(__file__).resolve().parents[2]
HEADER = ROOT / "include/tokendraw.h"
VECTORS = ROOT / "tools/vectors/vectors.txt"
INCLUDE = re.compile(r'^#include "(.*)"\n', re.MULTILINE)

OPENING = """/* {what}, in one file. `./dev amalgamate` wrote it: change the sources instead.
 *
 *     {command}
 *
{licence}
 */
#if defined(__linux__) && !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE
#endif
"""


def resolve(name: str, user: Path) -> Path:
    folders = (user.parent, ROOT / "kernels", ROOT / "include")
    return next((folder / name).resolve() for folder in folders if (folder / name).exists())


def text_of(path: Path) -> str:
    text = path.read_text().replace("#define TKD_HOLDS_PASSES\n", "")
    if "frozen_vectors.inc" not in text:
        return text
    lines = (",".join(map(str, line)) for line in VECTORS.read_bytes().splitlines(keepends=True))
    return text.replace('#include "frozen_vectors.inc"', ",\n".join(lines))


def includes(path: Path) -> Iterator[Path]:
    return (resolve(name, path) for name in INCLUDE.findall(text_of(path)))


def belongs_to_backend(header: Path) -> bool:
    is_first = header.parent.name == "vector" or header == ROOT / "kernels/passes/common.h"
    return is_first or any(map(belongs_to_backend, includes(header)))


def add_shared_headers(path: Path, found: list[Path]) -> None:
    """Each comes after those that it includes."""
    for header in includes(path):
        if header not in found:
            add_shared_headers(header, found)
            if not belongs_to_backend(header):
                found.append(header)


def expanded(path: Path, done: set[Path]) -> str:
    def content(include: re.Match[str]) -> str:
        header = resolve(include[1], path)
        if header in done:
            return ""
        done.add(header)
        return expanded(header, done)

    return INCLUDE.sub(content, text_of(path))


def titled(path: Path, text: str) -> str:
    return f"\n/* ======== {path.relative_to(ROOT).as_posix()} ======== */\n{text}"


def amalgamation(listing: str, first_header: str) -> str:
    sources = [ROOT / name for name in (ROOT / listing).read_text().split()]
    shared = [HEADER, ROOT / first_header]
    for source in sources:
        add_shared_headers(source, shared)
    parts = [titled(header, expanded(header, set(shared))) for header in shared[1:]]
    parts.insert(1, '#include "tokendraw.h"\n')
    for source in sources:
        text = expanded(source, set(shared))
        prefix = f"{source.parent.name}_{source.stem}_"
        text = renamed(text, {name: prefix + name for name in own_names(text)})
        parts.append(titled(source, text + "".join(f"#undef {m}\n" for m in own_macros(text))))
    return "".join(parts)


def opening(what: str, command: str) -> str:
    files = [ROOT / "LICENSE", ROOT / "licenses/SLEEF.txt"]
    notices = "\n".join(file.read_text() for file in files).splitlines()
    licence = "\n".join(f" * {line}".rstrip() for line in notices)
    return OPENING.format(what=what, command=command, licence=licence)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev amalgamate", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--command", action="store_true", help="also write tokendraw-command.c")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(HEADER, folder / "tokendraw.h")
    (folder / "tokendraw.c").write_text(
        opening("tokendraw", "cc -O3 -c tokendraw.c   # link with -lm; -fopenmp adds threads")
        + "#define TKD_HOLDS_PASSES\n"
        + amalgamation("sources.txt", "kernels/base/compiler.h")
    )
    if arguments.command:
        (folder / "tokendraw-command.c").write_text(
            opening("The tokendraw command", "cc tokendraw-command.c tokendraw.o -lm -o tokendraw")
            + amalgamation("tools/sources.txt", "tools/platform.h")
        )


if __name__ == "__main__":
    main()
