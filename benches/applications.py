"""How many exceptional paths of applications `suite` lists and gives a verified test, once their own are removed.

The paths are counted apart, by CountPaths.java. Those that the product does not list go to `unlisted.txt`, and a random
sample of the new tests to `review.md`. Needs Linux, Git, a JDK of at least 17, and Maven.
"""

import argparse
import random
import re
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import peers
import stripped
from stripped import Result, Source

# Its published POM says neither how it is compiled, tested nor formatted.
SDK_DEPENDENCIES = """<dependency><groupId>org.springframework.boot</groupId>
  <artifactId>spring-boot-starter-test</artifactId><version>3.3.7</version><scope>test</scope></dependency>
<dependency><groupId>org.wiremock</groupId>
  <artifactId>wiremock-standalone</artifactId><version>3.9.1</version><scope>test</scope></dependency>
</dependencies>"""
SDK_BUILD = """<build><plugins>
  <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.11.0</version>
    <configuration><release>17</release><parameters>true</parameters></configuration></plugin>
  <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version></plugin>
  <plugin><groupId>com.diffplug.spotless</groupId><artifactId>spotless-maven-plugin</artifactId><version>2.43.0</version>
    <configuration><java><googleJavaFormat><version>1.22.0</version></googleJavaFormat></java></configuration>
    <executions><execution><goals><goal>check</goal></goals></execution></executions></plugin>
</plugins></build></project>"""
APPLICATIONS = [
    Source("org.apache.hadoop:hadoop-kms:3.4.1", without=("TestKMS.java", "TestKMSWithZK.java", "KMSBenchmark.java")),
    Source("org.apache.hadoop:hadoop-yarn-server-web-proxy:3.4.1", without=("TestSecureAmFilter.java",)),
    Source(
        "io.camunda:spring-boot-starter-camunda-sdk:8.6.7",
        pom_edits=(("</dependencies>", SDK_DEPENDENCIES), ("<build>.*</project>", SDK_BUILD)),
        formatting=("spotless:apply",),
        checking=("spotless:check",),
    ),
    Source("de.codecentric:spring-boot-admin-server:3.5.5", pom=stripped.HERE / "spring-boot-admin.xml"),
]
LIBRARIES = [
    Source(
        "org.camunda.bpm:camunda-external-task-client:7.21.0",
        without=("*IT.java", "ExternalTaskClientBuilderImplTest.java"),
        # Those tests need the engine, and most of them a server for it.
        pom_edits=(
            (r"<dependency>\s*<groupId>org.camunda.bpm.qa<.*<type>war</type>.*?</dependency>(?=.*<build>)", ""),
            (r"<plugin>(?:(?!</plugin>).)*maven-dependency-plugin.*?</plugin>", ""),
        ),
    )
]
KINDS = ["throw", "check", "absent", "annotation"]
COLUMNS = ["kind", "paths by javac", "of those listed", "targets", "tested before", "verified", "green", "seconds"]
REVIEWED = 50
CLASS_LINES = 100
LINES_AROUND = 20

Counts = dict[str, Counter[str]]


class Place(NamedTuple):
    """A chain of calls may take several lines."""

    kind: str
    file: str
    first: int
    last: int


def count_paths(pristine: Path) -> list[Place]:
    """The count is kept beside the project, since it does not depend on the product."""
    kept = Path(f"{pristine}.paths")
    if not kept.exists():
        listing = Path(f"{pristine}.classpath")
        stripped.build(pristine, "dependency:build-classpath", f"-Dmdep.outputFile={listing}", isolated=False)
        shutil.rmtree(pristine / "target", ignore_errors=True)
        kept.write_bytes(
            subprocess.check_output(["java", stripped.HERE / "CountPaths.java", pristine, listing.read_text()])
        )
    rows = (line.split("\t") for line in kept.read_text().splitlines())
    return [Place(kind, file, int(first), int(last)) for kind, file, first, last in rows]


def unlisted(paths: list[Place], targets: list[Result]) -> list[Place]:
    """Each target stands for one path at the most."""
    free, missing = [(row["kind"], row["file"], row["line"]) for row in targets], []
    for path in sorted(paths, key=lambda path: path.last - path.first):
        found = next((own for own in free if own[:2] == path[:2] and path.first <= own[2] <= path.last), None)
        free.remove(found) if found else missing.append(path)
    return sorted(missing)


def is_green(source: Source, root: Path) -> bool:
    """The formatter's check comes first, since a build may also format."""
    done = stripped.mvn(root, *source.checking, "test")
    if done.returncode:
        print(f"{root} is red:\n{done.stdout[-3000:]}", file=sys.stderr)
    return not done.returncode


