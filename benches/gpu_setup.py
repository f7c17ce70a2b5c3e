"""What the GPU's checks share: a seeded random checkpoint, the binary, the peer, and the table of results."""

import gc
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, normalizers

# hidden, FFN, layers, heads
SHAPES = {"7b": (4096, 11008, 32, 32), "mini": (256, 704, 2, 2)}
VOCAB, RANK, ALPHA = 32016, 32, 16


@dataclass
class Row:
    name: str
    measured: str
    target: str = ""
    verdict: str = ""


@dataclass
class Setup:
    binary: Path
    folder: Path
    device: str
    shape: str
    rows: list[Row] = field(default_factory=list)

    @property
    def lengths(self) -> tuple[int, int, int]:
        """Tokens in a prompt, tokens in an answer, and prompts in a large batch."""
        return (2048, 128, 256) if self.shape == "7b" else (96, 8, 8)

    def run(self, *args: object, before: tuple[str, ...] = (), **variables: str) -> subprocess.CompletedProcess[str]:
        command = [*before, str(self.binary), *map(str, args)]
        environment = {**os.environ, "EXLONG_GEN_CACHE": str(self.folder / "cache"), **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def run_model(self, *args: object) -> subprocess.CompletedProcess[str]:
        model = ("--model", self.folder / "model", "--adapter", self.folder / "adapter", "--device", self.device)
        done = self.run(*args, *model, "-v")
        if done.returncode:
            sys.exit(f"exlong-gen {args[0]} failed:\n{done.stderr}")
        return done

    def add(self, row: Row) -> None:
        self.rows.append(row)
        print(f"{row.name:<58} {row.measured:<34} {row.target:<12} {row.verdict}", flush=True)

    def check(self, name: str, measured: str, target: str, passed: bool) -> None:
        self.add(Row(name, measured, target, "ok" if passed else "FAILED"))

    def figure(self, name: str, value: float, unit: str, least: float = 0, most: float = 0) -> None:
        target = f">= {least:g}" if least else f"< {most:g}" if most else ""
        met = value >= least and (not most or value < most)
        self.add(Row(name, f"{value:,.2f} {unit}", target, ("met" if met else "short") if target else ""))


def write_checkpoint(setup: Setup) -> None:
    hidden, ffn, layers, heads = SHAPES[setup.shape]
    model, adapter = setup.folder / "model", setup.folder / "adapter"
    model.mkdir(parents=True)
    adapter.mkdir()
    generator = torch.Generator(setup.device).manual_seed(0)

    def normal(*size: int, deviation: float, mean: float = 0) -> torch.Tensor:
        return (torch.randn(size, generator=generator, device=setup.device) * deviation + mean).bfloat16().cpu()

    sizes = {f"self_attn.{name}_proj": (hidden, hidden) for name in "qkvo"}
    sizes |= {"mlp.gate_proj": (ffn, hidden), "mlp.up_proj": (ffn, hidden), "mlp.down_proj": (hidden, ffn)}
    weight_map: dict[str, str] = {}
    lora = {}

    def write_shard(name: str, tensors: dict[str, torch.Tensor]) -> None:
        save_file(tensors, model / name, {"format": "pt"})
        weight_map.update(dict.fromkeys(tensors, name))

    for layer in range(layers):
        prefix = f"model.layers.{layer}"
        norms = (f"{prefix}.{name}_layernorm.weight" for name in ("input", "post_attention"))
        tensors = {name: normal(hidden, deviation=0.1, mean=1) for name in norms}
        for name, (rows, columns) in sizes.items():
            tensors[f"{prefix}.{name}.weight"] = normal(rows, columns, deviation=columns**-0.5)
            lora[f"base_model.model.{prefix}.{name}.lora_A.weight"] = normal(RANK, columns, deviation=columns**-0.5)
            lora[f"base_model.model.{prefix}.{name}.lora_B.weight"] = normal(rows, RANK, deviation=0.5 * RANK**-0.5)
        write_shard(f"layer-{layer}.safetensors", tensors)
    ends = {
        "model.embed_tokens.weight": normal(VOCAB, hidden, deviation=1),
        "model.norm.weight": normal(hidden, deviation=0.1, mean=1),
        "lm_head.weight": normal(VOCAB, hidden, deviation=2 * hidden**-0.5),
    }
    write_shard("ends.safetensors", ends)
    save_file(lora, adapter / "adapter_model.safetensors")

    config = {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu", "vocab_size": VOCAB,
        "hidden_size": hidden, "intermediate_size": ffn, "num_hidden_layers": layers, "num_attention_heads": heads,
        "num_key_value_heads": heads, "max_position_embeddings": 16384, "rms_norm_eps": 1e-5, "rope_theta": 1000000,
        "bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": False, "torch_dtype": "bfloat16",
    }  # fmt: skip
    modules = [name.split(".")[1] for name in sizes]
    lora_config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": RANK, "lora_alpha": ALPHA}
    (model / "config.json").write_text(json.dumps(config))
    (model / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    (adapter / "adapter_config.json").write_text(json.dumps(lora_config | {"target_modules": modules}))
    write_tokenizer(model / "tokenizer.json")


def write_tokenizer(path: Path) -> None:
    """SentencePiece's form with no merges, so each character of a prompt is one token."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    pieces += [f"▁w{number}" for number in range(len(pieces), VOCAB)]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, [], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.save(str(path))


def random_tokens(count: int, seed: int) -> torch.Tensor:
    return torch.randint(3, VOCAB, (1, count), generator=torch.Generator().manual_seed(seed))


def load_peer(setup: Setup) -> Any:
    """transformers + PEFT with the adapter unmerged, as exLong runs it."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(setup.folder / "model", dtype=torch.bfloat16, device_map=setup.device)
    return PeftModel.from_pretrained(base, setup.folder / "adapter").eval()


def free_the_card() -> None:
    gc.collect()
    torch.cuda.empty_cache()
