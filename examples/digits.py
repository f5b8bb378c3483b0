"""Continues a prompt with digit tokens only. Needs torch and transformers."""

import sys

import tokendraw
from tokendraw.transformers import generate
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"


def main() -> None:
    prompt = sys.argv[1] if len(sys.argv) > 1 else "The winning lottery numbers are"
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    digits = tokendraw.token_bitmask(
        tokenizer, lambda text: text.isascii() and text.strip(" ").isdigit()
    )
    inputs = tokenizer(prompt, return_tensors="pt")
    output = generate(
        model, **inputs, do_sample=True, max_new_tokens=12, tokendraw={"bitmask": digits, "seed": 1}
    )
    print(tokenizer.decode(output[0]))


if __name__ == "__main__":
    main()