def excerpt(file: Path, line: int) -> str:
    lines = file.read_text(errors="replace").splitlines()
    shown = range(max(line - LINES_AROUND, 1), min(line + LINES_AROUND // 2, len(lines)) + 1)
    return "".join(f"{number:4} {lines[number - 1]}\n" for number in shown)


def for_review(number: int, root: Path, pristine: Path, row: Result) -> str:
    """It does not say who wrote the test."""
    is_new = not (pristine / row["test_file"]).exists()
    text = ((root if is_new else pristine) / row["test_file"]).read_text(errors="replace")
    lines = re.sub(r"(?s)\A.*?^package |^import (?!static)[^\n]*\n", "", text, flags=re.MULTILINE).splitlines()[1:]
    parts = {
        "The test": row["test"],
        "The start of its class, " + ("which is new" if is_new else "as it was"): "\n".join(lines[:CLASS_LINES]),
        f"It tests {row['file']}:{row['line']}": excerpt(root / row["file"], row["line"]),
    }
    for entry in row["stack"][:1] * (len(row["stack"]) > 1):
        parts[f"It gets there through {entry['file']}:{entry['line']}"] = excerpt(root / entry["file"], entry["line"])
    blocks = "".join(f"{title}:\n\n```java\n{code.strip(chr(10))}\n```\n\n" for title, code in parts.items())
    return f"## {number}. {root.name}: {row['test_file']}\n\n{blocks}"


def print_rows(name: str, counts: Counts, green: str = "", seconds: object = "") -> None:
    """A line for the whole, and one for each kind that it has."""

    def share(own: Counter[str], part: str, whole: str) -> str:
        return f"{own[part]} ({own[part] / own[whole]:.0%})" if own[whole] else "0"

    whole: Counter[str] = sum(counts.values(), Counter())
    for kind, own in [("all", whole), *((kind, counts[kind]) for kind in KINDS if +counts[kind])]:
        cells = [kind, own["paths"], share(own, "listed", "paths"), own["targets"], own["tested before"]]
        cells += [share(own, "verified", "targets"), green, seconds]
        print(f"| {name} |", " | ".join(map(str, cells)), "|", flush=True)
        name = green = seconds = ""


def main() -> None:
    sources = {source.name: source for source in [*APPLICATIONS, *LIBRARIES]}
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("--projects", nargs="+", choices=sources, default=list(sources))
    parser.add_argument("--strategy", choices=["auto", "fast", "best", "model", "solver"], default="auto")
    parser.add_argument("--time-limit", default="300", metavar="SECONDS", help="for each project")
    parser.add_argument("--seed", type=int, default=0, help="draws the tests to review")
    stages = parser.add_mutually_exclusive_group()
    stages.add_argument("--only-prepare", action="store_true", help="fetch, strip and count, without the product")
    stages.add_argument("--only-list", action="store_true", help="write no tests")
    stages.add_argument("--only-report", action="store_true", help="take the tests that earlier runs wrote")
    parser.add_argument("--no-confirm", action="store_true", help="leave out Maven's run")
    arguments = parser.parse_args()
    work, chosen = arguments.work.resolve(), [sources[name] for name in arguments.projects]
    if arguments.only_prepare:
        for source in chosen:
            print(source.name, dict(Counter(path.kind for path in count_paths(stripped.project(source, work)))))
        return
    binary, output = (arguments.binary or peers.build_ours()).resolve(), work / f"applications-{arguments.strategy}"
    output.mkdir(parents=True, exist_ok=True)

    print(f"{peers.processor()}, {peers.cores()} cores\n\n| |", " | ".join(COLUMNS), "|")
    print("|---" * (1 + len(COLUMNS)) + "|")
    totals: dict[str, Counts] = {name: defaultdict(Counter) for name in ["applications", "all"]}
    missing, tests, red = [], {}, []
    for source in chosen:
        pristine, root = stripped.project(source, work), output / source.name
        if arguments.only_list:
            rows, seconds = stripped.targets(binary, pristine), 0
        else:
            if not arguments.only_report:
                flags = ["--strategy", arguments.strategy, "--time-limit", arguments.time_limit]
                stripped.write_suite(binary, pristine, root, *flags)
            rows, seconds = stripped.results(root)
        paths, verified = count_paths(pristine), [row for row in rows if row.get("status") == "verified"]
        own = unlisted(paths, rows)
        counts: Counts = defaultdict(Counter)
        for kind in KINDS:
            counts[kind]["paths"] = sum(path.kind == kind for path in paths)
            counts[kind]["listed"] = counts[kind]["paths"] - sum(path.kind == kind for path in own)
            counts[kind]["targets"] = sum(row["kind"] == kind for row in rows)
            counts[kind]["verified"] = sum(row["kind"] == kind for row in verified)
            before = (row for row in rows if row.get("reason_code") == "already_tested")
            counts[kind]["tested before"] = sum(row["kind"] == kind for row in before)
            for name in ["all", *["applications"] * (source in APPLICATIONS)]:
                totals[name][kind].update(counts[kind])
        is_confirmed = not arguments.only_list and not arguments.no_confirm
        red += [source.name] * (is_confirmed and not is_green(source, root))
        print_rows(source.name, counts, "no" if source.name in red else "yes" if is_confirmed else "?", seconds)
        missing += [f"{source.name}/{path.file}:{path.first} {path.kind}\n" for path in own]
        tests.update({(source.name, row["test_file"], row["test"]): (root, pristine, row) for row in verified})
    for name, counts in totals.items():
        print_rows(name, counts)

    (output / "unlisted.txt").write_text("".join(missing))
    if tests:
        drawn = random.Random(arguments.seed).sample(sorted(tests), min(REVIEWED, len(tests)))
        pages = (for_review(number, *tests[key]) for number, key in enumerate(drawn, 1))
        (output / "review.md").write_text("".join(pages))
        print(f"\n{len(drawn)} of {len(tests)} tests are in {output / 'review.md'}")
    sys.exit(1 if red else 0)


if __name__ == "__main__":
    main()
