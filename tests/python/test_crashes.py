"""Nothing that Python code can do around a call may crash or hang the process."""

import copy
import pickle
import subprocess
import sys
import sysconfig
import textwrap

import numpy as np
import pytest
import tokendraw

SETUP = """
import os, signal, sys, threading, time
import numpy as np, tokendraw

sys.setswitchinterval(1e-5)
logits = np.random.default_rng(0).normal(0, 3, (4, 20_000)).astype(np.float32)

def meanwhile(change):
    def repeat():
        while True:
            change()
    threading.Thread(target=repeat, daemon=True).start()
"""


def run(program):
    """Runs the program in its own process, so that a crash or a hang fails only one test."""
    source = SETUP + textwrap.dedent(program) + "\nos._exit(0)"
    subprocess.run([sys.executable, "-c", source], check=True, timeout=60)


def test_ctrl_c_leaves_a_history_usable():
    run("""
        history = tokendraw.History(range(100))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.random.default_rng(0).uniform(1e-6, 2e-4, 1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    tokendraw.sample(logits[0, :200], history=history, repetition_penalty=2)
            except KeyboardInterrupt:
                history.append(1)
    """)


def test_a_signal_handler_can_use_the_same_history():
    run("""
        history, calls = tokendraw.History([1]), []
        signal.signal(signal.SIGALRM, lambda *_: calls.append(history.append(2)))
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        while len(calls) < 100:
            tokendraw.sample(logits, history=history, repetition_penalty=2)
    """)


def test_a_history_changes_during_calls_and_forks():
    run("""
        history = tokendraw.History([0])
        options = dict(history=history, frequency_penalty=1)
        meanwhile(lambda: (history.append([1, 2] * 50), history.rollback(100)))
        meanwhile(lambda: tokendraw.sample(logits, penalty_window=3, **options))
        for turn in range(300):
            edited = tokendraw.edit_logits(np.zeros((2, 20_000), np.float32), **options)
            assert edited[:, 1:3].tolist() in ([[0, 0]] * 2, [[-50, -50]] * 2)
            if turn % 30 == 0:
                if os.fork() == 0:
                    signal.alarm(30)
                    history.append(5)
                    os._exit(0)
                assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize(
    "call",
    [
        "sample(logits, history=ids[0], repetition_penalty=2, **quiet)",
        "sample(logits, prompt=ids, banned=list(ids), dry_multiplier=1, **quiet)",
        "sample(logits, allowed=ids[0], logprob_ids=ids[0], bad_words_ids=ids, **quiet)",
        "verify(logits, ids[0, -3:], draft_probs=probs, rows=ids[1, -4:], **quiet)",
        "sample(logits, n=3, uniforms=probs[0, :12].astype(float), bitmask=ids[0, :625], **quiet)",
    ],
)
def test_a_list_changes_during_calls(call):
    run(f"""
        ids, quiet = np.ones((4, 5000), np.int32), dict(on_error="status")
        probs = np.full((3, 20_000), 1 / 20_000, np.float32)
        meanwhile(lambda: (np.negative(ids, out=ids), np.negative(probs, out=probs)))
        for _ in range(150):
            assert (tokendraw.{call}.tokens < 20_000).all()
    """)


def test_the_logits_change_during_calls():
    run("""
        others = [logits.copy(), logits * 30, logits - 500, np.full_like(logits, np.nan)]
        meanwhile(lambda: [np.copyto(logits, other) for other in others])
        settings = [dict(top_p=0.9), dict(top_k=40, logprobs=3), dict(), dict(typical_p=0.5)]
        for options in settings * 100:
            result = tokendraw.sample(logits, on_error="status", **options)
            assert ((result.tokens >= 0) == (result.status == 0)).all()
            assert (result.tokens < 20_000).all()
    """)


def test_the_logits_change_shape_during_a_call():
    logits = np.zeros((2, 50), np.float32)

    class Reshaping:
        def __index__(self):
            logits.shape = (100, 1)
            return 1

    assert tokendraw.sample(logits, top_k=[Reshaping(), 1]).tokens.tolist() == [0, 0]


def edits(history):
    options = {"repetition_penalty": 2, "frequency_penalty": 1, "preset": "vllm"}
    return tokendraw.edit_logits([8, 8, 8, 8], history=history, **options).tolist()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda h: pickle.loads(pickle.dumps(h))]
)
def test_a_history_can_be_copied_and_pickled(clone):
    history = tokendraw.History([0, -200], preset="vllm")
    history.append([1, 1])
    history.request = "abc"
    other = clone(history)
    other.append([2, -1])
    assert edits(history) == [4, 2, 8, 8] and edits(other) == [4, 2, 3, 8]
    other.rollback(4)
    assert edits(other) == [4, 8, 8, 8] and other.request == "abc"


FORMAT_1 = (
    b"\x80\x04ctokendraw\nHistory\n)\x81}(Vversion\nK\x01Vrules\nJ\x00\x00\x08\x00"
    b"Vprompt\nC\x08\x00\x00\x00\x00\x38\xff\xff\xffVoutput\nC\x04\x01\x00\x00\x00Vattributes\n}ub."
)


def test_a_stored_history_opens():
    assert edits(pickle.loads(FORMAT_1)) == [4, 3, 8, 8]
    assert b"_history" not in pickle.dumps(tokendraw.History(np.arange(3)))
    with pytest.raises(tokendraw.Error, match="format 2"):
        pickle.loads(FORMAT_1.replace(b"K\x01", b"K\x02"))


def test_threads_fight_over_a_sampler_and_a_list():
    run("""
        sampler, ids = tokendraw.Sampler(frequency_penalty=1, seed=1), []
        sampler.sample(logits[:, :500])

        def quietly(call):
            try:
                call()
            except tokendraw.Error:  # the sampler is busy
                pass

        meanwhile(lambda: quietly(lambda: sampler.sample(logits[:, :500], top_k=5)))
        meanwhile(lambda: quietly(lambda: (sampler.accept(0, [1] * 99), sampler.rollback(0, 99))))
        meanwhile(lambda: (ids.extend(range(300, 500)), ids.clear()))
        for _ in range(1500):
            quietly(lambda: (sampler.copy(), sampler.histories[0].tokens()))
            assert tokendraw.sample(logits[0, :500], banned=ids, on_error="status").tokens < 500
    """)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_a_free_threaded_python_stays_so():
    run("assert tokendraw.sample([0]).tokens == 0 and not sys._is_gil_enabled()")
