"""The tokendraw command, on files as NumPy saves them. The tests run the command that pip
installed, unless TOKENDRAW_COMMAND names another."""

import gzip
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokendraw

ROOT = Path(__file__).resolve().parents[2]
COMMAND = os.environ.get("TOKENDRAW_COMMAND", Path(sys.executable).with_name("tokendraw"))
REAL = ROOT / "data/gpt2.npy"


def run(*arguments, stdin=None):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], input=stdin, capture_output=True, check=False
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "version"), [((50,), (1, 0)), ((3, 50), (2, 0)), ((2, 3, 4, 50), (3, 0))]
)
def test_every_form(tmp_path, dtype, order, shape, version):
    logits = np.random.default_rng(0).normal(size=shape).astype(dtype, order=order)
    (tmp_path / "x.npy").write_bytes(saved(logits, version))
    status, output, _ = run("sample", tmp_path / "x.npy", "--seed=7")
    assert status == 0
    assert output.split() == [str(token) for token in tokendraw.sample(logits, seed=7).tokens.flat]


def test_without_a_seed_each_run_is_fresh():
    flat = saved(np.zeros((8, 4096)))
    assert run("sample", "-", stdin=flat) != run("sample", "-", stdin=flat)


def test_a_pipe_an_empty_batch_and_a_python_2_header():
    assert run("sample", "-", "--seed=0", stdin=REAL.read_bytes()) == run(
        "sample", REAL, "--seed=0"
    )
    assert run("sample", "-", stdin=saved(np.zeros((0, 5)))) == (0, "", "")
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }"
    assert run("sample", "-", stdin=with_header(header, np.float32([0, 99]).tobytes()))[1] == "1\n"


HUGE = "{'descr': '<f4', 'fortran_order': False, 'shape': (%s), }"


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"1.0, 2.0, 3.0\n", "not a .npy"),
        (b"\x93NUMPY\x04\x00\x00\x00", "version 4"),
        (saved(np.zeros(9))[:30], "inside its header"),
        (saved(np.zeros(9))[:-1], "promises 72 bytes"),
        (saved(np.zeros(9, np.int64)), "'<i8'"),
        (saved(np.zeros(9, [("a", "f4")])), "structured"),
        (saved(np.float32(1)), "single number"),
        (saved(np.zeros((3, 0))), "last axis"),
        (with_header("{'descr': '<f4'}"), "not a dict of"),
        (with_header(HUGE % "16000000, 4000000"), "promises"),
        (with_header(HUGE % "4294967296, 4294967296, 2"), "rows"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, cause, piped):
    (tmp_path / "x.npy").write_bytes(content)
    status, output, error = run("sample", "-" if piped else tmp_path / "x.npy", stdin=content)
    assert (status, output) == (2, "") and cause in error


@pytest.mark.parametrize(
    "arguments",
    ["--top-k x", "--top-k 1.5", "--top-k", "--seed -1", "--nope", "--preset x", "--backend x",
     "--n 0", "--banned 1,,2", "--logit-bias 1", "--vocab 60000", "--logprobs-mode x", "other.npy",
     "--banned 0 --banned 1"],
)  # fmt: skip
def test_a_bad_option(arguments):
    status, output, error = run("sample", REAL, *arguments.split())
    assert (status, output) == (2, "") and error.startswith("tokendraw: ")


def test_a_bad_row_fails_alone():
    status, output, error = run("sample", "-", stdin=saved([[0, 99.0], [np.nan, 0], [99, 0]]))
    assert (status, output) == (1, "1\n-1\n0\n") and "row 1" in error and "NaN" in error


def test_options_mean_what_they_mean_in_python():
    arguments = (
        "--temperature 1.2 --top-k 50 --top-p 0.9 --min-p 0.01 --seed 3 --step 4 --n 6 "
        "--preset llama.cpp "
        "--prompt 262 --history 307,307 --frequency-penalty 0.5 --logit-bias 257:1.5,340:-inf "
        "--banned 1971 --bad-words 307,326/423 --vocab 50000 --rows 8,4,7 --typical-p 0.95"
    )
    expected = tokendraw.sample(
        np.load(REAL), temperature=1.2, top_k=50, top_p=0.9, min_p=0.01, seed=3, step=4, n=6,
        preset="llama.cpp", prompt=[262], history=[307, 307], frequency_penalty=0.5,
        logit_bias={257: 1.5, 340: -np.inf}, banned=[1971], bad_words_ids=[[307, 326], [423]],
        vocab_size=50000, rows=[8, 4, 7], typical_p=0.95,
    )  # fmt: skip
    assert np.array_equal(
        np.loadtxt(io.StringIO(run("sample", REAL, *arguments.split())[1])), expected.tokens
    )


