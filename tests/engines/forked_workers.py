"""forked_workers.py METHOD: workers use PyTorch and tokendraw, while their parent samples."""

import multiprocessing
import sys
import threading
import time

import torch

SHAPE = (16, 128_256)


def draw():
    import tokendraw

    return tokendraw.sample(torch.zeros(SHAPE), seed=1, top_p=0.9, threads=2).tokens.tolist()


def has_help():
    """Whether other threads help to draw. On a busy machine a team seldom pays, so the wait for one
    can be long."""
    others, deadline = time.process_time() - time.thread_time(), time.monotonic() + 50
    while time.monotonic() < deadline:
        draw()
        if time.process_time() - time.thread_time() > others + 0.01:
            return True
    return False


def work(_):
    total = torch.ones(2000, 2000).exp().log().sum().item()  # large enough for a team
    torch.set_num_threads(1)  # so that any help from here on is tokendraw's
    time.sleep(0.3)  # PyTorch's threads spin for a while
    return round(total, -3), draw(), has_help()


def keep_drawing():
    while True:
        draw()


if __name__ == "__main__":
    expected = (4e6, [draw() for _ in range(5)][-1], True)
    for is_sampling in (False, True):
        if is_sampling:
            threading.Thread(target=keep_drawing, daemon=True).start()
        with multiprocessing.get_context(sys.argv[1]).Pool(1, maxtasksperchild=1) as pool:
            results = pool.map_async(work, range(2), 1).get(timeout=120)
        assert results == [expected] * 2, results
    print("done", flush=True)
