"""Finds and changes the names that a C file keeps to itself. It knows only this project's style,
and a name that it misses shows as an error in compiling."""

import re
from collections.abc import Iterator
from itertools import pairwise

TOKEN = re.compile(
    r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|^\#include[^\n]*|\d[\w.]*|\w+|->|\S""",
    re.DOTALL | re.MULTILINE,
)
DIRECTIVE = re.compile(r"^#(?:\\\n|[^\n])*|^ *TKD_(?:BEGIN|END)_TARGET.*", re.MULTILINE)
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\([^()]*\))*\)\)")
OWN = {"static", "typedef", "INLINE"}


def _declarations(text: str) -> Iterator[list[tuple[str, int]]]:
    """Those at file scope, as tokens with their depth in brackets of any kind."""
    tokens: list[tuple[str, int]] = []
    depth, is_function = 0, False
    for token in TOKEN.findall(ATTRIBUTE.sub("", DIRECTIVE.sub("", COMMENT.sub("", text)))):
        if token == "{" and depth == 0:
            is_function = tokens[-1][0] == ")"
        depth -= token in ")]}"
        tokens.append((token, depth))
        depth += token in "([{"
        if depth == 0 and (token == ";" or (token == "}" and is_function)):
            yield tokens
            tokens, is_function = [], False


def _declared(tokens: list[tuple[str, int]]) -> Iterator[str]:
    outer = [token for token, depth in tokens if depth == 0]
    if "enum" in outer[:2] and "{" in outer:
        pairs = pairwise(token for token, depth in tokens if depth == 1 or token == "{")
        yield from (name for before, name in pairs if before in "{," and name.isidentifier())
    if OWN.isdisjoint(outer):
        return
    is_value = False
    for name, after in pairwise(outer):
        is_value = name == "=" or (is_value and name != ",")
        if name.isidentifier() and after in "([=;," and not is_value:
            yield name


def own_names(text: str) -> set[str]:
    """Of static functions and data, types and enumerators."""
    return {name for tokens in _declarations(text) for name in _declared(tokens)}


def own_macros(text: str) -> list[str]:
    """But for those that configure the C library."""
    return sorted(set(re.findall(r"^#define ([A-Za-z]\w*)", text, re.MULTILINE)))


def renamed(text: str, names: dict[str, str]) -> str:
    """A member keeps its name, where it is used and where it is declared."""
    tokens = [match for match in TOKEN.finditer(text) if not match[0].startswith("/*")]
    words = ["", "", *(match[0] for match in tokens), ""]
    parts, done, opened = [], 0, [""]
    for at, match in enumerate(tokens, 2):
        word, before, after = words[at], words[at - 1], words[at + 1]
        if word in "([{":
            is_struct = word == "{" and not {"struct", "union"}.isdisjoint(words[at - 2 : at])
            opened.append("struct" if is_struct else word)
        elif word in ")]}":
            opened.pop()
        is_member = before in (".", "->") or (opened[-1] == "struct" and after in ";,[")
        if word in names and not is_member:
            parts += [text[done : match.start()], names[word]]
            done = match.end()
    return "".join([*parts, text[done:]])