def test_logprobs():
    output = run("sample", "-", "--logprobs", 2, "--uniform", 0, stdin=saved(np.log([0.25, 0.75])))[
        1
    ]
    assert output == "0 logprob=-1.38629 rank=2 top=1:-0.287682,0:-1.38629\n"


def test_check_and_info():
    status, output, _ = run("check")
    assert status == 0 and output.count("agrees") == len(tokendraw.backends()) - 1
    assert f"usable: {' '.join(tokendraw.backends())}" in run("info")[1]


def refusal(*arguments, stdin=None):
    """The one line that a refused command prints."""
    status, output, error = run(*arguments, stdin=stdin)
    assert (status, output, error.count("\n")) == (2, "", 1), error
    return error


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"1.5,2\r\n3,4\r\n", "numpy.save"),
        (gzip.compress(saved([1.0]), mtime=0), "numpy.save"),
        (saved(np.zeros(3, "V2")), "bfloat16"),
    ],
)
def test_another_format_gets_advice(content, advice):
    assert advice in refusal("sample", "-", stdin=content)


def test_a_directory_gets_advice(tmp_path):
    assert "name a .npy file" in refusal("sample", tmp_path)


@pytest.fixture(params=["file", "pipe"])
def sample_bytes(request, tmp_path):
    """Samples from the bytes given. Files and pipes take different paths through the reader."""

    def sample(content, *arguments, through=run):
        if request.param == "pipe":
            return through("sample", "-", *arguments, stdin=content)
        (tmp_path / "x.npy").write_bytes(content)
        return through("sample", tmp_path / "x.npy", *arguments)

    return sample


@pytest.mark.parametrize("dtypes", [["<f4", ">f4", "<f8"], ["<f2", ">f2"]])
def test_arrays_saved_in_turn_are_one(sample_bytes, dtypes):
    rng = np.random.default_rng(0)
    shapes = [(0, 50), (50,), (700, 50), (2, 3, 50), (0, 50)]
    arrays = [
        rng.normal(size=shape).astype(dtype, order=order)
        for dtype in dtypes
        for order in "CF"
        for shape in shapes
    ]
    joined = np.concatenate([array.reshape(-1, 50) for array in arrays])
    expected = "".join(f"{token}\n" for token in tokendraw.sample(joined, seed=7).tokens)
    assert sample_bytes(b"".join(map(saved, arrays)), "--seed=7") == (0, expected, "")


ROW = saved(np.float32([0, 99]))


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (saved(np.zeros(3, "f4")), "3 entries, but the first array's has 2"),
        (saved(np.zeros(2, "f2")), "float16 is mixed"),
        (saved(np.zeros(2, "i8")), "'<i8'"),
        (ROW[:-1], "promises 8 bytes of data, but the file holds 7"),
        (ROW[:30], "inside its header"),
        (ROW[:3], "inside its header"),
        (with_header(HUGE % "16777215, 2"), "16777216 rows in all"),
    ],
)
def test_a_bad_later_array_is_named(sample_bytes, third, cause):
    error = sample_bytes(ROW + ROW + third, through=refusal)
    assert "array 3: " in error and cause in error


@pytest.mark.parametrize("trailer", [b"\n", bytes(4096)], ids=["newline", "padding"])
def test_trailing_bytes_get_one_warning(sample_bytes, trailer):
    status, output, error = sample_bytes(ROW + ROW + trailer)
    assert (status, output, error.count("\n")) == (0, "1\n1\n", 1) and "warning" in error


