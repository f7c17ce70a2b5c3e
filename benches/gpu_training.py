"""The checks of `train` on a GPU: its losses against the CPU's, and its speed beside PEFT's."""

import json
import random
import shutil
import string
import time
from dataclasses import replace
from typing import Any

import torch
from gpu_setup import ALPHA, RANK, Setup, free_the_card, load_peer, random_tokens, write_checkpoint

ANSWER_TOKENS = 64
LOSS_STEPS, TIMED_STEPS = 10, 4


def train(setup: Setup, device: str, precision: str, tokens: int, steps: int, **variables: str) -> list[Any]:
    """The record of each step. The rows have about so many tokens, and there is one a step."""
    letters = "".join(random.Random(0).choices(string.ascii_letters, k=3 * tokens))
    texts = [letters[start : start + tokens - 3] for start in range(0, len(letters), tokens)]
    rows = [{"instruction": text[:-ANSWER_TOKENS], "output": text[-ANSWER_TOKENS:]} for text in texts]
    data, recipe, output = (setup.folder / name for name in ("rows.jsonl", "recipe.toml", "trained"))
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    recipe.write_text(f"rank = {RANK}\nalpha = {ALPHA}\ndropout = 0\nbatch = 1\nwarmup_steps = 0\nsteps = {steps}\n")
    shutil.rmtree(output, ignore_errors=True)
    model = ["--model", setup.folder / "model", "--adapter", setup.folder / "adapter"]
    flags = ["--config", recipe, "--device", device, "--precision", precision, "--json"]
    done = setup.run("train", data, "-o", output, *model, *flags, before=(), **variables)
    if done.returncode:
        setup.check(f"train on {device}", done.stderr.strip(), "", passed=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def check_losses(setup: Setup) -> None:
    """On the small shape, which the CPU can follow. With no card, the GPU's trainer runs on the CPU."""
    small = replace(setup, folder=setup.folder / "mini", shape="mini")
    if not small.folder.exists():
        write_checkpoint(small)
    expected = train(small, "cpu", "f32", 128, LOSS_STEPS)
    for precision, most in [("f32", 1e-3), ("bf16", 2e-2)]:
        variables = {"EXLONG_GEN_BACKEND": "reference"} if setup.device == "cpu" else {}
        found = train(small, setup.device, precision, 128, LOSS_STEPS, **variables)
        if len(found) == len(expected) == LOSS_STEPS:
            error = max(abs(own["loss"] / other["loss"] - 1) for own, other in zip(found, expected, strict=True))
            setup.check(
                f"train: {LOSS_STEPS} losses at {precision}, against the CPU's",
                f"{error:.2g}",
                f"< {most}",
                error < most,
            )
        else:
            setup.check(f"train: steps at {precision}", str(len(found)), str(LOSS_STEPS), passed=False)


def time_peer(setup: Setup, tokens: int) -> float:
    """The seconds of its quickest step, with fused attention, no recomputation, and logits for the answer alone."""
    model = load_peer(setup).train()
    trained = [parameter.requires_grad_() for name, parameter in model.named_parameters() if "lora_" in name]
    optimiser, seconds = torch.optim.AdamW(trained, lr=2e-4, weight_decay=0, fused=True), []
    for step in range(TIMED_STEPS):
        ids, started = random_tokens(tokens + 1, step).to(setup.device), time.perf_counter()
        optimiser.zero_grad()
        logits = model(input_ids=ids[:, :-1], logits_to_keep=ANSWER_TOKENS, use_cache=False).logits[0]
        torch.autograd.backward(torch.nn.functional.cross_entropy(logits.float(), ids[0, -ANSWER_TOKENS:]))
        optimiser.step()
        # Waits for the card.
        trained[0].sum().item()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def measure_speed(setup: Setup) -> None:
    """Both sides at bf16, by their quickest step."""
    tokens = max(setup.lengths[0] // 2, 2 * ANSWER_TOKENS)
    if steps := train(setup, setup.device, "bf16", tokens, TIMED_STEPS):
        ours, peer = tokens / min(step["seconds"] for step in steps), tokens / time_peer(setup, tokens)
        free_the_card()
        setup.figure(f"train, rows of {tokens} tokens", ours, "tok/s")
        setup.figure(f"that, against PEFT's {peer:,.0f} tok/s", ours / peer, "x")
