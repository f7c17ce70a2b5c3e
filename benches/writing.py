"""How often the model alone writes a verified test, on libraries that its adapter never saw.

The control is the same scaffold on a checkpoint whose logits are all zero. Needs a JDK and Maven.
A run that was stopped goes on where it was; delete scores/ in the work folder to measure again.
"""

import argparse
import json
import random
import shutil
import struct
from pathlib import Path

import peers
from training_rows import Row, run_tool

# Each with whether Maven Central has its tests, from which a prompt may take a related one.
LIBRARIES = {
    "commons-cli:commons-cli:1.9.0": True,
    "org.apache.commons:commons-csv:1.10.0": True,
    "commons-codec:commons-codec:1.15": True,
    "org.apache.commons:commons-text:1.12.0": True,
    "org.apache.commons:commons-lang3:3.17.0": True,
    "com.google.code.gson:gson:2.10.1": False,
    "joda-time:joda-time:2.12.7": False,
}
GREEDY = ["--temperature", "0"]
# The model, and the flags. The first is the one that the others are compared with.
SETTINGS = {
    "adapter, greedy": ("adapter", GREEDY),
    "base, exLong's prompt, greedy": ("base", GREEDY),
    "base, brief prompt, greedy": ("brief", GREEDY),
    "uniform logits, one draw": ("uniform", ["--samples", "1"]),
    # Its prompt has no related test, so `method-only` would be `no-guard` again.
    "adapter, no-stack": ("adapter", [*GREEDY, "--context", "no-stack"]),
    "adapter, no-guard": ("adapter", [*GREEDY, "--context", "no-guard"]),
}
BRIEF = 'version = 1\n[settings]\nprompt_format = "chat"\nscaffold = true\nbrief = true\nprompt_tokens = 2048\n'
STAGES = ["broken", "compiles", "passes", "verified"]
RESAMPLES = 10_000


def write_uniform_model(folder: Path, preset: str) -> None:
    """One layer of zeros, with the preset's tokenizer."""
    source = peers.checkpoint(preset)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(source / name, folder)
    config = json.loads((source / "config.json").read_text())
    config |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps(config | {"num_attention_heads": 1, "num_key_value_heads": 1}))
    shapes = {"embed_tokens": [config["vocab_size"], 64], "norm": [64]}
    shapes |= {f"layers.0.{name}_layernorm": [64] for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": [64, 64] for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": [64, 64] for name in ("gate", "up", "down")}
    header, size = {}, 0
    for name, shape in shapes.items():
        end = size + 2 * shape[0] * (shape[1] if shape[1:] else 1)
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, end]}
        size = end
    encoded = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(encoded)) + encoded + bytes(size))


def model_flags(kind: str, adapter: str, work: Path) -> list[str]:
    if kind in ("adapter", "base"):
        return ["--model", "small", "--adapter", adapter if kind == "adapter" else "none"]
    folder = work / f"small-{kind}"
    if not folder.exists():
        folder.mkdir(parents=True)
        if kind == "uniform":
            write_uniform_model(folder, "small")
        else:
            for file in peers.checkpoint("small").iterdir():
                (folder / file.name).symlink_to(file)
        (folder / "exlong-gen.toml").write_text(BRIEF)
    return ["--model", str(folder)]


def with_interval(values: list[int]) -> str:
    """The mean in percent, and its 95% bootstrap interval."""
    draws = random.Random(0)
    means = sorted(100 * sum(draws.choices(values, k=len(values))) / len(values) for _ in range(RESAMPLES))
    return f"{100 * sum(values) / len(values):.0f} ({means[RESAMPLES // 40]:.0f} to {means[-RESAMPLES // 40]:.0f})"


def verified(scores: list[Row]) -> list[int]:
    return [int(score["status"] == "verified") for score in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("--adapter", default="small-java")
    parser.add_argument("--throws", type=int, default=60, help="from each library")
    parser.add_argument("--threads", type=int, default=peers.cores())
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES, metavar="GROUP:ARTIFACT:VERSION")
    arguments = parser.parse_args()
    work = arguments.work.resolve()

    print("| | throws | written | compile | pass | verified | ThrowCov % | points behind the first | by library |")
    print("|---|---|---|---|---|---|---|---|---|")
    first: list[int] = []
    for setting in arguments.settings:
        kind, flags = SETTINGS[setting]
        flags = [*flags, *model_flags(kind, arguments.adapter, work), "--throws", str(arguments.throws)]
        folder = work / "scores" / f"{setting.replace('adapter', Path(arguments.adapter).name)}, {arguments.throws}"
        scores, each = [], []
        for library in arguments.libraries:
            result, threads = folder / f"{library.replace(':', '-')}.jsonl", ["--threads", str(arguments.threads)]
            own = run_tool(library, work, flags + threads, result, LIBRARIES.get(library, False))
            each.append(f"{sum(verified(own))}/{len(own)}")
            scores += own
        counts = [sum(score["status"] in STAGES[stage:] for score in scores) for stage in range(len(STAGES))]
        behind = with_interval([a - b for a, b in zip(first, verified(scores), strict=True)]) if first else ""
        first = first or verified(scores)
        cells = [setting, len(scores), *counts, with_interval(verified(scores)), behind, " ".join(each)]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
