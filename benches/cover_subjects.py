"""The modules that the Python benchmark tests, and the environment and sandbox in which every tool runs them."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Requirement, and the package that it installs.
PACKAGES = {
    "python-string-utils==1.0.0": "string_utils",
    "docstring-parser==0.18.0": "docstring_parser",
    "flutils==0.7": "flutils",
    "typesystem==0.4.1": "typesystem",
    "pyMonet==0.12.0": "pymonet",
    "dataclasses-json==0.6.7": "dataclasses_json",
}
HELD_OUT = {
    "humanize==4.12.3": "humanize",
    "cachetools==5.5.2": "cachetools",
    "python-dotenv==1.1.1": "dotenv",
    "isodate==0.7.2": "isodate",
}
# What those packages import, and what the judge needs.
REQUIREMENTS = ["pytest==8.4.2", "coverage==7.10.7", "marshmallow==3.26.1", "typing-inspect==0.9.0", "Jinja2==3.1.6"]
MOST_LINES = 599


@dataclass(frozen=True)
class Subject:
    """One module of a package that lies, alone, in the folder `root`."""

    root: Path
    file: Path
    needs: tuple[str, ...] = ()
    """Requirements beyond the common ones."""
    is_application: bool = False
    """Whether `root` is a whole project, with a conftest."""

    @property
    def name(self) -> str:
        """The name that imports it."""
        return ".".join(self.file.with_suffix("").parts).removeprefix("src.")

    @property
    def tests(self) -> list[str]:
        """What pytest is given."""
        return [] if self.is_application else ["tests"]

    def fresh_project(self, place: Path) -> Path:
        """A project that holds the package and no tests."""
        shutil.rmtree(place, ignore_errors=True)
        unwanted = ["*-info", "__pycache__", *([] if self.is_application else ["tests", "*_test.py", "bin"])]
        shutil.copytree(self.root, place, ignore=shutil.ignore_patterns(*unwanted))
        return place

    def python(self, work: Path) -> Path:
        """The interpreter for its tests."""
        return environment(work / "-".join(["judge", *self.needs[:1]]).replace("==", "-"), *self.needs)


def install(python: Path | str, *arguments: str | Path) -> None:
    """Runs `pip install`."""
    subprocess.run([python, "-m", "pip", "install", "-q", *arguments], check=True, stdout=sys.stderr)


def environment(place: Path, *more: str) -> Path:
    """The interpreter of a virtual environment with the common requirements, and `more`."""
    python, done = place / "bin/python", place / "complete"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", place], check=True)
        install(python, *REQUIREMENTS, *more)
        done.touch()
    return python


def subjects(work: Path, packages: dict[str, str], count: int) -> list[Subject]:
    """Each package's `count` longest modules under 600 lines, apart from its tests."""
    chosen = []
    for requirement, package in packages.items():
        root = work / "packages" / package
        if not root.exists():
            install(sys.executable, "--no-deps", "--no-compile", "--target", root, requirement)
        files = [path.relative_to(root) for path in sorted((root / package).rglob("*.py"))]
        lengths = {file: len((root / file).read_bytes().splitlines()) for file in files if "tests" not in file.parts}
        short = [file for file, length in lengths.items() if length <= MOST_LINES]
        chosen += [Subject(root, file) for file in sorted(short, key=lambda file: -lengths[file])[:count]]
    return chosen


def sandbox(project: Path) -> list[str | Path]:
    """The start of a command that may write only inside `project`, and has only its own loopback."""
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    # The work folder may lie in /tmp.
    work = next(folder for folder in project.parents if folder.name == "runs").parent
    mounts += ["--ro-bind", str(work), str(work)]
    apart = ["--unshare-all", "--die-with-parent", "--new-session"]
    return ["bwrap", *mounts, "--bind", project, project, "--chdir", project, *apart]
