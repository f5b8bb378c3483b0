"""An unmodified llama-cpp-python, stock and with libtokendraw-llama.so preloaded."""

import json
import os
import subprocess

import pytest
import tokendraw
from servers import PROMPT, predict, prompt_ids, smollm2

PRELOAD = os.environ["LLAMA_PROGRAMS"] + "/libtokendraw-llama.so"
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
    "mirostat 1": complete(mirostat_mode=1, mirostat_tau=0.1, mirostat_eta=0, seed=4),
    "seeded": complete(temperature=2, seed=4),
}))
"""


def run(program=PROGRAM, **environment):
    command = [os.environ["LLAMA_PYTHON"], "-c", program, os.environ["LLAMA_MODEL"], PROMPT]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_it_matches_stock_and_draws_with_tokendraw():
    done = run(LD_PRELOAD=PRELOAD)
    assert done.returncode == 0, done.stderr
    ours, stock = json.loads(done.stdout), json.loads(run().stdout)
    options = tokendraw.from_request({"temperature": 2, "seed": 4}, "llama.cpp")
    expected = smollm2()[1].decode(predict(prompt_ids(), 10, 0, options))
    assert ours.pop("seeded") == expected != stock.pop("seeded")
    assert ours == stock
    assert done.stderr.count("is sampling for llama.cpp") == 1


EDITING = """
import ctypes, llama_cpp as llama
chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
for sampler in llama.llama_sampler_init_top_k(3), llama.llama_sampler_init_dist(1):
    llama.llama_sampler_chain_add(chain, sampler)
print(llama.llama_sampler_chain_n(chain), llama.llama_sampler_get_seed(chain))
print(llama.llama_sampler_name(llama.llama_sampler_chain_get(chain, 1)))
llama.llama_sampler_free(llama.llama_sampler_chain_remove(chain, 1))
llama.llama_sampler_chain_add(chain, llama.llama_sampler_init_dist(2))
data = (llama.llama_token_data * 99)(*((id, id / 99, 0) for id in range(99)))
candidates = llama.llama_token_data_array(data, 99, -1, False)
llama.llama_sampler_apply(chain, ctypes.byref(candidates))
print(candidates.size, llama.llama_sampler_get_seed(chain))
"""


def test_a_program_can_read_and_edit_its_chain():
    done = run(EDITING, LD_PRELOAD=PRELOAD)
    assert done.stdout == run(EDITING).stdout == "2 1\nb'dist'\n3 2\n"
    assert "is sampling for" in done.stderr and "has removed one" in done.stderr


def test_a_library_built_for_another_llama_cpp_stops_start_up():
    other = os.environ.get("LLAMA_OTHER_PRELOAD")
    if not other:
        pytest.skip("it needs both `./dev test engines llama.cpp` and `llama-cpp-python`")
    done = run(LD_PRELOAD=other)
    assert done.returncode == 1 and "another sampler interface" in done.stderr
    assert "supports llama.cpp b9222" in done.stderr
