"""Input past a limit is refused before it is converted or allocated for."""

import subprocess
import sys

PROGRAM = """
import resource, sys
import numpy as np
from tokendraw import *

X = np.zeros((4, 1000), np.float32)
HUGE, ROWS = range(10**9), np.broadcast_to(np.float64(0), (10**8, 1000))
ZEROS = np.broadcast_to(np.int64(0), 10**8)
sample(X, threads=1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (24 << 20),) * 2)
seconds = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 3
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

for call in sys.argv[1:]:
    try:
        eval(call)
        print("returned")
    except Error as error:
        print(error)
"""

LIMIT = "can have at most"
CALLS = {
    "sample(X, history=ZEROS)": LIMIT,
    "sample(X, banned=HUGE)": LIMIT,
    "sample(X, allowed=range(10**30))": LIMIT,
    "sample(X, prompt=[[1], HUGE, [2], [3]])": LIMIT,
    "sample(X, prompt=np.broadcast_to(0, (4, 10**8)))": LIMIT,
    "sample(X, prompt=[[[0] * 10**4] * 10**5] * 4)": "flat list",
    "sample(X, prompt=ROWS)": "shape",
    "sample(X, bitmask=HUGE)": LIMIT,
    "sample(X, logprob_ids=[0] * 10**6)": LIMIT,
    "sample(X, bad_words_ids=[[1], HUGE])": LIMIT,
    "sample(X, bad_words_ids=[[0] * 10**4] * 10**4)": LIMIT,
    "sample(X, bad_words_ids=np.broadcast_to(1, (2**24, 2)))": LIMIT,
    "sample(X, dry_breakers=[range(10**7)])": LIMIT,
    "sample(X, temperature=HUGE)": "each of 4 rows",
    "sample(X, top_k=ZEROS)": "shape",
    "sample(X, seed=HUGE)": "each of 4 rows",
    "sample(X, uniforms=ROWS)": "shape",
    "sample(X, logprobs=HUGE)": "each of 4 rows",
    "sample(X, preset=HUGE)": "each of 4 rows",
    "sample(X, rows=HUGE)": LIMIT,
    "sample(HUGE)": "V from 1",
    "sample([[1, 2], HUGE])": "rectangular",
    "sample([[1, HUGE]])": "cannot be read",
    "sample(ROWS)": "at most",
    "sample(np.ma.MaskedArray(ROWS))": "at most",
    "verify(X, HUGE)": "rows of logits",
    "verify(X, [[1], HUGE])": "rows of logits",
    "verify(X, [1, 2, 3], draft_probs=ROWS)": "3 rows",
    "verify(X, [1, 2, 3], draft_probs=[HUGE] * 3)": "rows of 1000",
    "verify(X, [1, 2, 3], bitmasks=[HUGE] * 4)": LIMIT,
    "beam_step(X, HUGE)": "scores",
    "History(HUGE)": LIMIT,
    "History().append(ZEROS)": LIMIT,
    "token_bitmask({'a': 10**12}, bool)": "from 0 to",
    "sample(X, logprobs=4194304, kept=4194304, threads=1)": "returned",
    "verify(X, [1, 2, 3], logprobs=4194304, threads=1)": "returned",
}


def test_under_a_cap_on_memory_and_time():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *CALLS], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for (call, expected), answer in zip(CALLS.items(), done.stdout.splitlines(), strict=True):
        assert expected in answer and "MemoryError" not in answer, call