@pytest.mark.parametrize("rows", [None, [7, 0, 7, 3, 1, 2, 6, 5, 4]])
def test_chunks_give_the_tokens_of_one_call(rows):
    logits = np.random.default_rng(0).normal(size=(8, 9)).astype("f2")
    draws = 65536  # so many that a chunk holds six rows
    selection = ["--rows", ",".join(map(str, rows))] if rows else []
    output = run(
        "sample", "-", "--n", draws, "--vocab=8", "--seed=0", *selection, stdin=saved(logits)
    )[1]
    expected = tokendraw.sample(logits, seed=0, n=draws, vocab_size=8, rows=rows).tokens
    assert np.array_equal(np.loadtxt(io.StringIO(output), "i4"), expected)


@pytest.mark.parametrize(
    ("argument", "valid"),
    [("--top-p=7", "in [0, 1]"), ("--min-p=nan", "in [0, 1]"), ("--uniform=1", "in [0, 1)"),
     ("--temperature=1e39", "finite"), ("--dry-base=.5", "at least 1"), ("--n=65537", "1 to 65536"),
     ("--repetition-penalty=.5", "preset"), ("--logit-bias=1:inf", "-inf"), ("--allowed=", "1 to"),
     ("--history=-1", "in the vocabulary"), ("--banned=-1", "in the vocabulary"),
     ("--rows=-1", "at least 0"), ("--threads=1025", "1024"), ("--preset=hf", "transformers"),
     ("--bad-words=1/", "5,17/3"), ("--history=[1]", "5,17,3"), ("--top-k=.5", "whole number")],
)  # fmt: skip
def test_a_bad_value_is_refused_before_the_file_is_opened(argument, valid):
    error = refusal("sample", "missing.npy", argument)
    assert argument.split("=")[0] in error and valid in error and "_" not in error


@pytest.mark.parametrize(
    "argument",
    ["--prompt=0,3", "--history=3", "--logit-bias=3:1", "--allowed=3", "--banned=3",
     "--bad-words=0/1,3", "--dry-breakers=3"],
)  # fmt: skip
def test_an_id_outside_the_vocabulary_is_refused_before_the_data(argument):
    error = refusal("sample", "-", "--vocab=3", argument, stdin=with_header(HUGE % "9, 4"))
    assert argument.split("=")[0] in error and "from 0 to 2" in error


def test_rows_counts_through_every_array(sample_bytes):
    assert sample_bytes(ROW + ROW, "--rows=1") == (0, "1\n", "")
    assert "--rows holds 2" in sample_bytes(ROW + ROW, "--rows=2", through=refusal)


def test_a_preset_widens_the_ranges():
    arguments = ["--preset=transformers", "--prompt=-200,7", "--repetition-penalty=.5"]
    assert run("sample", "-", *arguments, stdin=ROW) == (0, "1\n", "")


REAL_EDGES = [-1.0, 0.0, 0.5, 1.0, 2.0, np.inf, np.nan]
WHOLE_EDGES = [-2, -1, 0, 4096, 4097]


@pytest.mark.parametrize(
    ("name", "values"),
    [(name, REAL_EDGES) for name in [
        "temperature", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff", "top_n_sigma",
        "xtc_probability", "xtc_threshold", "dynatemp_range", "dynatemp_exponent", "dry_base",
        "dry_multiplier", "repetition_penalty", "frequency_penalty", "presence_penalty"]]
    + [(name, WHOLE_EDGES) for name in [
        "top_k", "min_keep", "penalty_window", "no_repeat_ngram_size", "dry_allowed_length",
        "dry_window"]],
)  # fmt: skip
def test_the_ranges_are_those_of_the_library(name, values):
    flag = "--" + name.replace("_", "-")
    for value in values:
        status, _, error = run("sample", "-", flag, value, stdin=ROW)
        if tokendraw.sample([0.0, 99.0], on_error="status", **{name: value}).status:
            assert status == 2 and f"{flag} must be" in error, value
        else:
            assert status == 0, value


