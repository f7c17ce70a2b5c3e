"""Rebuilds the rows of models/small-java from Maven Central, and trains it on them.

Needs a JDK, Maven and `pip install huggingface_hub numpy safetensors`. A run that was stopped goes on where it was.
"""

import argparse
import json
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import peers
from safetensors.numpy import load_file, save_file
from training_rows import MADE_UP, Row, run_tool

CARD = peers.ROOT / "models/small-java"
# For the validation loss, and for every choice of a setting.
VALIDATION = [
    "org.yaml:snakeyaml:1.33",
    "net.sf.jopt-simple:jopt-simple:5.0.4",
    "org.json:json:20240303",
    "org.hdrhistogram:HdrHistogram:2.2.2",
    "org.joda:joda-money:1.0.4",
    "com.github.zafarkhaja:java-semver:0.9.0",
    "org.tukaani:xz:1.9",
]
THROWS_EACH = 400
VALIDATION_THROWS_EACH = 30
# Rows that differ only in their names teach little more than a few of them do: so many from a library, and in all.
MOST_ALIKE = (3, 24)
COMMENT = re.compile(r"// (?:throws when|choose \w+ so that) (.*)")
VALUE = re.compile(r"""\"(?:[^"\\]|\\.)*"|'.+?'|(?<!\w)-?\d[\d.]*|\b(?:null|true|false|Piped|\w+_VALUE)""")
LITERAL = re.compile(
    r"""\"(?:[^"\\]|\\.)*"|'.+?'|(?<!\w)-?\d[\d.]*[Lf]?|\b(?:true|false|\w+\.(?:M.._VALUE|NaN|\w+_INFINITY))"""
)
PLAIN = {"1", "1.0", '"a"', "'a'", "true"}


def shape(row: Row) -> tuple[frozenset[str], frozenset[str]]:
    """Its conditions without their names, and its values that are not the plainest."""
    conditions = COMMENT.findall(row["instruction"] + row["output"])
    nameless = (re.sub(r"\b(?!null\b)[A-Za-z_]\w*\b(?!\()", "x", condition) for condition in conditions)
    return frozenset(nameless), frozenset(VALUE.findall(COMMENT.sub("", row["output"]))) - PLAIN


def varied(rows: list[Row]) -> list[Row]:
    seen: Counter[object] = Counter()
    kept = []
    for row in random.Random(0).sample(rows, len(rows)):
        keys = [(row["project_name"], shape(row)), shape(row)]
        if all(seen[key] < most for key, most in zip(keys, MOST_ALIKE, strict=True)):
            seen.update(keys)
            kept.append(row)
    return kept


def with_one_structure(row: Row) -> Row:
    """Keeps the alternatives that differ only in literals, so that any needless constructor or call is a mistake."""
    own = LITERAL.sub("", row["output"])
    return row | {"alternatives": [other for other in row.get("alternatives", []) if LITERAL.sub("", other) == own]}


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

    def rows_of(libraries: list[str], throws: int) -> list[Row]:
        found = {library: work / "rows" / f"{library.replace(':', '-')}.jsonl" for library in libraries}
        return [row for own, file in found.items() for row in run_tool(own, work, ["--throws", str(throws)], file)]

    libraries = [line.split("\t")[0] for line in (CARD / "libraries.tsv").read_text().splitlines()[1:]]
    training = varied(rows_of(libraries, THROWS_EACH) + rows_of([MADE_UP], 10_000))
    print(
        *(f"{name}: {count} rows" for name, count in Counter(row["project_name"] for row in training).items()), sep="\n"
    )
    validation = work / "validation.jsonl"
    write_rows(validation, rows_of(VALIDATION, VALIDATION_THROWS_EACH))
    start: str | Path = "none"
    for recipe, rows in [("small", training), ("small-finish", [with_one_structure(row) for row in training])]:
        write_rows(work / f"{recipe}.jsonl", rows)
        if not arguments.rows_only:
            config, trained = peers.ROOT / f"configs/train/{recipe}.toml", work / f"{recipe}-adapter"
            flags: list[str | Path] = ["--model", "small", "--adapter", start, "--config", config, "-o", trained]
            peers.run(binary, "train", work / f"{recipe}.jsonl", "--validation", validation, *flags)
            start = trained
    if not arguments.rows_only:
        ship(Path(start), CARD)


if __name__ == "__main__":
    main()
