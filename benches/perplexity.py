"""Measures what each precision costs against f32, as perplexity on Java source, beside llama.cpp's Q4_K_M.

The text is one passage from each of several files of Commons Lang, which Maven fetches from Maven Central.
We run llama.cpp's file with its exact weights. With --adapter-rows it measures how much of the built-in adapter's gain
in loss each precision keeps. Needs what peers.py needs.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import zipfile
from pathlib import Path
from typing import Any

import maven
import peers

LIBRARY = "org.apache.commons:commons-lang3:3.17.0"
PASSAGE_CHARACTERS = 3000
WINDOW_TOKENS = 1024


def java_text(work: Path, passages: int) -> Path:
    """Code without its block comments, from files spread evenly through the library."""
    with zipfile.ZipFile(maven.jar(LIBRARY, work, "sources")) as archive:
        sources = [archive.read(name).decode() for name in sorted(archive.namelist()) if name.endswith(".java")]
    code = [re.sub(r"[ \t]*/\*.*?\*/\s*?\n", "", source, flags=re.DOTALL) for source in sources]
    long_enough = [text[:PASSAGE_CHARACTERS] for text in code if len(text) >= PASSAGE_CHARACTERS]
    path = work / "perplexity.txt"
    path.write_text("\n".join(long_enough[:: max(1, len(long_enough) // passages)][:passages]), encoding="utf-8")
    return path


def bench(binary: Path, model: str | Path, precision: str, *flags: str | Path) -> tuple[dict[str, Any], str]:
    """One run, and the size of its weights."""
    command = [binary, "bench", "--json", "-v", "--device", "cpu", "--model", model, "--precision", precision, *flags]
    ran = subprocess.run(command, check=True, capture_output=True, text=True)
    packed = Path(re.findall(r"mapped (.*\.packed)", ran.stderr)[-1])
    return json.loads(ran.stdout), f"{packed.stat().st_size / 1e6:.0f}"


def standard_error(ours: list[float], theirs: list[float]) -> float:
    """Of the sum of the differences."""
    differences = [own - other for own, other in zip(ours, theirs, strict=True)]
    return statistics.stdev(differences) * math.sqrt(len(differences)) if differences[1:] else math.nan


def compare_perplexity(sides: peers.Peers, model: str, precisions: list[str], text: Path) -> None:
    """The first precision is the reference."""
    flags: list[str | Path] = ["--perplexity", text, "--prompt-tokens", str(WINDOW_TOKENS), "--adapter", "none"]
    reference: dict[str, Any] = {}
    for precision in precisions:
        if precision.startswith("Q"):
            file = sides.gguf(model, precision.lower())
            report, size = bench(sides.binary, file, "auto", *flags)[0], f"{file.stat().st_size / 1e6:.0f}"
        else:
            report, size = bench(sides.binary, model, precision, *flags)
        reference = reference or report
        error = standard_error(report["windows"], reference["windows"]) / report["tokens"]
        change = f"{report['perplexity'] / reference['perplexity'] - 1:+.2%} ± {error:.2%}"
        print(
            f"| {model} | {precision} | {size} | {report['tokens']} | {report['perplexity']:.4f} | {change} |",
            flush=True,
        )


def compare_gain(sides: peers.Peers, precisions: list[str], rows: Path) -> None:
    """Each loss with the adapter is held against the base model's at the first precision."""
    base = bench(sides.binary, "small", precisions[0], "--loss", rows, "--adapter", "none")[0]
    print(f"{len(base['rows'])} rows, {base['tokens']} tokens; without the adapter the loss is {base['loss']:.4f}\n")
    print("| precision | loss | share of the gain, ± standard error over rows |\n|---|---|---|")
    reference: dict[str, Any] = {}
    for precision in (name for name in precisions if not name.startswith("Q")):
        report = bench(sides.binary, "small", precision, "--loss", rows, "--adapter", "small-java")[0]
        reference = reference or report
        gain, error = base["loss"] - reference["loss"], standard_error(report["rows"], reference["rows"])
        share = f"{(base['loss'] - report['loss']) / gain:.1%} ± {error / report['tokens'] / gain:.1%}"
        print(f"| {precision} | {report['loss']:.4f} | {share} |", flush=True)


def main() -> None:
    """Prints a table with a row for each model and precision."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["tiny", "small"], choices=list(peers.MODELS))
    parser.add_argument(
        "--precisions", nargs="+", default=["f32", "bf16", "q8", "q4", "Q4_K_M"], help="in capitals, llama.cpp's"
    )
    parser.add_argument("--passages", type=int, default=16, help=f"of {PASSAGE_CHARACTERS} characters each")
    parser.add_argument("--adapter-rows", type=Path, help="held-out rows, such as adapter.py's validation.jsonl")
    peers.add_arguments(parser)
    arguments = parser.parse_args()
    sides = peers.Peers.from_arguments(arguments)
    if arguments.adapter_rows:
        compare_gain(sides, arguments.precisions, arguments.adapter_rows)
        return
    text = java_text(sides.work, arguments.passages)
    print("| model | precision | MB | tokens | perplexity | against the first, ± standard error over windows |")
    print("|---|---|---|---|---|---|")
    for model in arguments.models:
        compare_perplexity(sides, model, arguments.precisions, text)


if __name__ == "__main__":
    main()
