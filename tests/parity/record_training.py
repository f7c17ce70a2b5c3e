"""Records training.json: the gradients and losses of PyTorch and PEFT for each case of tests/it/train/parity.rs.

It also checks that PeftModel loads what `exlong-gen train` writes, and gets our validation loss from it.
Needs cargo, and `pip install torch transformers peft`.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from peft import PeftModel
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, get_cosine_schedule_with_warmup

HERE = Path(__file__).resolve().parent
STEPS = 20
IGNORED = -100


def write_inputs(folder: Path) -> dict[str, Any]:
    command = ["cargo", "test", "--quiet", "--test", "it", "--", "--ignored", "--exact", "train::parity::write_inputs"]
    subprocess.run(command, cwd=HERE, env={**os.environ, "PARITY_INPUTS": str(folder)}, check=True)
    manifest: dict[str, Any] = json.loads((folder / "manifest.json").read_text())
    return manifest


def load(model: str, adapter: str) -> PeftModel:
    """In evaluation mode, which turns dropout off."""
    base = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    return PeftModel.from_pretrained(base, adapter, is_trainable=True).eval()


def padded_batch(model: str, end: int) -> dict[str, torch.Tensor]:
    local = Path(model) / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(local) if local.exists() else hf_hub_download(model, "tokenizer.json"))
    columns: dict[str, list[torch.Tensor]] = {"input_ids": [], "labels": [], "attention_mask": []}
    for row in map(json.loads, Path("rows.jsonl").read_text().splitlines()):
        prompt = tokenizer.encode(row["instruction"]).ids
        whole = [*tokenizer.encode(row["instruction"] + row["output"]).ids, end]
        if whole[: len(prompt)] != prompt:
            raise SystemExit("a token spans the end of a prompt; change the row")
        columns["input_ids"].append(torch.tensor(whole))
        columns["labels"].append(torch.tensor([IGNORED] * len(prompt) + whole[len(prompt) :]))
        columns["attention_mask"].append(torch.ones(len(whole), dtype=torch.long))
    pad = torch.nn.utils.rnn.pad_sequence
    return {key: pad(rows, True, IGNORED if key == "labels" else 0) for key, rows in columns.items()}


def summary(name: str, gradient: torch.Tensor) -> list[float]:
    """Its size, its length and its part along a fixed direction, with B transposed as in our checkpoint."""
    values = (gradient.T if "lora_B" in name else gradient).double().flatten()
    along = values @ torch.arange(len(values), dtype=torch.float64).sin()
    return [len(values), *(float(f"{number:.7g}") for number in (values.norm(), along))]


def record(model: str, binary: str) -> dict[str, Any]:
    recipe, peer = tomllib.loads(Path("recipe.toml").read_text()), load(model, "start")
    batch = padded_batch(model, peer.get_base_model().config.eos_token_id)  # type: ignore[union-attr,arg-type]
    trained = {name: parameter for name, parameter in peer.named_parameters() if parameter.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), lr=recipe["learning_rate"], weight_decay=recipe["weight_decay"])
    schedule = get_cosine_schedule_with_warmup(optimiser, recipe["warmup_steps"], STEPS)
    seen: dict[str, Any] = {"loss": [], "gradient_norm": [], "learning_rate": []}
    for step in range(STEPS):
        loss = peer(**batch).loss
        loss.backward()
        if step == 0:
            seen["gradients"] = [summary(name, own.grad) for name, own in trained.items() if own.grad is not None]
        seen["loss"].append(loss.item())
        seen["gradient_norm"].append(torch.nn.utils.clip_grad_norm_(trained.values(), 1.0).item())
        seen["learning_rate"].append(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    seen["validation_loss"] = [seen["loss"][0], peer(**batch).loss.item()]

    flags = f"--config recipe.toml --adapter start --validation rows.jsonl --steps {STEPS} --precision f32 --json -q"
    command = [binary, "train", "rows.jsonl", "-o", "ours", "--model", model, "--threads", "1", *flags.split()]
    ours = json.loads(subprocess.check_output(command).splitlines()[-1])["validation_loss"]
    theirs = load(model, "ours")(**batch).loss.item()
    print(f"{model}: last loss {seen['validation_loss'][1]}; ours {ours}; our adapter in PeftModel {theirs}")
    if abs(ours - theirs) > 1e-4 * theirs:
        raise SystemExit("PeftModel gets another loss from our adapter than we do")
    return seen


def main() -> None:
    recorded = {}
    with tempfile.TemporaryDirectory() as folder:
        manifest = write_inputs(Path(folder))
        for case, model in manifest["models"].items():
            os.chdir(Path(folder) / case)
            recorded[case] = record(model, manifest["binary"])
        os.chdir(HERE)
    made_with = {package: version(package) for package in ("torch", "transformers", "peft")}
    text = json.dumps({"made_with": made_with, "cases": recorded})
    (HERE / "training.json").write_text(text.replace('], "', '],\n"').replace('}, "', '},\n"') + "\n")


if __name__ == "__main__":
    main()
