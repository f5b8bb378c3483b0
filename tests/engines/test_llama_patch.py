"""The command that builds tokendraw into llama.cpp, as far as it goes without a build."""

import difflib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(os.environ["LLAMA_SOURCE"])
BUILT_IN = Path(__file__).resolve().parents[2] / "bindings/llama.cpp/builtin"
SAMPLING, SERVER = "common/sampling.cpp", "tools/server/server-context.cpp"
FILES = ("common/CMakeLists.txt", SAMPLING, SERVER)
OURS = re.compile(r"^#[^\n]*tokendraw: begin.*?tokendraw: end\n", re.DOTALL | re.MULTILINE)


@pytest.fixture
def source(tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(OURS.sub("", (SOURCE / name).read_text()))
    return tmp_path


def patch(source):
    command = [sys.executable, BUILT_IN / "build.py", source, "--patch-only"]
    return subprocess.run(command, capture_output=True, text=True)


def texts(source):
    return [(source / name).read_bytes().decode() for name in FILES]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_only_inserts_lines_and_only_once(source, newline):
    for name, text in zip(FILES, texts(source), strict=True):
        (source / name).write_text(text, newline=newline)
    before = texts(source)
    assert "-DLLAMA_TOKENDRAW=" in patch(source).stdout
    after = texts(source)
    for old, new in zip(before, after, strict=True):
        changes = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes()
        assert {change[0] for change in changes} == {"equal", "insert"}
    assert patch(source).returncode == 0 and texts(source) == after


def test_the_patched_files_compile(source):
    assert patch(source).returncode == 0
    folders = [".", "include", "ggml/include", "common", "vendor", "tools/server", "tools/mtmd"]
    flags = ["-std=c++17", "-fsyntax-only", "-DLLAMA_USE_TOKENDRAW", f"-I{BUILT_IN}"]
    flags += [f"-I{SOURCE / folder}" for folder in folders]
    subprocess.run(["c++", *flags, source / SAMPLING, source / SERVER], check=True)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (SERVER, "void post_decode(", "void after_decode(", "server-context.cpp has 0 places"),
        (SAMPLING, "llama_sampler_init_xtc", "llama_sampler_init_novel", "does not know: novel"),
        (SAMPLING, "llama_sampler_apply(rbudget", "llama_sampler_apply(other", "other samplers"),
        (SAMPLING, "llama_vocab_get_suppress_tokens", "none", "too old"),
    ],
)
def test_a_source_that_it_does_not_fit_is_left_alone(source, name, old, new, cause):
    (source / name).write_text((source / name).read_text().replace(old, new))
    before, done = texts(source), patch(source)
    assert done.returncode == 1 and cause in done.stderr and "Nothing was changed" in done.stderr
    assert texts(source) == before


def test_a_folder_that_is_not_llama_cpp(tmp_path):
    assert "it has no common/CMakeLists.txt" in patch(tmp_path).stderr
    assert "is not a folder" in patch(tmp_path / "none").stderr


def test_options_reach_cmake_as_people_write_them(source):
    (source / "cmake").write_text('#!/bin/sh\necho "$@"\n')
    (source / "cmake").chmod(0o755)
    words = "-G Ninja -D A=1 . -DB=2 -Wno-dev -j3 --target llama-server llama-cli"
    done = subprocess.run(
        [sys.executable, BUILT_IN / "build.py", *words.split()],
        cwd=source, env={"PATH": source}, capture_output=True, text=True, check=True,
    )  # fmt: skip
    configure, build, _ = done.stdout.splitlines()
    assert configure.endswith(" -G Ninja -D A=1 -D B=2 -Wno-dev")
    assert build == "--build build --config Release -j 3 --target llama-server llama-cli"
