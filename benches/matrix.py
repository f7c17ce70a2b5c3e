"""Runs the main job under many versions of the JDK, Maven, Gradle and Python, and prints a table.

    python3 benches/matrix.py [--only WORDS]

The tools come from conda-forge, through micromamba, and Maven from Maven Central. A row passes if `suite --write` or
`cover --write` tests all of a small project, and the project's own tool then runs those tests and passes them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import maven
import peers

POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>
<groupId>demo</groupId><artifactId>factorial</artifactId><version>1</version>
<properties><maven.compiler.source>{level}</maven.compiler.source><maven.compiler.target>{level}</maven.compiler.target>
</properties>
<dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-api</artifactId>
<version>5.11.4</version><scope>test</scope></dependency></dependencies>
<build><plugins>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version>{settings}</plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.2</version>{settings}</plugin>{plugin}
</plugins></build></project>
"""
JDK_TOOLCHAIN = "<configuration><jdkToolchain><version>25</version></jdkToolchain></configuration>"
TOOLCHAINS_PLUGIN = """<plugin><artifactId>maven-toolchains-plugin</artifactId><version>3.2.0</version>
<executions><execution><goals><goal>toolchain</goal></goals></execution></executions>
<configuration><toolchains><jdk><version>25</version></jdk></toolchains></configuration></plugin>"""
TOOLCHAINS = """<toolchains><toolchain><type>jdk</type><provides><version>25</version></provides>
<configuration><jdkHome>{home}</jdkHome></configuration></toolchain></toolchains>
"""
GRADLE_SCRIPT = """plugins { id 'java' }
repositories { mavenCentral() }
dependencies {
    testImplementation 'org.junit.jupiter:junit-jupiter:5.11.4'
    testRuntimeOnly 'org.junit.platform:junit-platform-launcher:1.11.4'
}
test { useJUnitPlatform() }
"""


class Failure(Exception):
    """The job went wrong, as opposed to the installing of its tools."""


def conda(package: str, version: str, work: Path, *flags: str) -> Path:
    prefix = work / f"{package}-{version}"
    if not (prefix / "bin").exists():
        peers.run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *flags, f"{package}={version}")
    return prefix


def jdk(version: int, work: Path) -> Path:
    prefix = conda("openjdk", str(version), work)
    return prefix / "lib/jvm" if (prefix / "lib/jvm").exists() else prefix


def output(command: list[str | Path], project: Path, variables: dict[str, str]) -> str:
    ran = subprocess.run(command, cwd=project, env=os.environ | variables, capture_output=True, text=True)
    if ran.returncode:
        raise Failure(f"{Path(command[0]).name} exits with {ran.returncode}\n{ran.stdout}{ran.stderr}")
    return ran.stdout


def require_passed(project: Path, reports: str, names: list[str]) -> None:
    cases = [case for file in project.glob(reports) for case in ElementTree.parse(file).iter("testcase")]
    passed = [case.attrib["name"] for case in cases if len(case) == 0]
    if not names or not all(any(own.startswith(name) for own in passed) for name in names):
        raise Failure(f"of {names}, the project's own tool passes {passed}")


