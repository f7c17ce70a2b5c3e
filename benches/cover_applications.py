"""Modules of applications, from their source packages, and a random draw from CoverUp's benchmark."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from cover_subjects import Subject, install


class Application(NamedTuple):
    requirement: str
    folder: str
    """Of the project, within the source package."""
    files: list[str]
    needs: tuple[str, ...]
    """What it and its conftest import."""
    settings: str = ""
    """A pytest.ini, if the source package leaves out the project's."""


APPLICATIONS = [
    Application(
        "flask==3.1.3", "examples/tutorial", ["flaskr/auth.py", "flaskr/blog.py", "flaskr/db.py"], ("flask==3.1.3",)
    ),
    Application("python-dotenv==1.2.5", ".", ["src/dotenv/cli.py"], ("click==8.5.1",)),
    Application(
        "aiojobs==1.4.0",
        ".",
        ["aiojobs/_scheduler.py", "aiojobs/_job.py"],
        ("pytest-asyncio==1.2.0",),
        "[pytest]\nasyncio_mode = auto\n",
    ),
    Application(
        "httpie==3.2.4", ".", ["httpie/sessions.py"], ("httpie==3.2.4", "pytest-httpbin==2.1.0", "responses==0.25.8")
    ),
]
# CoverUp takes its modules from CodaMosa's `replication/scripts/modules_base_and_name.csv`. These ten are
# `random.Random(0).sample(sorted(names), 10)` of its 486. It names commits; these are releases of about that time.
DRAW = {
    "ansible-core==2.12.10": [
        "ansible.executor.task_result",
        "ansible.playbook.handler_task_include",
        "ansible.plugins.lookup.nested",
        "ansible.plugins.shell.powershell",
        "ansible.template.vars",
    ],
    "cookiecutter==1.7.3": ["cookiecutter.replay"],
    "flutes==0.3.0": ["flutes.structure"],
    "thefuck==3.32": ["thefuck.entrypoints.fix_command"],
    "tqdm==4.60.0": ["tqdm._tqdm_pandas"],
    "youtube-dl==2021.12.17": ["youtube_dl.downloader.fragment"],
}


def _unpacked(requirement: str, work: Path) -> Path:
    name = requirement.partition("==")[0]
    place = work / "sources" / name
    if not place.exists():
        with tempfile.TemporaryDirectory() as folder:
            download = ["download", "-q", "--no-deps", "--no-binary", name, "-d", folder, requirement]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True, stdout=sys.stderr)
            with tarfile.open(next(Path(folder).iterdir())) as archive:
                archive.extractall(place, filter="data")
    return next(place.iterdir())


def applications(work: Path, only: list[str] | None) -> list[Subject]:
    """Each keeps its conftest and the helpers of its tests, and loses the tests themselves."""
    chosen = []
    for own in APPLICATIONS:
        files = [Path(file) for file in own.files if not only or Subject(Path(), Path(file)).name in only]
        if files:
            root = _unpacked(own.requirement, work) / own.folder
            for test in root.glob("tests/**/test_*.py"):
                test.unlink()
            if own.settings:
                (root / "pytest.ini").write_text(own.settings)
            chosen += [Subject(root, file, own.needs, is_application=True) for file in files]
    return chosen


def draw(work: Path, only: list[str] | None) -> list[Subject]:
    """Nothing was tuned on these."""
    chosen = []
    for requirement, modules in DRAW.items():
        root, names = work / "packages" / modules[0].partition(".")[0], [m for m in modules if not only or m in only]
        if names and not root.exists():
            install(sys.executable, "--no-deps", "--no-compile", "--target", root, requirement)
        chosen += [Subject(root, Path(f"{name.replace('.', '/')}.py"), (requirement,)) for name in names]
    return chosen
