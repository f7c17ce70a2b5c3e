"""Rebuilds the rows of models/small-java from Maven Central, and trains it on them.

Needs a JDK, Maven and `pip install huggingface_hub numpy safetensors`. A run that was stopped goes on where it was.
"""

import argparse
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import peers
from drills import Row, drill
from safetensors.numpy import load_file, save_file

# Each with the licence that its POM, or the POM's parent, gives.
TRAINING = {
    "org.apache.commons:commons-math3:3.6.1": "Apache-2.0",
    "commons-io:commons-io:2.16.1": "Apache-2.0",
    "org.apache.commons:commons-collections4:4.4": "Apache-2.0",
    "org.threeten:threeten-extra:1.8.0": "BSD-3-Clause",
    "com.google.zxing:core:3.5.3": "Apache-2.0",
    "com.fasterxml.jackson.core:jackson-core:2.13.5": "Apache-2.0",
    "org.la4j:la4j:0.6.0": "Apache-2.0",
    "org.ow2.asm:asm:9.7": "BSD-3-Clause",
    "com.eclipsesource.minimal-json:minimal-json:0.9.5": "MIT",
    "org.pcollections:pcollections:4.0.2": "MIT",
    "ch.obermuhlner:big-math:2.3.2": "MIT",
    "net.lingala.zip4j:zip4j:2.11.5": "Apache-2.0",
    "org.jodd:jodd-util:6.2.2": "BSD-2-Clause",
    "org.apache.lucene:lucene-core:7.7.3": "Apache-2.0",
    "org.antlr:antlr4-runtime:4.13.1": "BSD-3-Clause",
    "org.mongodb:bson:3.12.14": "Apache-2.0",
    "org.roaringbitmap:RoaringBitmap:0.6.66": "Apache-2.0",
    "org.jheaps:jheaps:0.14": "Apache-2.0",
    "com.twelvemonkeys.common:common-lang:3.10.1": "BSD",
    "com.github.haifengl:smile-math:1.5.3": "Apache-2.0",
}
# For the validation loss, and for every choice of a setting.
VALIDATION = [
    "org.yaml:snakeyaml:1.33",
    "net.sf.jopt-simple:jopt-simple:5.0.4",
    "org.json:json:20240303",
    "org.hdrhistogram:HdrHistogram:2.2.2",
]
THROWS_EACH = 400
VALIDATION_ROWS_EACH = 12
# Rows of one library whose answers differ only in their names teach little more than a few of them do.
MOST_ALIKE = 4


def varied(rows: list[Row]) -> list[Row]:
    seen: Counter[str] = Counter()
    kept = []
    for row in rows:
        shape = re.sub(r"\b(?!null\b)[A-Za-z_][\w.]*", "x", row["output"])
        seen[shape] += 1
        if seen[shape] <= MOST_ALIKE:
            kept.append(row)
    return kept


def write_rows(path: Path, rows: list[Row]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def ship(trained: Path, shipped: Path) -> None:
    """In f16, at half the size."""
    shipped.mkdir(exist_ok=True)
    for name in ("adapter_config.json", "exlong-gen.toml"):
        shutil.copy(trained / name, shipped)
    tensors = load_file(trained / "adapter_model.safetensors")
    halves = {name: values.astype("float16") for name, values in tensors.items()}
    save_file(halves, shipped / "adapter_model.safetensors", {"format": "pt"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("--rows-only", action="store_true")
    arguments = parser.parse_args()
    binary, work = (arguments.binary or peers.build_ours()).resolve(), arguments.work.resolve()

    def rows_of(library: str) -> list[Row]:
        found = work / "rows" / f"{library.replace(':', '-')}.jsonl"
        return varied(drill(binary, library, work, ["--throws", str(THROWS_EACH)], found))

    training = []
    print("| library | licence | rows |\n|---|---|---|")
    for library, licence in TRAINING.items():
        rows = rows_of(library)
        print(f"| {library} | {licence} | {len(rows)} |", flush=True)
        training += rows
    files = [work / "training.jsonl", work / "validation.jsonl"]
    write_rows(files[0], training)
    write_rows(files[1], [row for library in VALIDATION for row in rows_of(library)[:VALIDATION_ROWS_EACH]])
    if not arguments.rows_only:
        settings: list[str | Path] = ["--model", "small", "--config", peers.ROOT / "configs/train/small.toml"]
        peers.run(binary, "train", files[0], "--validation", files[1], "-o", work / "small-java", *settings)
        ship(work / "small-java", peers.ROOT / "models/small-java")


if __name__ == "__main__":
    main()
