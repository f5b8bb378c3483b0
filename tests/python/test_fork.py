"""A forked child neither hangs nor loses its threads, whatever the parent has done with OpenMP."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, os, signal, sys, threading, time
import numpy as np

LOGITS = np.zeros((64, 100_000), np.float32)

def use_openmp():
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)

def draw():
    import tokendraw
    return tokendraw.sample(LOGITS, seed=1, top_p=0.9, threads=2).tokens.sum()

def has_help():
    \"""Whether other threads work in any call. On a busy machine a team seldom pays.\"""
    deadline = time.monotonic() + 50
    while time.monotonic() < deadline:
        others = time.process_time() - time.thread_time()
        draw()
        if time.process_time() - time.thread_time() > others + 0.002:
            return True
    return False

def in_child(work):
    if os.fork() == 0:
        signal.alarm(60)  # a hang becomes a failure
        work()
        os._exit(0)
    assert os.wait()[1] == 0

def report():
    print(draw(), has_help(), flush=True)

def keep_drawing():
    while True:
        draw()

exec(sys.argv[1])
print(draw(), True, flush=True)
os._exit(0)
"""

PARENTS = {
    "has sampled": "draw(); draw(); in_child(lambda: (use_openmp(), report()))",
    "has used OpenMP": "import tokendraw; use_openmp(); in_child(report)",
    "has used OpenMP, without tokendraw": "use_openmp(); in_child(report)",
    "is such a child": "use_openmp(); in_child(lambda: (draw(), in_child(report)))",
    "is sampling on another thread": "draw(); threading.Thread(target=keep_drawing).start();"
    "[(time.sleep(0.03), in_child(report)) for _ in range(5)]",
}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs")
@pytest.mark.parametrize("parent", PARENTS)
def test_the_child_has_its_threads_and_the_parents_tokens(parent):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM, PARENTS[parent]]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # its threads would pass for ours
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True, env=environment)
    *children, own = done.stdout.splitlines()
    assert set(children) == {own}
