"""A library or an application as a Maven project, with a green suite and no test that expects an exception."""

import json
import os
import re
import shutil
import subprocess
import time
import xml.etree.ElementTree as ET
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import maven
import peers

HERE = Path(__file__).parent
# These judge the project's paperwork, which a jar of sources lacks.
SKIPPED_PLUGINS = ["rat", "enforcer", "jacoco", "animal.sniffer", "remoteresources", "buildNumber", "maven.buildNumber"]
# What packaging adds to a jar.
PACKAGING = re.compile(r"META-INF/(maven/|MANIFEST|LICENSE|NOTICE|DEPENDENCIES)|/jmh_generated/|/$")

Result = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """Where a project comes from, and what it takes to build it alone."""

    origin: str
    """`group:artifact:version` with jars of sources and of test sources."""
    without: tuple[str, ...] = ()
    """Patterns of files to leave out, such as tests that take minutes or need a server."""
    pom_edits: tuple[tuple[str, str], ...] = ()
    """Patterns, each with what takes the place of its first match."""
    formatting: tuple[str, ...] = ()
    """The goals that format the code."""
    checking: tuple[str, ...] = ()
    """The goals that fail if it is not formatted."""
    pom: Path | None = None
    """For a library that publishes no tests. It takes the place of its own."""

    @property
    def name(self) -> str:
        return self.origin.split(":")[1]


@dataclass(frozen=True)
class Case:
    """One test, as Surefire reports it."""

    name: str
    failure: str | None
    seconds: float


def mvn(root: Path, *arguments: str, isolated: bool = True) -> subprocess.CompletedProcess[str]:
    """Other people's tests run with no network but loopback, since some of them would call real hosts."""
    command = ["mvn", "-B", "-q", *(f"-D{plugin}.skip" for plugin in SKIPPED_PLUGINS), *arguments]
    if isolated:
        command = ["unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@" -o', "sh", *command]
    # As root in a new user namespace, Java would look for the repository in root's home.
    options = f"-XX:TieredStopAtLevel=1 -Duser.home={Path.home()}"
    environment = os.environ | {"MAVEN_OPTS": f"{os.environ.get('MAVEN_OPTS', '')} {options}"}
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, check=False)


def build(root: Path, *arguments: str, isolated: bool = True) -> None:
    """As `mvn`, but a failure ends the benchmark."""
    done = mvn(root, *arguments, isolated=isolated)
    if done.returncode:
        raise SystemExit(f"mvn {arguments[0]} failed in {root}:\n{done.stdout[-4000:]}{done.stderr[-2000:]}")


def run_tests(root: Path, *arguments: str) -> list[Case]:
    """Runs `mvn test`. A test is named `Class.method`, by its outermost class."""
    reports = root / "target/surefire-reports"
    shutil.rmtree(reports, ignore_errors=True)
    # JMH's processor refuses to write its sources twice.
    shutil.rmtree(root / "target/generated-test-sources", ignore_errors=True)
    build(root, "test", "-Dmaven.test.failure.ignore", *arguments)
    cases = []
    for case in (case for report in reports.glob("TEST-*.xml") for case in ET.parse(report).iter("testcase")):
        owner = case.get("classname", "").split(".")[-1].split("$")[0]
        method = case.get("name", "").replace("{", "(").replace("[", "(").split("(")[0]
        failures = [part.get("message", part.tag) for part in case if part.tag in ("failure", "error")]
        if case.find("skipped") is None:
            cases.append(Case(f"{owner}.{method}", next(iter(failures), None), float(case.get("time", 0))))
    return cases


def unpack(source: Source, work: Path, root: Path) -> None:
    """The sources, the resources and the POM, but not what the build generates."""
    parts = [("sources", "main"), ("test-sources", "test")]
    for classifier, part in parts[: 1 if source.pom else 2]:
        with zipfile.ZipFile(maven.jar(source.origin, work, classifier)) as archive:
            for name in (name for name in archive.namelist() if not PACKAGING.search(name)):
                archive.extract(name, root / "src" / part / ("java" if name.endswith(".java") else "resources"))
    shutil.copy(source.pom or maven.jar(source.origin, work, packaging="pom"), root / "pom.xml")


def rewrite(how: str, folder: Path, *names: str) -> int:
    """Runs Rewrite.java, and gives the number of places that it changed."""
    return int(subprocess.check_output(["java", HERE / "Rewrite.java", how, folder, *names]))


def fetch_dependencies(root: Path) -> None:
    """Surefire fetches its provider only when it has a test class, so it is given one with no test to run."""
    probe = root / "src/test/java/FetchTest.java"
    probe.parent.mkdir(parents=True, exist_ok=True)
    probe.write_text("public class FetchTest {}\n")
    lenient = ["-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false"]
    build(root, "test", "-Dtest=FetchTest", *lenient, isolated=False)
    probe.unlink()


def project(source: Source, work: Path) -> Path:
    """A Git repository with one commit. Tests that fail before we add anything are removed too."""
    root = work / "stripped" / source.name
    if (root / ".git").exists():
        return root
    shutil.rmtree(root, ignore_errors=True)
    (root / "src/test/java").mkdir(parents=True)
    unpack(source, work, root)
    (root / ".gitignore").write_text("target\n")
    for pattern, text in source.pom_edits:
        (root / "pom.xml").write_text(re.sub(pattern, text, (root / "pom.xml").read_text(), count=1, flags=re.DOTALL))
    for file in [file for pattern in source.without for file in root.rglob(pattern)]:
        file.unlink(missing_ok=True)

    def remove_tests(*names: str) -> None:
        if any((root / "src/test/java").iterdir()):
            rewrite("remove-tests", root / "src/test/java", *names)
        if source.formatting:
            build(root, *source.formatting, *source.checking, isolated=False)

    remove_tests()
    fetch_dependencies(root)
    if failing := {case.name for case in run_tests(root) if case.failure}:
        remove_tests(*failing)
    shutil.rmtree(root / "target")
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Without exceptional tests"]):
        peers.run("git", "-C", root, "-c", "user.name=bench", "-c", "user.email=bench@localhost", *step)
    return root


def targets(binary: Path, root: Path) -> list[Result]:
    """One row for each target that the product lists."""
    lines = subprocess.check_output([binary, "targets", "--json", "--project", root], text=True).splitlines()
    return list({row["id"].split("@")[0]: row for row in map(json.loads, lines)}.values())


def write_suite(binary: Path, pristine: Path, root: Path, *flags: str) -> None:
    """Runs `suite --write` on a clone at `root`, and keeps its results and its report beside that."""
    shutil.rmtree(root, ignore_errors=True)
    peers.run("git", "clone", "-q", pristine, root)
    command = [str(binary), "suite", "--write", "--json", "--fresh", "--report", f"{root}.html", *flags]
    start = time.monotonic()
    done = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=False)
    # After a crash of the solver it gives its results and then fails, and has said so.
    if not done.stdout:
        done.check_returncode()
    record = {"seconds": round(time.monotonic() - start), "rows": list(map(json.loads, done.stdout.splitlines()))}
    Path(f"{root}.json").write_text(json.dumps(record, indent=1))


def results(root: Path) -> tuple[list[Result], int]:
    """Those that `write_suite` kept, and the seconds that it took."""
    record = json.loads(Path(f"{root}.json").read_text())
    return record["rows"], record["seconds"]
