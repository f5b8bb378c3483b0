"""CPU tensors as input, and life beside PyTorch's own OpenMP and SLEEF."""

import subprocess
import sys

import numpy as np
import pytest
import tokendraw
import torch
from tokendraw._call import Call


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_go_in_without_a_copy(dtype, monkeypatch):
    logits = (
        torch.randn(4, 3, 500, generator=torch.manual_seed(0)).to(dtype).requires_grad_()[:, -1]
    )
    expected = tokendraw.probs(logits.detach().float().numpy(), top_k=[1, 2, 3, 4])
    run, addresses = Call.run, []
    monkeypatch.setattr(
        Call,
        "run",
        lambda call, *rest: addresses.append(call.logits.address) or run(call, *rest),
    )
    assert np.array_equal(tokendraw.probs(logits, top_k=torch.arange(1, 5)), expected)
    assert addresses == [logits.data_ptr()]


def test_a_tensor_off_the_cpu():
    with pytest.raises(ValueError, match=r"on meta.*\.cpu\(\)"):
        tokendraw.sample(torch.empty(2, 5, device="meta"))


def test_transformers_processors_serve_as_preprocessors():
    from transformers import NoRepeatNGramLogitsProcessor

    logits, history = torch.zeros(2, 3, dtype=torch.bfloat16), torch.tensor([[0, 1], [1, 2]])
    result = tokendraw.sample(
        logits, history=history, preprocessors=[NoRepeatNGramLogitsProcessor(1)]
    )
    assert result.tokens.tolist() == [2, 0]


PROGRAM = """
import ctypes, hashlib, pathlib, sys
import numpy as np

def load_torch():
    import torch
    # As in a host that links it: its SLEEF and OpenMP symbols are then there for all to bind to.
    library = pathlib.Path(torch.__file__).parent / "lib/libtorch_cpu.so"
    ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    torch.ones(2000, 2000).exp()

if sys.argv[1] == "first":
    load_torch()
import tokendraw
if sys.argv[1] == "last":
    load_torch()
logits = np.random.default_rng(0).normal(0, 3, (64, 50_000)).astype(np.float32)
for backend in tokendraw.backends():
    result = tokendraw.sample(logits, top_p=0.9, seed=1, logprobs=5, backend=backend, threads=2)
    print(hashlib.sha256(result.tokens.tobytes() + result.top_logprobs.tobytes()).hexdigest())
"""


def test_loaded_before_after_and_without_torch():
    hashes = [
        subprocess.run(
            [sys.executable, "-c", PROGRAM, order], stdout=subprocess.PIPE, check=True
        ).stdout
        for order in ("first", "last", "never")
    ]
    assert len(set(b"".join(hashes).split())) == 1


@pytest.mark.parametrize("is_versioned", [True, False])
def test_bfloat16_through_either_kind_of_dlpack_capsule(is_versioned):
    logits = torch.randn(3, 50, generator=torch.manual_seed(0)).bfloat16()

    class Producer:
        def __dlpack__(self, max_version=None, **others):
            if is_versioned and max_version is None:
                raise BufferError("only versioned capsules")
            return logits.__dlpack__(max_version=max_version if is_versioned else None)

        def __dlpack_device__(self):
            return 1, 0

    assert np.array_equal(tokendraw.probs(Producer()), tokendraw.probs(logits))
