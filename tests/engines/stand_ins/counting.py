"""A plug-in for an engine, which prints a line for each sampler that tokendraw makes."""

from tokendraw import _rows

_new_rows = _rows.new_rows


def count_samplers():
    _rows.new_rows = lambda *arguments: print("a new sampler", flush=True) or _new_rows(*arguments)
