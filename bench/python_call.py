"""What a Python call adds to the C call: ./dev engine transformers python bench/python_call.py"""

import statistics
import timeit
from functools import partial

import numpy as np
import tokendraw
import torch

for name, logits in ("NumPy", np.zeros((1, 8), np.float32)), ("torch", torch.zeros(1, 8)):
    # The row is tiny, so this is all overhead.
    call = partial(tokendraw.sample, logits, temperature=0.8, top_k=40, top_p=0.95, seed=1)
    seconds = statistics.median(timeit.repeat(call, number=1000, repeat=51))
    print(f"A Python call on {name} logits: {seconds * 1e3:.1f} us")
