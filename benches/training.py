"""Training speed, peak memory and gradient error on the CPU, beside PyTorch and PEFT on the same rows and start.

Needs `pip install torch transformers peft`.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

ANSWER_TOKENS = 64
RANK = 8
RECIPE = f"rank = {RANK}\nalpha = 16\ndropout = 0\nbatch = 1\nclip = 0\nwarmup_steps = 0\n"


@dataclass(frozen=True)
class Job:
    folder: Path
    model: Path
    prompt: list[int]
    answer: list[int]
    steps: int
    threads: int


@dataclass(frozen=True)
class Figures:
    # Of the quickest step.
    seconds: float
    peak_bytes: int
    gradient: NDArray[np.float32]


def write_row(folder: Path, model: Path, tokens: int) -> tuple[list[int], list[int]]:
    """One row of Java, of which the model reads exactly `tokens`."""
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    ids = tokenizer.encode((peers.ROOT / "tests/data/guards/flow/Flow.java").read_text()).ids[:tokens]
    texts = [tokenizer.decode(part) for part in (ids[:-ANSWER_TOKENS], ids[-ANSWER_TOKENS:])]
    (folder / "rows.jsonl").write_text(json.dumps({"instruction": texts[0], "output": texts[1]}))
    prompt, answer = (tokenizer.encode(text).ids for text in texts)
    return prompt, [*answer, json.loads((model / "config.json").read_text())["eos_token_id"]]


def train(binary: Path, job: Job, output: str, *flags: str) -> tuple[float, int]:
    """The seconds of our quickest step, and the peak memory."""
    command = [str(binary), "train", "rows.jsonl", "-o", output, "--model", str(job.model), "--config", "recipe.toml"]
    command += ["--device", "cpu", "--threads", str(job.threads), "--json", "-q", *flags]
    with subprocess.Popen(command, cwd=job.folder, stdout=subprocess.PIPE) as process:
        steps = [json.loads(line) for line in process.stdout or []]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("exlong-gen train failed")
    return min(step["seconds"] for step in steps), usage.ru_maxrss * 1024


def ours(binary: Path, job: Job, precision: str) -> Figures:
    flags = ["--adapter", "start", "--precision", precision, "--steps"]
    seconds, peak = train(binary, job, f"{precision}-timed", *flags, str(job.steps))
    train(binary, job, precision, *flags, "1")
    # After one step, Adam's running mean is a tenth of the gradient.
    return Figures(seconds, peak, 10 * load_file(job.folder / precision / "checkpoint.safetensors")["gradient_mean"])


def theirs(job: Job, precision: str) -> Figures:
    """With fused attention, no recomputation, and logits for the answer alone, which is faster than PEFT's default."""
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(job.threads)
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    base = AutoModelForCausalLM.from_pretrained(job.model, dtype=dtype, attn_implementation="sdpa")
    model = PeftModel.from_pretrained(base, job.folder / "start", is_trainable=True).train()
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), lr=2e-4, weight_decay=0, fused=True)
    ids, times, gradients = torch.tensor([job.prompt + job.answer[:-1]]), [], []
    for _ in range(job.steps):
        started = time.perf_counter()
        optimiser.zero_grad()
        logits = model(input_ids=ids, logits_to_keep=len(job.answer), use_cache=False).logits[0]
        torch.autograd.backward(torch.nn.functional.cross_entropy(logits.float(), torch.tensor(job.answer)))
        optimiser.step()
        times.append(time.perf_counter() - started)
        found = [(name, own.grad) for name, own in trained.items() if own.grad is not None]
        gradients.append(torch.cat([(own.T if "lora_B" in name else own).flatten() for name, own in found]).numpy())
    return Figures(min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, gradients[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("--model", choices=peers.MODELS, default="small")
    parser.add_argument("--tokens", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--threads", type=int, default=peers.cores(), help="for both sides")
    parser.add_argument("--ours", nargs="*", default=["f32", "q8"], choices=["f32", "bf16", "q8", "q4"])
    parser.add_argument("--peer-bf16", action="store_true", help="slow unless the processor has bf16 instructions")
    arguments = parser.parse_args()
    binary, model = (arguments.binary or peers.build_ours()).resolve(), peers.checkpoint(arguments.model)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "recipe.toml").write_text(RECIPE)
        # A fresh B is zero, which leaves A no gradient to compare. So both sides start after a step on a shorter row.
        train(binary, Job(folder, model, *write_row(folder, model, 96), 1, arguments.threads), "start", "--steps", "1")
        job = Job(folder, model, *write_row(folder, model, arguments.tokens), arguments.steps, arguments.threads)
        sides = {}
        for precision in ["f32", "bf16"][: 1 + arguments.peer_bf16]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as own_process:
                sides[f"PyTorch + PEFT, {precision}"] = own_process.submit(theirs, job, precision).result()
        sides |= {f"ours, {precision}": ours(binary, job, precision) for precision in arguments.ours}

    peer, tokens = sides["PyTorch + PEFT, f32"], len(job.prompt) + len(job.answer) - 1
    print(f"{arguments.model}, {tokens} tokens, rank {RANK}, {job.threads} threads of {peers.processor()}")
    print("| | tokens/s | ratio | peak memory | gradient error |\n|---|---|---|---|---|")
    for name, side in sides.items():
        error = np.linalg.norm(side.gradient - peer.gradient) / np.linalg.norm(peer.gradient)
        speed = f"{tokens / side.seconds:.0f} | {peer.seconds / side.seconds:.2f}"
        print(f"| {name} | {speed} | {side.peak_bytes / 1e9:.1f} GB | {error:.2g} |")


if __name__ == "__main__":
    main()
