"""Writes a GGUF file with some layers of Qwen3-30B-A3B's shape, random Q4_K_M weights and SmolLM2's vocabulary."""

import sys
from pathlib import Path
from typing import Any

import peers

HIDDEN, HEADS, KV_HEADS, HEAD = 2048, 32, 4, 128
EXPERTS, ACTIVE, EXPERT_WIDTH = 128, 8, 768
LAYERS = 12


def write(sides: peers.Peers) -> Path:
    """Any bytes are valid blocks, once their factors are of a sensible size."""
    path = sides.work / "experts-q4_k_m.gguf"
    if path.exists():
        return path
    sys.path.insert(0, str(sides.llama / "gguf-py"))
    # llama.cpp's own writer, which is on the path only now.
    import gguf
    import numpy as np

    writer, random = gguf.GGUFWriter(path.with_suffix(".part"), "qwen3moe"), np.random.default_rng(0)
    fields = gguf.GGUFReader(sides.gguf("tiny")).fields
    for key, field in fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)
    sizes = {
        "block_count": LAYERS,
        "context_length": 32768,
        "embedding_length": HIDDEN,
        "feed_forward_length": 6144,
        "expert_count": EXPERTS,
        "expert_used_count": ACTIVE,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
    }
    for key, size in sizes.items():
        writer.add_uint32(f"qwen3moe.{key}", size)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e7)

    def matrix(name: str, *shape: int, six_bits: bool = False, size: float = 1) -> None:
        kind = gguf.GGMLQuantizationType.Q6_K if six_bits else gguf.GGMLQuantizationType.Q4_K
        weights, length = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (*shape[:-1], shape[-1] // weights, length), np.uint8)
        if six_bits:
            blocks[..., -2:] = np.array([size * 5e-6], np.float16).view(np.uint8)
        else:
            # The minimums cancel the mean level, so that tokens differ and choose different experts.
            blocks[..., :4] = np.array([size * 4e-5, size * 3e-4], np.float16).view(np.uint8)
        writer.add_tensor(f"{name}.weight", blocks.reshape(*shape[:-1], -1), raw_dtype=kind)

    def floats(name: str, values: Any) -> None:
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))

    vocab = len(fields["tokenizer.ggml.tokens"].data)
    matrix("token_embd", vocab, HIDDEN, size=200)
    matrix("output", vocab, HIDDEN, six_bits=True)
    floats("output_norm", np.ones(HIDDEN))
    for layer in range(LAYERS):
        # Q4_K_M gives half of the values and of the down projections six bits.
        block, six_bits = f"blk.{layer}", layer % 2 == 0
        for name, width in [("attn_norm", HIDDEN), ("ffn_norm", HIDDEN), ("attn_q_norm", HEAD), ("attn_k_norm", HEAD)]:
            floats(f"{block}.{name}", np.ones(width))
        floats(f"{block}.ffn_gate_inp", random.normal(0, 0.02, (EXPERTS, HIDDEN)))
        matrix(f"{block}.attn_q", HEADS * HEAD, HIDDEN)
        matrix(f"{block}.attn_k", KV_HEADS * HEAD, HIDDEN)
        matrix(f"{block}.attn_v", KV_HEADS * HEAD, HIDDEN, six_bits=six_bits)
        matrix(f"{block}.attn_output", HIDDEN, HEADS * HEAD)
        matrix(f"{block}.ffn_gate_exps", EXPERTS, EXPERT_WIDTH, HIDDEN)
        matrix(f"{block}.ffn_up_exps", EXPERTS, EXPERT_WIDTH, HIDDEN)
        matrix(f"{block}.ffn_down_exps", EXPERTS, HIDDEN, EXPERT_WIDTH, six_bits=six_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.with_suffix(".part").rename(path)
