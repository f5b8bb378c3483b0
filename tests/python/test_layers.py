"""The C sources depend one way: no folder or file includes its own user."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = sorted([*ROOT.glob("kernels/**/*.[ch]"), *ROOT.glob("dispatch/*.[ch]")])
LAYERS = (
    ["base", "math", "request", "vector", "passes", "backends", "row", "steps", "driver", "shards", "reference", "dispatch"]
)


def includes(source):
    for name in re.findall(r'#include "(.*)"', source.read_text()):
        paths = (source.parent / name, ROOT / "kernels" / name)
        yield from [path for path in paths if path.exists()][:1]


def test_folders_depend_one_way():
    for source in SOURCES:
        for header in includes(source):
            assert LAYERS.index(header.parent.name) <= LAYERS.index(source.parent.name), source
            if source.parent.name == "reference":
                assert header.parent.name in ("base", "math", "request", "reference"), source


def test_files_form_no_cycle():
    uses = {}
    for source in SOURCES:
        module = source.with_suffix("")
        used = {header.with_suffix("") for header in includes(source)} - {module}
        uses.setdefault(module, set()).update(used)
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) > 50
