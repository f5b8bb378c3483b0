"""Every code block of the manual runs as it is written, in a copy of the tree. cuda/tests/python
has those of gpu.md."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from blocks import PAGES, ROOT, blocks_of, run_c_fragment
from stand_ins import stand_ins

CI = (ROOT / ".ci/run").read_text()
LIBRARY = ROOT / "build/main"


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """Its builds leave out the vector backends, which are slow to compile and tested elsewhere."""
    folder = tmp_path_factory.mktemp("manual") / "tokendraw"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns("build", ".*"))
    subprocess.run([sys.executable, "-m", "venv", folder.parent / "venv"], check=True)
    return folder


def environment(tree):
    return os.environ | {
        "PATH": f"{tree.parent / 'venv/bin'}:{os.environ['PATH']}",
        "CFLAGS": "-DTKD_PORTABLE",
        "DESTDIR": str(tree.parent / "installed"),
        "PREFIX": os.environ.get("LLAMA_PREFIX", ""),
    }


def run_server(line, tree):
    """Until it listens, on a socket of our own."""
    shutil.copyfile(os.environ["LLAMA_MODEL"], tree / "model.gguf")
    socket = tree.parent / "server.sock"
    own = environment(tree) | {"LLAMA_ARG_HOST": str(socket)}
    log = tree.parent / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            ["bash", "-c", line], cwd=tree, env=own, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 120
        while "listening" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def run_shell(code, tree):
    for line in code.splitlines():
        command = " ".join(shlex.split(line, comments=True))
        if command == "./dev bench":  # its models and timings would take several minutes
            line = f"{command} data/gpt2.npy --seconds 0.001 --rounds 1"
        if "llama-server -m" in line:
            run_server(line, tree)
        elif f"    {command}\n" not in CI:  # which has run it already
            subprocess.run(["bash", "-ec", line], cwd=tree, env=environment(tree), check=True)


def run_cmake(code, tree):
    host = tree.parent / "cmake_host"
    host.mkdir()
    opening = "cmake_minimum_required(VERSION 3.16)\nproject(host C)\n"
    target = f"add_executable(server {tree}/examples/sample.c)\n"
    code = code.replace("/path/to/tokendraw", str(tree))
    (host / "CMakeLists.txt").write_text(opening + target + code)
    run_shell(f"cd {host} && cmake -GNinja . && ninja && ./server", tree)


def run_c(code, page, tree):
    if "int main(" in code:
        (tree / "main.c").write_text(code)
        assert any("main.c" in later for language, later in blocks_of(page) if language == "sh")
        return
    flags = [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-ltokendraw", "-lm"]
    if page == "docs/llama.md":
        prefix, adapter = os.environ["LLAMA_PREFIX"], ROOT / "bindings/llama.cpp"
        flags = [*adapter.glob("tokendraw_llama*.c"), f"-I{adapter}", f"-I{prefix}/include", *flags]
        flags += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lllama"]
    run_c_fragment(code, page, tree.parent, flags)


@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/gpu.md"])
def test_page(page, tree, monkeypatch):
    if page == "docs/llama.md" and "LLAMA_MODEL" not in os.environ:
        pytest.skip("llama.cpp is not installed")
    monkeypatch.chdir(tree)
    names = {}
    for language, code in blocks_of(page):
        if language == "python":
            names = stand_ins(page, monkeypatch) or names  # without any, blocks build on each other
            exec(code, names)
            if "def next_tokens" in code:
                assert names["next_tokens"](torch.randn(2, 8), torch.tensor(0)).shape == (2,)
        elif language == "c":
            run_c(code, page, tree)
        else:
            {"sh": run_shell, "cmake": run_cmake}[language](code, tree)
    if page == "docs/recipes.md":
        assert torch.allclose(names["ratio"], torch.ones(()), atol=1e-3)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
