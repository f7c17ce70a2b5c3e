"""A library as a Maven project with its own POM, a green suite, and no test that expects an exception."""

import os
import shutil
import subprocess
import xml.etree.ElementTree as ET
import zipfile
from dataclasses import dataclass
from pathlib import Path

import maven
import peers

HERE = Path(__file__).parent
# These judge the project's paperwork, which a jar of sources lacks.
SKIPPED_PLUGINS = ["rat", "enforcer", "jacoco", "animal.sniffer", "remoteresources", "buildNumber", "maven.buildNumber"]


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


def run_tests(root: Path, *arguments: str) -> list[Case]:
    """Runs `mvn test`. A test is named `Class.method`, by its outermost class."""
    reports = root / "target/surefire-reports"
    shutil.rmtree(reports, ignore_errors=True)
    # JMH's processor refuses to write its sources twice.
    shutil.rmtree(root / "target/generated-test-sources", ignore_errors=True)
    done = mvn(root, "test", "-Dmaven.test.failure.ignore", *arguments)
    if done.returncode:
        raise SystemExit(f"mvn test failed in {root}:\n{done.stdout[-4000:]}{done.stderr[-2000:]}")
    cases = []
    for case in (case for report in reports.glob("TEST-*.xml") for case in ET.parse(report).iter("testcase")):
        owner = case.get("classname", "").split(".")[-1].split("$")[0]
        method = case.get("name", "").replace("{", "(").replace("[", "(").split("(")[0]
        failures = [part.get("message", part.tag) for part in case if part.tag in ("failure", "error")]
        if case.find("skipped") is None:
            cases.append(Case(f"{owner}.{method}", next(iter(failures), None), float(case.get("time", 0))))
    return cases


def lay_out(coordinates: str, work: Path, root: Path) -> None:
    """Unpacks the sources, the resources and the POM, but not what the build generates."""
    for classifier, part in [("sources", "main"), ("test-sources", "test")]:
        with zipfile.ZipFile(maven.jar(coordinates, work, classifier)) as archive:
            for name in archive.namelist():
                if name.startswith("META-INF/maven/") and name.endswith("/pom.xml"):
                    (root / "pom.xml").write_bytes(archive.read(name))
                elif not name.startswith("META-INF/") and not name.endswith("/") and "/jmh_generated/" not in name:
                    archive.extract(name, root / "src" / part / ("java" if name.endswith(".java") else "resources"))
    (root / ".gitignore").write_text("target\n")


def rewrite(how: str, folder: Path, *names: str) -> int:
    """Runs Rewrite.java, and gives the number of places that it changed."""
    return int(subprocess.check_output(["java", HERE / "Rewrite.java", how, folder, *names]))


def project(coordinates: str, work: Path) -> Path:
    """A Git repository with one commit. Tests that fail before we add anything are removed too."""
    root = work / "stripped" / coordinates.split(":")[1]
    if (root / ".git").exists():
        return root
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    lay_out(coordinates, work, root)
    rewrite("remove-tests", root / "src/test/java")
    # Surefire fetches its JUnit provider only when it has a test to run.
    probe = root / "src/test/java/FetchTest.java"
    probe.write_text("class FetchTest { @org.junit.jupiter.api.Test void fetches() {} }")
    mvn(root, "test", "-Dtest=FetchTest", isolated=False)
    probe.unlink()
    rewrite("remove-tests", root / "src/test/java", *{case.name for case in run_tests(root) if case.failure})
    shutil.rmtree(root / "target")
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Without exceptional tests"]):
        peers.run("git", "-C", root, "-c", "user.name=bench", "-c", "user.email=bench@localhost", *step)
    return root
