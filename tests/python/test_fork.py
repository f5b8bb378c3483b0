"""The host used OpenMP and forked, and only the child ever calls tokendraw."""

import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, os, signal, sys
import numpy as np

if sys.argv[1] == "before":
    import tokendraw
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)

def draw():
    import tokendraw
    logits = np.zeros((256, 100_000), np.float32)
    print(tokendraw.sample(logits, seed=1, threads=2).tokens.sum(), flush=True)

if os.fork() == 0:
    signal.alarm(60)  # a hang becomes a failure
    draw()
    os._exit(0)
assert os.wait()[1] == 0
draw()
"""


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_the_child_gives_the_parents_tokens(loaded):
    output = subprocess.run(
        [sys.executable, "-c", PROGRAM, loaded], stdout=subprocess.PIPE, check=True
    )
    child, parent = output.stdout.split()
    assert child == parent
