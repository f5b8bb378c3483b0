"""An unmodified llama-cpp-python, stock and with libtokendraw-llama.so preloaded."""

import json
import os
import subprocess

import pytest
import tokendraw
from servers import PROMPT, predict, prompt_ids, smollm2

PROGRAM = """
import json, sys, llama_cpp
model = llama_cpp.Llama(sys.argv[1], verbose=False, type_k=0, type_v=0, n_threads=1)

def favour_commas(ids, logits):
    logits[28] += 5
    return logits

def complete(**options):
    model.reset()
    return model(sys.argv[2], max_tokens=10, **options)["choices"][0]["text"]

digits = llama_cpp.LlamaGrammar.from_string("root ::= [0-9]{5}")
print(json.dumps({
    "greedy": complete(temperature=0, repeat_penalty=1.5),
    "grammar": complete(temperature=0, grammar=digits, repeat_penalty=1.5),
    "processor": complete(temperature=0, logits_processor=[favour_commas], logit_bias={260: -9}),
    "mirostat 1": complete(mirostat_mode=1, seed=4),
    "seeded": complete(temperature=2, seed=4),
}))
"""


def run(**environment):
    command = [os.environ["LLAMA_PYTHON"], "-c", PROGRAM, os.environ["LLAMA_MODEL"], PROMPT]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_it_matches_stock_and_draws_with_tokendraw():
    done = run(LD_PRELOAD=os.environ["LLAMA_PROGRAMS"] + "/libtokendraw-llama.so")
    assert done.returncode == 0, done.stderr
    ours, stock = json.loads(done.stdout), json.loads(run().stdout)
    options = tokendraw.from_request({"temperature": 2, "seed": 4}, "llama.cpp")
    expected = smollm2()[1].decode(predict(prompt_ids(), 10, 0, options))
    assert ours.pop("seeded") == expected != stock.pop("seeded")
    assert ours == stock
    assert done.stderr.count("is sampling for llama.cpp") == 1


def test_a_library_built_for_another_llama_cpp_stops_start_up():
    other = os.environ.get("LLAMA_OTHER_PRELOAD")
    if not other:
        pytest.skip("it needs both `./dev test engines llama.cpp` and `llama-cpp-python`")
    done = run(LD_PRELOAD=other)
    assert done.returncode == 1 and "another sampler interface" in done.stderr
    assert "supports llama.cpp b9222" in done.stderr