@dataclass
class JavaRow:
    jdk: int
    tool: str
    version: str
    setting: str = ""

    def __str__(self) -> str:
        return f"JDK {self.jdk} | {self.tool} {self.version}{self.setting and ', ' + self.setting}"

    def set_up_maven(self, project: Path, work: Path) -> Path:
        home = work / f"apache-maven-{self.version}"
        if not home.exists():
            with tarfile.open(maven.jar(f"org.apache.maven:apache-maven:{self.version}", work, "bin", "tar.gz")) as tar:
                tar.extractall(work, filter="data")
        settings = JDK_TOOLCHAIN if "jdkToolchain" in self.setting else ""
        plugin = TOOLCHAINS_PLUGIN if "toolchains plugin" in self.setting else ""
        level = 25 if self.setting else self.jdk
        (project / "pom.xml").write_text(POM.format(level=level, settings=settings, plugin=plugin))
        if self.setting:
            toolchains = work / "toolchains.xml"
            toolchains.write_text(TOOLCHAINS.format(home=jdk(25, work)))
            (project / ".mvn").mkdir()
            (project / ".mvn/maven.config").write_text(f"--toolchains={toolchains}\n")
        return home / "bin/mvn"

    def set_up_gradle(self, project: Path, work: Path) -> Path:
        (project / "build.gradle").write_text(GRADLE_SCRIPT)
        if self.setting:
            names = ["org.gradle.unsafe.configuration-cache", "org.gradle.configuration-cache"]
            (project / "gradle.properties").write_text(f"{names[self.version >= '8']}=true\n")
        return conda("gradle", self.version, work, "--no-deps") / "bin/gradle"

    def run(self, binary: Path, project: Path, work: Path) -> int:
        shutil.copytree(peers.ROOT / "examples/factorial/src/main", project / "src/main")
        tool = self.set_up_maven(project, work) if self.tool == "Maven" else self.set_up_gradle(project, work)
        variables = {"JAVA_HOME": str(jdk(self.jdk, work)), "PATH": f"{tool.parent}{os.pathsep}{os.environ['PATH']}"}
        written = output([binary, "suite", "--strategy", "solver", "--write", "--json"], project, variables)
        rows = [json.loads(line) for line in written.splitlines()]
        if left := [row["reason"] for row in rows if row["status"] != "verified"]:
            raise Failure("\n".join(left))
        output([tool, "--quiet", "--no-daemon" if self.tool == "Gradle" else "-B", "test"], project, variables)
        require_passed(project, "**/TEST-*.xml", [row["test"].split("void ")[1].split("(")[0] for row in rows])
        return len(rows)


@dataclass
class PythonRow:
    version: str
    pytest: int

    def __str__(self) -> str:
        return f"Python {self.version} | pytest {self.pytest}"

    def run(self, binary: Path, project: Path, work: Path) -> int:
        python = conda("python", self.version, work) / "bin/python"
        peers.run(python, "-m", "pip", "install", "-q", f"pytest=={self.pytest}.*", "coverage")
        shutil.copytree(peers.ROOT / "tests/data/python/shop", project, dirs_exist_ok=True)
        (project / "tests/test_shop.py").unlink()
        cover: list[str | Path] = [binary, "cover", "src/shop/pricing.py", "--python", python, "--strategy", "solver"]
        row = json.loads(output([*cover, "--write", "--json"], project, {}))
        if row["missing_lines"] or row["missing_branches"]:
            raise Failure(f"code is left: {row}")
        output([python, "-m", "pytest", "-q", "--junitxml=report.xml"], project, {})
        require_passed(project, "report.xml", [test["name"] for test in row["tests"]])
        return len(row["tests"])


ROWS: list[JavaRow | PythonRow] = [
    JavaRow(8, "Maven", "3.6.3"),
    JavaRow(11, "Maven", "3.8.8"),
    JavaRow(21, "Maven", "3.9.11"),
    JavaRow(25, "Maven", "4.0.0-rc-5"),
    JavaRow(17, "Maven", "3.9.11", "JDK 25 by `<jdkToolchain>`"),
    JavaRow(17, "Maven", "4.0.0-rc-5", "JDK 25 by `<jdkToolchain>`"),
    JavaRow(17, "Maven", "4.0.0-rc-5", "JDK 25 by the toolchains plugin"),
    JavaRow(8, "Gradle", "7.0.2"),
    JavaRow(11, "Gradle", "7.4.2", "configuration cache"),
    JavaRow(21, "Gradle", "8.11.1"),
    JavaRow(25, "Gradle", "9.3.1", "configuration cache"),
    *map(PythonRow, ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"], [7, 7, 8, 8, 9, 9]),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    peers.add_own_arguments(parser)
    parser.add_argument("--only", default="", metavar="WORDS", help="only the rows that have this text")
    arguments = parser.parse_args()
    binary, work = (arguments.binary or peers.build_ours()).resolve(), arguments.work.resolve() / "matrix"
    work.mkdir(parents=True, exist_ok=True)
    has_failed = False
    print("| runtime | tool | result |\n|---|---|---|")
    for row in (row for row in ROWS if arguments.only in str(row)):
        with tempfile.TemporaryDirectory() as project:
            try:
                result = f"{row.run(binary, Path(project), work)} tests pass"
            except subprocess.CalledProcessError:
                result = "cannot be installed"
            except Failure as failure:
                print(failure, file=sys.stderr)
                result, has_failed = "FAILS", True
        print(f"| {row} | {result} |", flush=True)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
