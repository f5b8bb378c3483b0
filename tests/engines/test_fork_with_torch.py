"""PyPI's PyTorch shares GNU OpenMP with tokendraw, so each inherits the other's team in a fork."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs")
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_run_pytorch_and_have_their_threads(method):
    program = Path(__file__).with_name("forked_workers.py")
    done = subprocess.run([sys.executable, program, method], capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr
