"""Runs tools/training_rows.rs on a library from Maven Central. Needs a JDK and Maven."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import made_up
import maven

Row = dict[str, Any]
MADE_UP = "made-up"
MANIFEST = str(Path(__file__).parents[1] / "Cargo.toml")
TOOL = ["cargo", "run", "-q", "--release", "--manifest-path", MANIFEST, "--example", "training_rows", "--"]

# What the libraries' sources and the tests need in order to compile.
HELPERS = [
    "junit:junit:4.13.2",
    "org.hamcrest:hamcrest-core:1.3",
    "org.joda:joda-convert:1.9.2",
    "org.slf4j:slf4j-api:1.7.36",
    "javax.annotation:javax.annotation-api:1.3.2",
    "com.google.code.findbugs:jsr305:3.0.2",
    "org.apache.commons:commons-lang3:3.17.0",
]


def run_tool(library: str, work: Path, flags: list[str], result: Path, with_tests: bool = False) -> list[Row]:
    """The rows that it prints. They are kept in `result`, so that a stopped script goes on where it was."""
    if not result.exists():
        is_real = library != MADE_UP
        root = maven.project(library, work, with_tests) if is_real else made_up.write_project(work / library)
        shutil.rmtree(root / "src/main/java/META-INF/versions", ignore_errors=True)
        (root / "src/main/java/module-info.java").unlink(missing_ok=True)
        # Says that JUnit has assertThrows, as it does in most projects.
        (root / "build.gradle").write_text(f"dependencies {{ testImplementation '{HELPERS[0]}' }}\n")
        # The library's own jar has its resources.
        jars = [maven.jar(coordinates, work) for coordinates in HELPERS + [library] * is_real]
        project = ["--project", str(root), "--classpath", os.pathsep.join(map(str, jars))]
        printed = subprocess.check_output([*TOOL, *project, *flags])
        result.parent.mkdir(parents=True, exist_ok=True)
        result.write_bytes(printed)
    return [json.loads(line) for line in result.read_text().splitlines()]
