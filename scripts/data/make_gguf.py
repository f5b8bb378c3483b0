"""make_gguf.py FILE [MODEL]: writes SmolLM2-135M-Instruct, or a model like it, as float32 GGUF."""

import json
import sys
from typing import Any

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_tokenizer(writer: Any, tokenizer: Any) -> None:
    special = set(tokenizer.added_tokens_decoder)
    kinds = gguf.TokenType
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
    writer.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(tokenizer))]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def main() -> None:
    source = sys.argv[2] if len(sys.argv) > 2 else MODEL
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    config = model.config
    head_size = config.hidden_size // config.num_attention_heads
    writer = gguf.GGUFWriter(sys.argv[1], "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_tokenizer(writer, AutoTokenizer.from_pretrained(source))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach()
        if "q_proj" in name or "k_proj" in name:
            # transformers rotates a head's two halves against each other; llama.cpp, neighbours.
            halves = values.reshape(-1, 2, head_size // 2, config.hidden_size)
            values = halves.transpose(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
