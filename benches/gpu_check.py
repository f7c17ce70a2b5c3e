"""Every check that needs a GPU, on seeded random weights of CodeLlama-7B's shape.

    python benches/gpu_check.py target/release/exlong-gen
    python benches/gpu_check.py target/release/exlong-gen --folder DIR --only racecheck decode

Each part runs on its own, and with --folder the checkpoint is made only once. The two parts that train need a
binary with the train-cuda feature. It needs torch, transformers and peft, no network, and 18 GB of disk. It exits 1
if a check fails; a speed below its target is reported, and is no failure. `--shape mini --device cpu` needs no GPU.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import gpu_training
import torch
from gpu_setup import RANK, SHAPES, VOCAB, Row, Setup, free_the_card, load_peer, random_tokens, write_checkpoint


def check_kernels(setup: Setup) -> None:
    done = setup.run("check-gpu", "--json")
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    failed = [finding for finding in findings if not finding["passed"]]
    passed = done.returncode == 0 and bool(findings)
    setup.check("kernels against their references", f"{len(failed)} of {len(findings)} differ", "0", passed)
    if not passed:
        print(*failed, done.stderr, sep="\n")


def check_with_sanitizer(tool: str, flags: str, setup: Setup) -> None:
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not sanitizer:
        setup.add(Row("compute-sanitizer", "not installed", verdict="skipped"))
        return
    # cuBLAS's own kernels are left out: checking them takes minutes.
    ours = "merge_lora|unpack|embed|add_norm|rope_|swiglu|gather_|copy_|product_|attend_|join_|sample|verify_"
    ours += "|expert_|choose_|sort_|scatter_|sum_|find_|narrow_"
    before = (sanitizer, "--tool", tool, "--error-exitcode", "9", "--kernel-name", f"regex=^({ours})")
    done = setup.run("check-gpu", "--heads", "128x1,64x3+", *flags.split(), before=before)
    summary = re.findall(r"SUMMARY: (.*)", done.stdout)
    setup.check(f"compute-sanitizer {tool}", "".join(summary), "0", done.returncode == 0 and bool(summary))
    if done.returncode:
        print(*[line for line in done.stdout.splitlines() if not line.endswith("ok")][:30], done.stderr, sep="\n")


def time_peer(setup: Setup) -> float:
    """Output tokens a second, one sample at a time."""
    prompt, answer, _ = setup.lengths
    peer, seconds = load_peer(setup), []
    # The first run warms it up.
    for seed in range(3):
        tokens, started = random_tokens(prompt, seed).to(setup.device), time.perf_counter()
        settings = {"do_sample": True, "temperature": 0.2, "min_new_tokens": answer, "max_new_tokens": answer}
        peer.generate(input_ids=tokens, attention_mask=torch.ones_like(tokens), pad_token_id=2, **settings).cpu()
        seconds.append(time.perf_counter() - started)
    return answer / min(seconds[1:])


def measure_ceilings(setup: Setup) -> None:
    def best_seconds(work: Any) -> float:
        times = []
        for _ in range(10):
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            work()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) / 1e3)
        return min(times)

    source = torch.randn(1 << 30, device="cuda")
    square = source[: 8192 * 8192].view(8192, 8192).bfloat16()
    setup.figure("ceiling: read", source.nbytes / best_seconds(source.sum) / 1e9, "GB/s")
    setup.figure("ceiling: bf16 product", 2 * 8192**3 / best_seconds(lambda: square @ square) / 1e12, "TFLOP/s")


def bench(setup: Setup, length: int, new: int, *args: object) -> tuple[dict[str, Any], str]:
    done = setup.run_model("bench", "--json", "--prompt-tokens", length, "--new-tokens", new, *args)
    return json.loads(done.stdout), done.stderr


def measure_one_sequence(setup: Setup) -> None:
    prompt, answer, _ = setup.lengths
    for mark in setup.folder.glob("cache/cuda/*.checked"):
        mark.unlink()
    single, log = bench(setup, prompt // 4, answer, "--precision", "bf16")
    setup.check("the fast kernels are in use", single["kernel"], "", not single["kernel"].endswith("plain"))
    if setup.device == "cuda":
        setup.figure("self-check on first use", float(re.findall(r"checked the .* in (\S+) s", log)[0]), "s", most=2)
        matrices, milliseconds = re.findall(r"into (\d+) matrices in (\S+) ms", log)[0]
        setup.figure(f"LoRA merge, r={RANK}, {matrices} matrices", float(milliseconds), "ms", most=100)
    setup.figure(f"decode, one sequence, after {prompt // 4} tokens", single["decode_tps"], "tok/s", least=180)
    long = bench(setup, prompt, answer, "--precision", "bf16", "--repeats", 5)[0]
    setup.figure(f"decode, one sequence, after {prompt} tokens", long["decode_tps"], "tok/s", least=180)
    setup.figure(f"prefill, {prompt} tokens", long["prefill_tps"], "tok/s", least=40_000)


def measure_quantised(precision: str, least: float, setup: Setup) -> None:
    """The first start at q4 rounds the weights on the CPU."""
    (prompt, answer, _), started = setup.lengths, time.perf_counter()
    report = bench(setup, prompt // 4, answer, "--precision", precision)[0]
    setup.figure(f"decode at {precision}, after {prompt // 4} tokens", report["decode_tps"], "tok/s", least=least)
    setup.figure(f"that run at {precision}, with loading", time.perf_counter() - started, "s")


def measure_many_prompts(precision: str, least: float, setup: Setup) -> None:
    prompt, answer, prompts = setup.lengths
    many = bench(setup, prompt, answer, "--precision", precision, "--prompts", prompts, "--repeats", 1)[0]
    name = f"{prompts} prompts at {precision}, {prompt} in, {answer} out"
    setup.figure(name, many["output_tps"], "tok/s", least=least)


def measure_against_peer(setup: Setup) -> None:
    prompt, answer, prompts = setup.lengths
    peer = time_peer(setup)
    free_the_card()
    setup.figure("transformers + PEFT, one sample at a time", peer, "tok/s")
    for count, least in [(prompts // 8, 30), (1, 0)]:
        ours = bench(setup, prompt, answer, "--precision", "bf16", "--prompts", count, "--samples", 5, "--repeats", 1)[
            0
        ]
        setup.figure(
            f"{count} x 5 samples, {ours['output_tps']:,.0f} tok/s", ours["output_tps"] / peer, "x", least=least
        )
    if setup.device == "cuda" and torch.cuda.is_available():
        measure_ceilings(setup)
        free_the_card()


def check_logits(setup: Setup) -> None:
    """Against the peer at f32. The peer's own error at bf16 shows what rounding costs on these weights."""
    decoded = 16
    tokens = random_tokens(setup.lengths[0] + 100 + decoded, 7)
    # Each bit fewer doubles the error of a weight.
    allowed = {"bf16": 1.5, "q8": 4, "q4": 25} | ({"fp8": 16} if setup.device == "cuda" else {})
    ours = {}
    for precision in allowed:
        path, ids = setup.folder / "logits", ",".join(map(str, tokens[0].tolist()))
        setup.run_model("logits", "--tokens", ids, "--decode", decoded, "--precision", precision, "-o", path)
        ours[precision] = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32).view(-1, VOCAB)

    def logits_of(model: Any) -> torch.Tensor:
        with torch.no_grad():
            return model(input_ids=tokens.to(setup.device), logits_to_keep=decoded + 1).logits[0].float().cpu()

    peer = load_peer(setup)
    rounded = logits_of(peer)
    exact = logits_of(peer.float())
    with peer.disable_adapter():
        unadapted = logits_of(peer)
    del peer
    free_the_card()

    def error(logits: torch.Tensor) -> float:
        return float(((logits - exact).norm(dim=1) / exact.norm(dim=1)).max())

    setup.add(Row("logits: error of transformers + PEFT at bf16", f"{error(rounded):.4f}"))
    setup.add(Row("logits: error if the adapter were left out", f"{error(unadapted):.4f}"))
    for precision, times in allowed.items():
        found, most = error(ours[precision]), times * error(rounded)
        setup.check(f"logits: our error at {precision}", f"{found:.4f}", f"< {most:.4f}", found < most)


