"""Times the checking of a candidate on commons-cli, beside `mvn -o test -Dtest=...` for the same tests.

    python3 benches/checking.py

A check compiles the test, runs it in eight surroundings, and once more with the target's exception replaced.
Maven compiles and runs it once, offline, with the rest of the project already built and its plugins for paperwork off.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import peers
import stripped

LIBRARY = "commons-cli:commons-cli:1.9.0"
PACKAGE = "org.apache.commons.cli"
FOLDER = PACKAGE.replace(".", "/")
WITH_ARGUMENT = 'new Options().addOption("a", true, "")'
REQUIRED = 'new Options().addRequiredOption("a", "all", false, "")'
# The throw, its exception, and a call that reaches it.
CALLS = [
    ("DefaultParser.java:269", "MissingArgumentException", f'new DefaultParser().parse({WITH_ARGUMENT}, of("-a"))'),
    ("DefaultParser.java:281", "MissingOptionException", f"new DefaultParser().parse({REQUIRED}, of())"),
    ("HelpFormatter.java:739", "IllegalArgumentException", 'new HelpFormatter().printHelp("", new Options())'),
    ("Option.java:134", "IllegalArgumentException", "Option.builder().build()"),
    ("Option.java:523", "UnsupportedOperationException", 'new Option("a", "").addValue("b")'),
    ("OptionValidator.java:120", "IllegalArgumentException", 'new Option("", "")'),
    ("Parser.java:51", "MissingOptionException", f"new GnuParser().parse({REQUIRED}, of())"),
    ("Parser.java:228", "MissingArgumentException", f'new PosixParser().parse({WITH_ARGUMENT}, of("-a"))'),
    ("TypeHandler.java:110", "UnsupportedOperationException", 'TypeHandler.createFiles("a")'),
    ("TypeHandler.java:162", "ParseException", 'TypeHandler.createNumber("a")'),
]
SOURCE = """package {package};

import static org.junit.jupiter.api.Assertions.assertThrows;

import org.junit.jupiter.api.Test;

class {name} {{
    private static String[] of(String... arguments) {{
        return arguments;
    }}

    @Test
    void refuses() {{
        assertThrows({exception}.class, () -> {call});
    }}
}}
"""


def candidate(number: int) -> dict[str, str]:
    """A test class of its own name, as a step of `check-tests`."""
    throw, exception, call = CALLS[number % len(CALLS)]
    name = f"Candidate{number}Test"
    source = SOURCE.format(package=PACKAGE, name=name, exception=exception, call=call)
    return {
        "throw": f"src/main/java/{FOLDER}/{throw}",
        "class": f"{PACKAGE}.{name}",
        "method": "refuses",
        "source": source,
    }


def ours(binary: Path, root: Path, count: int) -> list[float]:
    """The seconds of each check, in one new JVM."""
    steps = "\n".join(json.dumps({"check": candidate(number)}) for number in range(count))
    command = [str(binary), "check-tests", "/dev/stdin", "--project", str(root)]
    output = subprocess.run(command, input=steps, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [json.loads(line) for line in output.splitlines()]
    if defects := [row["defect"] for row in rows if not row["verified"]]:
        raise SystemExit(f"a candidate {defects[0]}")
    return [row["seconds"] for row in rows]


def mavens(root: Path, count: int) -> list[float]:
    """The seconds of each run, after one that builds the project."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(root, Path(folder) / root.name))
        for number in range(count + 1):
            step = candidate(number)
            name = step["class"].removeprefix(f"{PACKAGE}.")
            (copy / f"src/test/java/{FOLDER}/{name}.java").write_text(step["source"])
            start = time.perf_counter()
            # Without this Maven compiles every test again whenever one is new.
            cases = stripped.run_tests(copy, f"-Dtest={name}", "-Dmaven.compiler.useIncrementalCompilation=false")
            seconds.append(time.perf_counter() - start)
            if [case.failure for case in cases] != [None]:
                raise SystemExit(f"Maven did not pass {name}: {cases}")
    return seconds[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    peers.add_own_arguments(parser)
    parser.add_argument("--candidates", type=int, default=100)
    parser.add_argument("--maven-runs", type=int, default=5)
    arguments = parser.parse_args()
    root = stripped.project(stripped.Source(LIBRARY), arguments.work.resolve())
    checks = ours(arguments.binary or peers.build_ours(), root, arguments.candidates)
    median = statistics.median(checks)
    print(f"{peers.processor()}, {peers.cores()} cores")
    print(f"a check: median {median * 1000:.0f} ms of {len(checks)}; the first took {checks[0] * 1000:.0f} ms,")
    print(f"  and the median of the first ten is {statistics.median(checks[:10]) * 1000:.0f} ms")
    if arguments.maven_runs:
        maven = statistics.median(mavens(root, arguments.maven_runs))
        print(f"mvn test: median {maven:.2f} s of {arguments.maven_runs}, which is {maven / median:.0f} times as long")


if __name__ == "__main__":
    main()
