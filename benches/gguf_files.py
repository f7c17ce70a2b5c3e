"""Runs the same GGUF files here and in natively built llama.cpp: their perplexity, or their speed and peak memory.

Needs what peers.py needs, and Maven.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any

import job_sides
import peers
import perplexity
import random_experts

WINDOW = 512
NEW_TOKENS = 64
# llama-perplexity predicts the tokens after this many of each window.
UNSCORED = WINDOW // 2 + 1


def measured(*command: str | Path | int) -> tuple[Any, int]:
    """What a command prints, as JSON, and its peak memory in MB."""
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read() if process.stdout else b""
    peak = job_sides.peak_mb(process)
    return json.loads(output), peak


def bench(sides: peers.Peers, file: Path, *flags: str | Path | int) -> tuple[Any, int]:
    """Our side, at its default precision."""
    options = f"--json --device cpu --threads {sides.threads} --prompt-tokens {WINDOW}".split()
    return measured(sides.binary, "bench", "--model", file, *options, *flags)


def compare_perplexity(sides: peers.Peers, file: Path, passages: int) -> str:
    """Both sides predict the second half of each whole window."""
    text = perplexity.java_text(sides.work, passages)
    flags = f"-c {WINDOW} -b {WINDOW} -t {sides.threads} --no-escape --no-warmup".split()
    command = [str(sides.tool("llama-perplexity")), "-m", str(file), "-f", str(text), *flags]
    log = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, errors="replace")
    running = re.findall(r"\[\d+\](\d+\.\d+),", log)
    theirs, tokens = float(running[-1]), len(running) * (WINDOW - UNSCORED)
    report, _ = bench(sides, file, "--perplexity", text, "--unscored", UNSCORED)
    ours = math.exp(sum(report["windows"][: len(running)]) / tokens)
    return f"{tokens} | {ours:.4f} | {theirs:.4f} | {ours / theirs - 1:+.2%}"


def compare_speed(sides: peers.Peers, file: Path, rounds: int) -> str:
    """The sides take turns. llama.cpp gets the better of its two kinds of attention for each figure."""
    # The first start packs the weights.
    bench(sides, file, "--new-tokens", 1, "--repeats", 1)
    turns = []
    for _ in range(rounds):
        ours, our_peak = bench(sides, file, "--new-tokens", NEW_TOKENS + 1, "--repeats", 1)
        llama = [str(sides.tool("llama-bench")), "-m", str(file), "-t", str(sides.threads), "-r", "1", "-o", "json"]
        llama += ["-fa", "0,1", "--no-warmup"]
        # A short prompt stands in for its warm-up.
        prefill, their_peak = measured(*llama, "-p", f"8,{WINDOW}", "-n", 0)
        decode, _ = measured(*llama, "-p", 0, "-n", NEW_TOKENS, "-d", WINDOW)
        best = [max(run["avg_ts"] for run in runs if run["n_prompt"] != 8) for runs in (prefill, decode)]
        turns.append([ours["prefill_tps"], best[0], ours["decode_tps"], best[1], our_peak, their_peak])
    medians = [statistics.median(figures) for figures in zip(*turns, strict=True)]
    pairs = zip(medians[::2], medians[1::2], strict=True)
    return " | ".join(f"{ours:.0f} / {theirs:.0f} = {ours / theirs:.2f}" for ours, theirs in pairs)


def main() -> None:
    """Prints a table with a row for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["perplexity", "speed"])
    parser.add_argument("files", nargs="+", help="PRESET:TYPE, such as small:q4_k_m; or experts, for random weights")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--passages", type=int, default=8, help="of Java source, for perplexity")
    peers.add_arguments(parser)
    arguments = parser.parse_args()
    sides, is_speed = peers.Peers.from_arguments(arguments), arguments.what == "speed"
    files = [
        random_experts.write(sides) if name == "experts" else sides.gguf(*name.split(":")) for name in arguments.files
    ]
    columns = "prefill | decode | peak MB" if is_speed else "tokens | ours | llama.cpp | difference"
    print(f"{peers.processor()}, {sides.threads} threads; ours / llama.cpp's\n\n| file | {columns} |")
    print("|---" * (columns.count("|") + 2) + "|")
    for file in files:
        row = (
            compare_speed(sides, file, arguments.rounds)
            if is_speed
            else compare_perplexity(sides, file, arguments.passages)
        )
        print(f"| {file.stem} | {row} |", flush=True)


if __name__ == "__main__":
    main()
