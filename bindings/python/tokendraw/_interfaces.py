"""Checks that an engine's later release still has what an adapter uses of it."""

from __future__ import annotations

import importlib.metadata
import inspect
import operator
import re
from collections.abc import Iterable, Mapping


def installed_release(package: str) -> tuple[str, tuple[int, ...]]:
    """The version as it is written, and its first three numbers."""
    version = importlib.metadata.version(package)
    return version, tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def missing_from(owner: object, paths: Iterable[str]) -> list[str]:
    """Says which of these attributes `owner` lacks. A path may have dots."""
    changes = []
    for path in paths:
        try:
            operator.attrgetter(path)(owner)
        except AttributeError:
            changes.append(f"{path} is gone")
    return changes


def changed_methods(owner: object, expected: Mapping[str, str]) -> list[str]:
    """Says which functions lack the expected parameter names. A last "..." allows more."""
    changes = missing_from(owner, expected)
    for name, parameters in () if changes else expected.items():
        wanted, found = parameters.split(), list(inspect.signature(getattr(owner, name)).parameters)
        if wanted[-1] == "...":
            wanted[-1:] = found[len(wanted) - 1 :]
        if found != wanted:
            changes.append(f"{name} takes ({', '.join(found)})")
    return changes