def check_batch(setup: Setup) -> None:
    """Whole batches, with shared prefixes and drafts. Only a repeat of the same run is promised the same text."""
    prompt, answer, prompts = setup.lengths
    shared = "int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); } " * (prompt // 256 + 1)
    rows = [json.dumps({"prompt": f"{shared} case {number}:"}) + "\n" for number in range(prompts // 8 + 1)]
    (setup.folder / "in.jsonl").write_text("".join(rows))

    def generate(name: str, *args: object) -> list[Any]:
        output = setup.folder / f"{name}.jsonl"
        output.unlink(missing_ok=True)
        setup.run_model("batch", setup.folder / "in.jsonl", "-o", output, "--max-new-tokens", answer // 2, *args)
        return [sample for line in output.read_text().splitlines() for sample in json.loads(line)["outputs"]]

    first, again = generate("first", "--samples", 5), generate("again", "--samples", 5)
    same = sum(a == b for a, b in zip(first, again, strict=True))
    setup.check("batch: samples written", str(len(first)), str(5 * len(rows)), len(first) == 5 * len(rows))
    setup.add(Row("batch: samples equal in a repeated run", f"{same} of {len(first)}"))
    (setup.folder / "in.jsonl").write_text(rows[0])
    alone = sum(a == b for a, b in zip(first, generate("alone", "--samples", 5), strict=False))
    setup.add(Row("batch: samples equal when their prompt runs alone", f"{alone} of 5"))


def check_small_cards(setup: Setup) -> None:
    """Takes the card's memory, but for what a card of 12 GB or 8 GB has free beside a desktop."""
    for gigabytes, expected in [(12, "q8"), (8, "q4")]:
        spare = torch.cuda.mem_get_info()[0] - (gigabytes << 30) + (400 << 20)
        taken = torch.empty(max(spare, 0), dtype=torch.uint8, device="cuda")
        done = setup.run_model("bench", "--json", "--prompt-tokens", 3584, "--new-tokens", 512, "--repeats", 1)
        del taken
        free_the_card()
        precision = json.loads(done.stdout)["precision"]
        setup.check(f"3584 in, 512 out in {gigabytes} GB", precision, expected, precision == expected)


# These need a card.
CARD_PARTS: dict[str, Callable[[Setup], None]] = {
    "kernels": check_kernels,
    "memcheck": partial(check_with_sanitizer, "memcheck", "--precision bf16,fp8,q8,q4"),
    "synccheck": partial(check_with_sanitizer, "synccheck", "--precision bf16,fp8,q4"),
    "racecheck": partial(check_with_sanitizer, "racecheck", "--precision bf16,fp8,q4 --without-cublas"),
    "cards": check_small_cards,
    "fp8": partial(measure_many_prompts, "fp8", 2400),
}
PARTS: dict[str, Callable[[Setup], None]] = {
    **CARD_PARTS,
    "decode": measure_one_sequence,
    "q8": partial(measure_quantised, "q8", 370),
    "q4": partial(measure_quantised, "q4", 600),
    "prompts": partial(measure_many_prompts, "bf16", 0),
    "peer": measure_against_peer,
    "logits": check_logits,
    "batch": check_batch,
    "train-losses": gpu_training.check_losses,
    "train-speed": gpu_training.measure_speed,
}
WITHOUT_CHECKPOINT = {"kernels", "memcheck", "synccheck", "racecheck", "train-losses"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--shape", choices=SHAPES, default="7b")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--folder", type=Path, help="keeps the generated checkpoint here, for later runs")
    parser.add_argument("--json", type=Path, help="also writes the rows to this file")
    args = parser.parse_args()
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1", TRANSFORMERS_VERBOSITY="error")

    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as temporary:
        setup = Setup(args.binary.resolve(), args.folder or Path(temporary), args.device, args.shape)
        if not (setup.folder / "model").exists() and set(args.only) - WITHOUT_CHECKPOINT:
            write_checkpoint(setup)
            free_the_card()
        for part in args.only:
            if args.device == "cuda" or part not in CARD_PARTS:
                PARTS[part](setup)
    setup.figure("all of this", time.perf_counter() - started, "s")
    if args.json:
        args.json.write_text(json.dumps([asdict(row) for row in setup.rows], indent=1))
    sys.exit(any(row.verdict == "FAILED" for row in setup.rows))


if __name__ == "__main__":
    main()
