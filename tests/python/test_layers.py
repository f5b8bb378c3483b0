"""The C sources depend one way: no folder or file depends on one that depends on it."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = sorted(
    source for top in ("kernels", "dispatch", "tools") for source in ROOT.glob(f"{top}/**/*.[ch]")
)
# The table of docs/internals.md is the rule, so that it cannot go stale.
LAYOUT = (ROOT / "docs/internals.md").read_text().split("## Layout")[1].split("\n## ")[0]
LAYERS = re.findall(r"^\| `([\w/]+)/`", LAYOUT, re.MULTILINE)


def folder(path):
    return path.parent.relative_to(ROOT).as_posix()


def code(source):
    return re.sub(r"/\*.*?\*/", "", source.read_text(), flags=re.DOTALL)


def includes(source):
    for name in re.findall(r'#include "(.*)"', source.read_text()):
        paths = (source.parent / name, ROOT / "kernels" / name, ROOT / "include" / name)
        yield from [path.resolve() for path in paths if path.exists()][:1]


def exported_functions(source):
    pattern = r"^(?!static|INLINE|TKD_HOST_DEVICE)\w[\w *]*[ *](\w+)\([^;{]*\) \{"
    return set(re.findall(pattern, code(source), re.MULTILINE)) - {"main"}


def test_the_layout_names_every_folder():
    assert {folder(source) for source in SOURCES} <= set(LAYERS)


def test_folders_depend_one_way():
    for source in SOURCES:
        for header in includes(source):
            assert LAYERS.index(folder(header)) <= LAYERS.index(folder(source)), (source, header)


@pytest.mark.parametrize(
    ("user", "may_use"),
    [
        ("kernels/reference", r"include|kernels/(base|math|request|reference)"),
        ("tools", r"include|tools.*"),
    ],
)
def test_independent_parts_stay_so(user, may_use):
    for source in SOURCES:
        if folder(source).startswith(user):
            for header in includes(source):
                assert re.fullmatch(may_use, folder(header)), (source, header)


def test_files_form_no_cycle():
    """Follows calls as well as includes, since a header that files share can hide a cycle."""
    definers = {name: source for source in SOURCES for name in exported_functions(source)}
    assert len(definers) > 300
    uses = {}
    for source in SOURCES:
        called = (
            set(re.findall(r"(?<![.>\w])(\w+)\(", code(source))) if source.suffix == ".c" else set()
        )
        own = set(re.findall(r"^static .*?(\w+)\(", code(source), re.MULTILINE))
        used = [*includes(source), *(definers[name] for name in definers.keys() & called - own)]
        module = source.with_suffix("")
        uses.setdefault(module, set()).update({path.with_suffix("") for path in used} - {module})
    graphlib.TopologicalSorter(uses).prepare()
