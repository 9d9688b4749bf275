"""Turns the download of Granite 4.0 350M into a GGUF file and an Ollama template.

Ollama cannot import this model's own files, which declare a hybrid architecture. All of its layers are plain
attention, though, so it fits GGUF's dense "granite".
"""

import ast
import json
import re
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors.numpy import load_file


def template(folder: Path, outline: str) -> str:
    """`outline`, with each @name@ replaced by the text that the model's Jinja template gives that name."""
    texts = dict(re.findall(r"set (\w+) = ('.*')", (folder / "chat_template.jinja").read_text()))
    return re.sub(r"@(\w+)@", lambda name: ast.literal_eval(texts[name[1]]), outline)


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "granite")
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    _add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    source = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in source["model"]["vocab"].items()}
    for added in source["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    texts, kinds = zip(*(tokens[number] for number in range(config["vocab_size"])), strict=True)
    merges = [each if isinstance(each, str) else " ".join(each) for each in source["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text())  # for llama.cpp


def _add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    source = load_file(folder / "model.safetensors")

    def weight(name: str) -> Any:
        return source[f"model.{name}.weight"].astype(np.float32)

    def add(name: str, value: Any) -> None:
        kind = gguf.GGMLQuantizationType.F32 if value.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(f"{name}.weight", gguf.quantize(value, kind), raw_dtype=kind)

    add("token_embd", weight("embed_tokens"))
    add("output_norm", weight("norm"))
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        gate, up = np.split(weight(f"{layer}.shared_mlp.input_linear"), 2)
        for name, value in {
            "attn_norm": weight(f"{layer}.input_layernorm"),
            "attn_q": _interleaved(weight(f"{layer}.self_attn.q_proj"), config["num_attention_heads"]),
            "attn_k": _interleaved(weight(f"{layer}.self_attn.k_proj"), config["num_key_value_heads"]),
            "attn_v": weight(f"{layer}.self_attn.v_proj"),
            "attn_output": weight(f"{layer}.self_attn.o_proj"),
            "ffn_norm": weight(f"{layer}.post_attention_layernorm"),
            "ffn_gate": gate,
            "ffn_up": up,
            "ffn_down": weight(f"{layer}.shared_mlp.output_linear"),
        }.items():
            add(f"blk.{number}.{name}", value)


def _interleaved(value: Any, heads: int) -> Any:
    """GGUF's rotary embedding pairs neighbouring rows of a head, where the source pairs its two halves."""
    return value.reshape(heads, 2, -1, value.shape[1]).swapaxes(1, 2).reshape(value.shape)