def test_failed_rows_get_one_message_for_each_cause():
    logits = saved([[0, 99], *[[np.nan, 0]] * 3, [-np.inf, -np.inf]])
    status, output, error = run("sample", "-", stdin=logits)
    assert (status, output) == (1, "1\n" + "-1\n" * 4)
    masked, nan = error.splitlines()
    assert "row 4: no token" in masked
    assert "row 1 and 2 more: " in nan and "--tolerate-non-finite" in nan
    assert "row 3 and 1 more: " in run("sample", "-", "--rows=0,3,2", stdin=logits)[2]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [("sample --top_k 4", "--top-k?"), ("sample -top-k 4", "--top-k?"), ("sample -n 2", "--n?"),
     ("sample --temp=1", "--temperature?"), ("sample --repeat-penalty 2", "--repetition-penalty?"),
     ("sample --vocab_size 9", "--vocab?"), ("sample --logprobs-mdoe raw", "--logprobs-mode?"),
     ("sample --TOPP 1", "--top-p?"), ("sample -x", "--help"), ("sample --", "--help"),
     ("sample --" + "z" * 99, "--help"), ("sample --tolerate-non-finite=1", "takes no value"),
     ("smaple --nope", "sample?"), ("help", "--help?"), ("x.npy", "sample, check or info")],
)  # fmt: skip
def test_a_mistyped_name_gets_the_nearest(arguments, advice):
    assert refusal(*arguments.split()).endswith(f" {advice}\n")


def test_an_unknown_backend_gets_the_usable_ones(monkeypatch):
    usable = ", ".join(tokendraw.backends())
    monkeypatch.setenv("TOKENDRAW_BACKEND", "cuda")
    for arguments, source in [(["--backend=gpu"], "--backend"), ([], "TOKENDRAW_BACKEND")]:
        error = refusal("sample", "missing.npy", *arguments)
        assert source in error and usable in error


def test_order():
    options = {"temperature": 3, "min_p": 0.2, "top_p": 0.9, "n": 20, "seed": 0}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    output = run("sample", REAL, *flags, "--order", "min-p,top_p")[1]
    expected = tokendraw.sample(np.load(REAL), order=["min_p", "top_p"], **options).tokens
    assert np.array_equal(np.loadtxt(io.StringIO(output)), expected)
    assert output != run("sample", REAL, *flags)[1]
    assert "did you mean top_k?" in refusal("sample", REAL, "--order", "topk")
    assert "twice" in refusal("sample", REAL, "--order", "xtc,xtc")


@pytest.mark.parametrize("mode", ["raw", "processed", "untruncated"])
def test_each_mode_of_logprobs(mode):
    options = {"temperature": 2, "top_k": 3, "seed": 1, "logprobs": 0, "logprobs_mode": mode}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    lines = run("sample", REAL, *flags)[1].splitlines()
    found = [float(line.split()[1].removeprefix("logprob=")) for line in lines]
    assert found == pytest.approx(tokendraw.sample(np.load(REAL), **options).logprob, rel=1e-5)


def test_a_flag_sets_a_rule():
    assert run("sample", "-", "--tolerate-non-finite", stdin=saved([np.nan, 0])) == (0, "1\n", "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("sample", "file"), ("sample - --n=-1", "--n"), ("sample - --top-p=x", "--top-p"),
     ("sample - --order=zzzzzzzz", "no step"), ("check --top-k=3", "file")],
)  # fmt: skip
def test_an_incomplete_command_is_told_what_it_lacks(arguments, cause):
    assert cause in refusal(*arguments.split(), stdin=ROW)


def test_no_arguments_give_the_usage():
    status, output, error = run()
    assert status == 2 and "tokendraw sample" in output + error


def test_a_file_that_ends_in_its_header_length():
    assert "inside its header" in refusal("sample", "-", stdin=ROW[:9])


def test_check_refuses_a_file_without_rows():
    assert "no rows" in refusal("check", "-", stdin=saved(np.zeros((0, 5))))


def test_stops_forcing_and_what_left_no_token():
    assert run("sample", "-", "--stop-ids=1", stdin=ROW)[1] == "1 finished=1\n"
    assert (
        run("sample", "-", "--forced-output=0", "--max-tokens=1", stdin=ROW)[1] == "0 finished=3\n"
    )
    assert "banned removed" in run("sample", "-", "--banned=0,1", stdin=ROW)[2]


@pytest.mark.parametrize("flag", ["--watermark-key=31337x", "--watermark_key=31337"])
def test_no_message_shows_a_key(flag):
    assert "31337" not in refusal("sample", "-", flag, stdin=ROW)
