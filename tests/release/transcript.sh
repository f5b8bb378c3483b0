#!/usr/bin/env bash
# usage: transcript.sh FOLDER. Runs the release's example and command, built in FOLDER beside its
# sources, and prints what they say. With the release's own library, that is transcript-0.1.0.txt.
set -euo pipefail
cd "$1"

# Messages may be reworded, so only the standard output and the exit status are frozen.
show() {
    local status=0
    echo "\$ $*"
    "$@" 2>/dev/null || status=$?
    echo "exit $status"
}
sample() { show ./tokendraw sample data/gpt2.npy "$@"; }

show ./example
sample --n 8
sample --temperature 0 --logprobs 3
sample --temperature 0.8 --top-k 40 --top-p 0.95 --seed 7 --step 3 --n 4 --logprobs 0
sample --top-p 0.9 --uniform 0.75 --logprobs 2 --logprobs-mode processed
sample --min-p 0.05 --temperature 1.3 --n 4 --logprobs 0 --logprobs-mode untruncated
sample --typical-p 0.5 --min-keep 3 --n 8 --vocab 50000 --rows 8,0,8
sample --epsilon-cutoff 0.003 --eta-cutoff 0.02 --top-n-sigma 3 --n 8 --threads 2
sample --xtc-probability 0.5 --xtc-threshold 0.02 --dynatemp-range 0.5 --dynatemp-exponent 2 --n 8
sample --history 262,257,11,262,257 --dry-multiplier 2 --dry-base 1.5 --dry-allowed-length 1 \
    --dry-window 9 --dry-breakers 13/290,262 --allowed 11,13,257,262,290 --n 8
sample --history 262,257,262 --no-repeat-ngram-size 2 --bad-words 262,11/13 --banned 290 \
    --allowed 11,13,257,262,284,290 --backend reference --n 8
for preset in default transformers vllm llama.cpp sglang; do
    sample --preset "$preset" --prompt 262,11 --history 257,257,13 --repetition-penalty 1.3 \
        --frequency-penalty 0.2 --presence-penalty 0.3 --penalty-window 4 --logit-bias 257:1.5,290:-inf \
        --temperature 0.7 --top-k 50 --top-p 0.9 --min-p 0.02 --n 2 --logprobs 1
done
sample --allowed 5 --banned 5 --rows 0
sample --top-p 7 --rows 0
