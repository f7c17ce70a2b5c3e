"""How many of a library's throw statements `suite` gives a verified test, once its own exceptional tests are removed.

Maven's own test run confirms each result, on a copy in which every new test also checks where its exception was
thrown. Only plain throws are counted, as exLong counts them. Needs Linux, Git, a JDK of at least 17, and
Maven.
"""

import argparse
import re
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import peers
import stripped
from stripped import Result, Source

LIBRARIES = [
    "commons-cli:commons-cli:1.9.0",
    "org.apache.commons:commons-csv:1.12.0",
    "commons-codec:commons-codec:1.17.1",
    "org.apache.commons:commons-text:1.12.0",
]
# These publish no jar of test sources.
NAMED = {
    "gson": Source("com.google.code.gson:gson:2.11.0", ("module-info.java",), pom=stripped.HERE / "gson.xml"),
    "jsoup": Source("org.jsoup:jsoup:1.18.1", ("module-info.java",), pom=stripped.HERE / "jsoup.xml"),
}
SECONDS_PER_TARGET = 10
# Up to the lambda, in JUnit's, TestNG's and AssertJ's assertions. Truth has none of its own, and uses JUnit's.
ASSERTION = r"(?:(?:assert|expect)Throws\w*\(\s*[\w.]+,|(?:\w*ThrownBy|catchThrowable\w*|assertThatCode)\()\s*"
BRACKET = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[()]""")
COLUMNS = ["throws", "tested before", "solver", "model", "repair", "verified", "false", "failing tests", "seconds"]


def with_witness(text: str, test: str, places: list[str]) -> str:
    """The file, with the asserted call of one test made through Witness."""
    name = re.findall(r"void (\w+)\(", test)[0]
    found = re.search(rf"void {name}\((?:(?!@Test).)*?{ASSERTION}", text, flags=re.DOTALL)
    if not found:
        return text
    depth = 0
    for bracket in BRACKET.finditer(text, found.end()):
        depth += {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth < 0:
            start, end = found.end(), bracket.start()
            return f'{text[:start]}() -> witness.Witness.run("{" ".join(places)}", {text[start:end]}){text[end:]}'
    return text


def confirm(root: Path, verified: list[Result], throws: int) -> tuple[int, int]:
    """How many verified tests Maven does not bear out, and how many tests fail in all."""
    copy = root.with_name(root.name + "-witnessed")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(root, copy)
    if stripped.rewrite("mark-throws", copy / "src/main/java") != throws:
        raise SystemExit(f"javac counts other throws in {root} than we do")
    (copy / "src/test/java/witness").mkdir()
    shutil.copy(stripped.HERE / "Witness.java", copy / "src/test/java/witness")
    places = defaultdict(list)
    for row in verified:
        places[row["test_file"], row["test"]].append(f"{Path(row['file']).name}:{row['line']}")
    for (file, test), own in places.items():
        text = (copy / file).read_text("latin-1")
        if (changed := with_witness(text, test, own)) == text:
            raise SystemExit(f"{file} lacks this test, or its assertion:\n{test}")
        (copy / file).write_text(changed, "latin-1")

    names = [Path(row["test_file"]).stem + "." + re.findall(r"void (\w+)\(", row["test"])[0] for row in verified]
    witnessed = stripped.run_tests(copy, "-Dtest=" + ",".join({name.replace(".", "#") for name in names}))
    as_written = stripped.run_tests(root)
    # A class's own checks may object to running only some of its tests.
    witnessed = [case for case in witnessed if case.name in names]
    failed = [case for case in witnessed + as_written if case.failure]
    for case in failed:
        print(f"{case.name}: {case.failure}", file=sys.stderr)
    borne_out = {case.name for case in witnessed} & {case.name for case in as_written}
    borne_out -= {case.name for case in failed}
    return sum(name not in borne_out for name in names), sum(bool(case.failure) for case in as_written)


def measure(binary: Path, pristine: Path, arguments: argparse.Namespace) -> Counter[str]:
    root = pristine.parent.parent / arguments.strategy / pristine.name
    targets = stripped.targets(binary, pristine)
    if not arguments.only_confirm:
        flags = ["--model", arguments.model, "--strategy", arguments.strategy, "--shard", arguments.shard]
        stripped.write_suite(binary, pristine, root, *flags, "--time-limit", str(SECONDS_PER_TARGET * len(targets)))
    rows, seconds = stripped.results(root)
    rows = [row for row in rows if row["kind"] == "throw"]

    verified = [row for row in rows if row["status"] == "verified"]
    counts = Counter(row["origin"] for row in verified)
    counts.update(throws=len(rows), verified=len(verified), seconds=seconds)
    counts["tested before"] = sum(row.get("reason_code") == "already_tested" for row in rows)
    if verified and not arguments.no_confirm:
        counts["false"], counts["failing tests"] = confirm(
            root, verified, sum(row["kind"] == "throw" for row in targets)
        )
    return counts


def print_row(name: str, counts: Counter[str], is_confirmed: bool) -> None:
    """A line of the table."""
    cells = {column: str(counts[column]) for column in COLUMNS}
    cells["verified"] += f" ({counts['verified'] / max(counts['throws'], 1):.0%})"
    if not is_confirmed:
        cells |= {"false": "?", "failing tests": "?"}
    print(f"| {name} |", " | ".join(cells.values()), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("--model", default="small")
    parser.add_argument("--strategy", choices=["fast", "best", "model", "solver"], default="fast")
    parser.add_argument("--shard", default="0/1", metavar="I/N", help="a fixed sample of the source files")
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES, metavar="GROUP:ARTIFACT:VERSION|gson|jsoup")
    stages = parser.add_mutually_exclusive_group()
    stages.add_argument("--no-confirm", action="store_true", help="stop before Maven's run")
    stages.add_argument("--only-confirm", action="store_true", help="go on from a run that stopped there")
    arguments = parser.parse_args()
    binary, work = (arguments.binary or peers.build_ours()).resolve(), arguments.work.resolve()

    print(f"{peers.processor()}, {peers.cores()} cores\n\n| |", " | ".join(COLUMNS), "|")
    print("|---" * (1 + len(COLUMNS)) + "|")
    total: Counter[str] = Counter()
    for library in arguments.libraries:
        source = NAMED.get(library) or Source(library)
        counts = measure(binary, stripped.project(source, work), arguments)
        print_row(source.origin.split(":", 1)[1].replace(":", " "), counts, not arguments.no_confirm)
        total.update(counts)
    print_row("all", total, not arguments.no_confirm)
    sys.exit(1 if total["false"] or total["failing tests"] else 0)


if __name__ == "__main__":
    main()
