"""The benchmark's arguments and summary. It is given times here, and takes none."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def clone(tmp_path):
    for folder in ("bench", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "dev", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ("--help", 0, "--against"),
        ("threads --help", 0, "--threads"),
        ("python --help", 0, "./dev bench python"),
        ("--gpu --help", 0, "--history"),
        ("python --fast", 2, "./dev bench python"),
        ("--only nothing", 2, "--only takes real,"),
        ("--rounds 0", 2, "above 0"),
        ("absent.npy", 2, "there is no file absent.npy"),
        ("thread", 2, "Sections follow --only"),
        ("dev --only samplers", 2, "synthetic rows alone"),
        ("--against avx2 --json out.json", 2, "takes no --peers, --python or --json"),
        ("--python /bin/true", 2, "/bin/true is no Python with NumPy"),
        ("--python bench", 2, "bench is no Python with NumPy"),
        ("--json bench", 2, "such as bench.json"),
        ("--json out.md", 2, "such as bench.json"),
        ("--json absent/out.json", 2, "there is no folder absent"),
        ("--against absent.so", 2, "absent.so"),
    ],
)
def test_help_and_mistakes_build_nothing(clone, arguments, status, text):
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    command = [clone / "dev", "bench", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=clone, check=False)
    assert done.returncode == status
    assert text in done.stdout + done.stderr
    assert not (clone / "build").exists()


def summary_of(monkeypatch, slowest):
    monkeypatch.syspath_prepend(ROOT / "bench")
    import plan
    import report

    results = []
    for setup in plan.plan(False, [], 4):
        times = [4 / setup.threads, slowest / setup.threads]
        counters = {"p99_us": 9, "read_us": 2, "vocab": 100, "scratch_bytes": 1}
        counters |= {"rows": 1500, "has_text": 1}
        rounds = {"avx2": [{"row_us": time, **counters} for time in times]}
        rounds |= {"numpy": [{"row_us": 40}], "llama.cpp-nofill": [{"row_us": 20}]}
        results += report.results_of(setup, rounds)
    machine = {"version": "9.9", "backend": "avx2", "cpu": "Some CPU", "cpus": 4, "rounds": 2}
    peers = {"numpy": "2", "llama.cpp": "b1"}
    return report.summary({**machine, "peers": peers, "results": results})


def test_the_summary_fits_an_issue(monkeypatch):
    summary = summary_of(monkeypatch, 4.1)
    assert len(summary.splitlines()) <= 12
    for fact in ("9.9", "avx2", "Some CPU", "smollm2.npy", "torch, transformers, vllm", "--peers"):
        assert fact in summary
    assert "1,500 rows as f32, V = 100, their own text as histories" in summary
    assert "also have gpt2.npy" in summary
    greedy = next(line for line in summary.splitlines() if "greedy" in line)
    cells = [cell.strip() for cell in greedy.split("|")]
    assert cells[2:6] == ["4.0", "2.00", "5.00 (llama.cpp)", "1,000,000"]
    assert "NOISY" not in summary


def test_a_noisy_run_is_flagged(monkeypatch):
    assert "NOISY RUN" in summary_of(monkeypatch, 5)
