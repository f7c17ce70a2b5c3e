"""Modules of applications, from their source packages, and random draws from CoverUp's benchmark."""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from cover_subjects import Subject, install


class Application(NamedTuple):
    requirement: str
    folder: str
    """Of the project, within the source package."""
    files: list[str]
    needs: tuple[str, ...]
    """What it and its conftest import."""
    settings: Mapping[str, str] = MappingProxyType({})
    """By name, files that stand in for those of the project's that the source package leaves out."""
    kept: str = ""
    """A file of tests that stays, since it holds the fixtures."""


DJANGO_SETTINGS = """SECRET_KEY = "for tests"
ROOT_URLCONF = "friendship.urls"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
INSTALLED_APPS = [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")]
INSTALLED_APPS += ["friendship", "friendship.tests"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
"""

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
        {"pytest.ini": "[pytest]\nasyncio_mode = auto\n"},
    ),
    Application(
        "httpie==3.2.4", ".", ["httpie/sessions.py"], ("httpie==3.2.4", "pytest-httpbin==2.1.0", "responses==0.25.8")
    ),
    Application(
        "sqlmodel==0.0.59",
        "docs_src/tutorial/fastapi/app_testing",
        ["tutorial001/main.py"],
        ("sqlmodel==0.0.59", "fastapi==0.170.7", "httpx==0.28.1"),
        {"pytest.ini": "[pytest]\n"},
        "test_main_006.py",
    ),
    Application(
        "django-friendship==1.12.0",
        ".",
        ["friendship/views.py"],
        ("Django==5.2.*", "pytest-django==4.11.1"),
        {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\npythonpath = .\n", "settings.py": DJANGO_SETTINGS},
    ),
]
# CoverUp takes its modules from CodaMosa's `replication/scripts/modules_base_and_name.csv`, which has 486 names.
# It names commits; these are releases of about that time.
# The solver was developed on these, which are `random.Random(0).sample(sorted(names), 10)`.
DEVELOPMENT = {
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
# These are `random.Random(1).sample(sorted(rest), 10)`, where `rest` has the 466 names that are neither above nor
# among the twelve library modules. Nothing was tuned on them.
DRAW = {
    "ansible-core==2.12.10": [
        "ansible.module_utils.common.json",
        "ansible.module_utils.facts.network.hurd",
        "ansible.module_utils.facts.system.caps",
        "ansible.playbook.conditional",
    ],
    "flutils==0.7": ["flutils.codecs.raw_utf8_escape"],
    "mimesis==4.1.3": ["mimesis.providers.internet"],
    "thefuck==3.32": ["thefuck.rules.lein_not_task", "thefuck.rules.pacman_invalid_option"],
    "tornado==6.1": ["tornado.netutil"],
    "youtube-dl==2021.12.17": ["youtube_dl.downloader.common"],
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
            for test in [*root.rglob("test_*.py"), *root.rglob("tests.py")]:
                if test.name != own.kept:
                    test.unlink()
            for name, text in own.settings.items():
                (root / name).write_text(text)
            if own.kept:
                # The tutorial is one package among many, and its folder is no part of its name.
                (root / "__init__.py").unlink(missing_ok=True)
            chosen += [Subject(root, file, own.needs, is_application=True) for file in files]
    return chosen


def drawn(draw: Mapping[str, list[str]], work: Path, only: list[str] | None) -> list[Subject]:
    """The modules of `DRAW` or `DEVELOPMENT`, each in its package."""
    chosen = []
    for requirement, modules in draw.items():
        root, names = work / "packages" / modules[0].partition(".")[0], [m for m in modules if not only or m in only]
        if names and not root.exists():
            install(sys.executable, "--no-deps", "--no-compile", "--target", root, requirement)
        chosen += [Subject(root, Path(f"{name.replace('.', '/')}.py"), (requirement,)) for name in names]
    return chosen
