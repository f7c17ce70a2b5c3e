"""A Django project whose tests `manage.py test` runs. The worker runs them with a pytest-django of its own."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

VARIABLE = "DJANGO_SETTINGS_MODULE"
NAMED = re.compile(rb"""DJANGO_SETTINGS_MODULE["']\s*(?:,|\]\s*=)\s*["']([\w.]+)["']""")
PYTESTS_OWN = re.compile(rb"DJANGO_SETTINGS_MODULE|--ds\b")
FUNCTION_TEST = re.compile(rb"(?m)^(async )?def test")
PATTERNS = "test_*.py tests.py tests_*.py"


class ManagePy(NamedTuple):
    path: Path
    settings: str

    def configure_pytest(self) -> None:
        os.environ.setdefault(VARIABLE, self.settings)
        os.environ["PYTEST_ADDOPTS"] = f'{os.environ.get("PYTEST_ADDOPTS", "")} -o "python_files={PATTERNS}"'

    def test_folder(self, module: Path) -> Path:
        """That of the app which holds the module, as Django's runner finds tests only in packages."""
        packages = [own for own in module.parents if self.path.parent in own.parents and _is_package(own)]
        apps = [own for own in packages if _is_app(own)] or packages[-1:]
        folders = [own / "tests" for own in [*apps[:1], self.path.parent] if _is_package(own / "tests")]
        return [*folders, *apps, self.path.parent][0]


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _is_app(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("apps.py", "models.py", "tests.py", "tests"))


def _uses_pytest(root: Path) -> bool:
    settings = [root / name for name in ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")]
    texts = (path.read_bytes() for path in settings if path.is_file())
    if any(PYTESTS_OWN.search(text) and b"pytest" in text for text in texts) or any(root.rglob("conftest.py")):
        return True
    return any(path.is_file() and FUNCTION_TEST.search(path.read_bytes()) for path in root.rglob("test*.py"))


def find(root: str | Path) -> ManagePy | None:
    for path in [Path(root, "manage.py"), *sorted(Path(root).glob("*/manage.py"))]:
        if path.is_file() and (named := NAMED.search(path.read_bytes())):
            return None if _uses_pytest(Path(root)) else ManagePy(path, named[1].decode())
    return None
