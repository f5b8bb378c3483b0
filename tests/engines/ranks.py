"""Runs functions on every rank of a gloo group, in processes that last from test to test."""

import datetime
import multiprocessing
import os
import traceback

MOST = 4


def _serve(rank, store, pipe):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    patience = datetime.timedelta(seconds=60)
    dist.init_process_group(
        "gloo", init_method=f"file://{store}", rank=rank, world_size=MOST, timeout=patience
    )
    # The smaller groups leave out the first ranks, so a rank's number differs within them.
    groups = {n: dist.new_group(range(MOST - n, MOST), patience) for n in range(1, MOST)}
    while job := pipe.recv():
        function, count, arguments = job
        try:
            pipe.send((function(rank - (MOST - count), groups.get(count), *arguments), None))
        except BaseException:
            pipe.send((None, traceback.format_exc()))


class Ranks:
    def __init__(self, store):
        spawner = multiprocessing.get_context("spawn")
        self.pipes, self.processes = [], []
        for rank in range(MOST):
            ours, theirs = spawner.Pipe()
            self.pipes.append(ours)
            self.processes.append(spawner.Process(target=_serve, args=(rank, store, theirs)))
            self.processes[-1].start()

    def run(self, count, function, *arguments):
        """What `function(rank, group, *arguments)` returns on each of `count` ranks."""
        for pipe in self.pipes[-count:]:
            pipe.send((function, count, arguments))
        replies = []
        for pipe in self.pipes[-count:]:
            assert pipe.poll(120), "a rank is still waiting"
            replies.append(pipe.recv())
        failures = [failure for _, failure in replies if failure]
        assert not failures, failures[0]
        return [value for value, _ in replies]

    def stop(self):
        for process in self.processes:
            process.kill()
            process.join()
