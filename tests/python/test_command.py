"""The tokendraw command, on files as NumPy saves them. TOKENDRAW_COMMAND names the program."""

import gzip
import io
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tokendraw

ROOT = Path(__file__).resolve().parents[2]
COMMAND = os.environ.get("TOKENDRAW_COMMAND", ROOT / "build/main/tools/tokendraw")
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


def test_a_pipe_an_empty_batch_and_a_python_2_header():
    assert run("sample", "-", stdin=REAL.read_bytes()) == run("sample", REAL)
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
        (b"PK\x03\x04" + bytes(20), ".npz"),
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
        ((60).to_bytes(8, "little") + b'{"logits":{"dtype":"F32"', "safetensors.torch.load_file"),
        (np.linspace(-3, 3, 50, dtype="f4").tobytes(), "numpy.fromfile"),
        (bytes(100), "numpy.fromfile"),
        (b"PK\x03\x04" + bytes(20), "torch.load(FILE).detach().float().cpu().numpy())\n"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "torch.load"),
        (pickle.dumps(np.zeros(3)), "pickle"),
        (b"GGUF\x03\0\0\0", "Run the model"),
        (gzip.compress(saved([1.0]), mtime=0), "gzip -dc"),
        (b"1.5,2\r\n3,4\r\n", "numpy.loadtxt"),
        (b"\xef\xbb\xbf1.5,2\r\n", "numpy.loadtxt"),
        (b"[[1.5, 2]]", "json.load"),
        (saved(np.zeros(3, "V2")), "bfloat16"),
    ],
)
def test_another_format_gets_advice(content, advice):
    assert advice in refusal("sample", "-", stdin=content)


def test_a_directory_gets_advice(tmp_path):
    assert "name a .npy file" in refusal("sample", tmp_path)
