"""The command under caps on memory and time. The large files are sparse, and take no disk."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from test_command import COMMAND, HUGE, ROW, saved, with_header

MEMORY = 48 << 20
SECONDS = 2
MOST_ROWS = 1 << 24

pytestmark = pytest.mark.skipif(
    b"__asan_init" in Path(COMMAND).read_bytes(),
    reason="AddressSanitizer reserves terabytes of address space, so it cannot start under a cap",
)


def set_caps():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def capped_command(*arguments):
    # One thread, since each thread's stack counts towards the cap.
    return [COMMAND, "sample", "--threads=1", *map(str, arguments)]


def run_capped(*arguments, stdin=None, stdout=subprocess.PIPE):
    return subprocess.run(
        capped_command(*arguments), input=stdin, stdout=stdout, stderr=subprocess.PIPE,
        preexec_fn=set_caps, check=False,
    )  # fmt: skip


def zeros_file(path, *shapes):
    with path.open("wb") as file:
        for rows, vocab in shapes:
            file.write(with_header(HUGE % f"{rows}, {vocab}"))
            file.truncate(file.seek(4 * rows * vocab, os.SEEK_CUR))
    return path


@pytest.mark.parametrize(
    ("shapes", "arguments", "cause"),
    [
        ([(MOST_ROWS + 1, 4)], [], "16777216 rows"),
        ([(MOST_ROWS, 4), (1, 4)], [], "16777216 rows in all"),
        ([(16, (1 << 22) + 1)], [], "from 1 to 4194304"),
        ([(MOST_ROWS - 1, 4), (1, 5)], [], "array 2"),
        ([(MOST_ROWS, 4)], ["--n=65537"], "--n must"),
        ([(MOST_ROWS, 4)], ["--top-p=7"], "--top-p"),
        ([(MOST_ROWS, 4)], ["--banned=4"], "--banned"),
        ([(MOST_ROWS, 4)], ["--vocab=5"], "--vocab"),
        ([(MOST_ROWS, 4)], [f"--rows={MOST_ROWS}"], "--rows"),
        ([(MOST_ROWS, 4)], [], "out of memory"),  # shows that the cap would catch the others
    ],
)
def test_a_large_file_is_refused_unread(tmp_path, shapes, arguments, cause):
    done = run_capped(zeros_file(tmp_path / "x.npy", *shapes), *arguments)
    assert (done.returncode, done.stdout) == (2, b"") and cause in done.stderr.decode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_header(HUGE % "16000000, 4000000", bytes(9)), "promises"),
        (ROW + with_header(HUGE % "16000000, 2", bytes(9)), "promises"),
        (ROW + with_header(HUGE % f"{MOST_ROWS}, 2"), "rows in all"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "claims to be"),
    ],
)
def test_a_header_on_a_pipe_is_not_taken_on_trust(content, cause):
    done = run_capped("-", stdin=content)
    assert done.returncode == 2 and cause in done.stderr.decode()


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_small_arrays_take_linear_time(tmp_path, dtype, piped):
    content = saved(np.array([0] * 63 + [99], dtype)) * 20_000
    (tmp_path / "x.npy").write_bytes(content)
    done = run_capped("-", stdin=content) if piped else run_capped(tmp_path / "x.npy")
    assert (done.returncode, done.stdout) == (0, b"63\n" * 20_000)


@pytest.mark.parametrize(
    ("vocab", "arguments"),
    [
        (2, ["--n=65536"]),
        (2, ["--n=65536", "--uniform=.5", "--logprobs=0"]),
        (20_000, ["--logprobs=2147483647"]),
    ],
)
def test_outputs_of_gigabytes_need_little_memory(tmp_path, vocab, arguments):
    path = zeros_file(tmp_path / "x.npy", (1, vocab))
    command = capped_command(path, "--rows", ",".join("0" * 20_000), *arguments)
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=set_caps) as process:
        first_row = process.stdout.readline()
        process.kill()
    assert first_row.endswith(b"\n")


def test_sampling_stops_when_the_output_cannot_be_written(tmp_path):
    with open("/dev/full", "wb") as full:
        done = run_capped(zeros_file(tmp_path / "x.npy", (100_000, 2)), "--n=65536", stdout=full)
    assert done.returncode == 2 and b"cannot write" in done.stderr
