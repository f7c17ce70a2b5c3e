"""The scratch copy of the project: its modules, their names, and where their tests belong."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from ..source.module import Module, module_files
from .manage_py import ManagePy

SOURCE_FOLDERS = ("src", "lib", "python")


@dataclass
class Project:
    root: Path
    original: Path
    test_timeout: float
    seed: int
    import_roots: list[str] = field(default_factory=list)
    test_folder: Path = Path("tests")
    test_patterns: Sequence[str] = ("test_*.py",)
    launch: float = 0.6
    """The seconds that a new interpreter takes to start."""
    ignored: Sequence[str] = ()
    """The user's Python files that Git ignores."""
    imported: frozenset[str] = frozenset()
    """The files that the project's own tests import."""
    checked_out: frozenset[Path] = frozenset()
    """The files that the copy began with."""
    written: dict[Path, bytes] = field(default_factory=dict)
    """What the worker has put into the copy."""
    lacking_settings: list[str] = field(default_factory=list)
    """What the user must add to pytest's settings, for it to find the new tests by itself."""
    local_fixtures: Mapping[str, list[str]] = field(default_factory=dict)
    """Those of a file that tests the present module."""
    libraries: Sequence[str] = ()
    """Those that may be imported before the project is."""
    manage_py: ManagePy | None = None
    """It is the user's runner, if there is one."""

    def import_root(self, path: Path) -> Path:
        """The folder from which the file is imported."""
        packages = [folder for folder in path.parents if self.root in folder.parents]
        regular = [folder for folder in packages if (folder / "__init__.py").exists()]
        if packages and packages[-1].name in SOURCE_FOLDERS and packages[-1] not in regular:
            return packages[-1]
        if regular:
            return regular[-1].parent
        if (self.root / "__init__.py").exists():
            return self.root.parent
        # A namespace package, or a folder of scripts.
        return self.root if all(folder.name.isidentifier() for folder in packages) else path.parent

    def add_module(self, relative: str) -> Module:
        path = self.root / relative
        if str(self.import_root(path)) not in self.import_roots:
            self.import_roots.append(str(self.import_root(path)))
        return Module(path, relative, self.module_name(path))

    def module_name(self, path: Path) -> str:
        parts = path.relative_to(self.import_root(path)).with_suffix("").parts
        return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)

    @property
    def scratch(self) -> Path:
        """Holds the copy and the temporary folder, and has another name in each run."""
        return self.root.parent.parent

    @property
    def home(self) -> Path:
        """An empty one."""
        return self.scratch / "home"

    def shown(self, path: str) -> str:
        """As the user knows it."""
        places = [
            (self.root, "", "the project's folder"),
            (self.home, "~/", "your home"),
            (self.root.parent, "../", "the folder that holds the project"),
            (tempfile.gettempdir(), "$TMPDIR/", "the temporary folder"),
        ]
        for folder, start, name in places:
            if f"{path}/".startswith(f"{folder}/"):
                rest = path[len(f"{folder}/") :]
                return start + rest if rest else name
        return path

    def sources(self) -> list[Path]:
        return sorted(path for path in self.root.rglob("*.py") if path.is_file())

    def is_interrupted(self) -> bool:
        """The other side makes this file when the user presses Ctrl-C."""
        return (self.scratch / "interrupted").exists()

    def owns(self, filename: str | None) -> bool:
        return bool(filename) and str(filename).startswith(f"{self.root}/")

    def own_modules(self) -> list[ModuleType]:
        """Those that are imported, apart from tests."""
        return [module for module, file in module_files() if self.owns(file) and not self.is_test(Path(file))]

    def is_test(self, path: Path) -> bool:
        return path.name == "conftest.py" or any(fnmatch.fnmatch(path.name, name) for name in self.test_patterns)

    def test_file(self, stem: str) -> Path:
        pattern = next((name for name in self.test_patterns if name.count("*") == 1), "test_*.py")
        return self.test_folder / pattern.replace("*", stem)

    def new_test_file(self, module: Module) -> Path:
        """A name that no file has. Pytest refuses two test files of one name, even in different folders."""
        files = list(self.root.rglob("*.py"))
        taken = {path.name for path in [*files, *map(Path, self.ignored)]}
        parts = [part.strip("_") for part in module.name.split(".")]
        # Another shard may be naming a file for a module of the same name.
        names = [self.module_name(path) for path in files if path != module.path]
        others = [[part.strip("_") for part in name.split(".")] for name in names]
        shared = sum(any(other[-count:] == parts[-count:] for other in others) for count in range(1, len(parts)))
        stem, longer = ("_".join(parts[-count:]) for count in (shared + 1, shared + 2))
        numbered = (f"{stem}_more_{number}" for number in itertools.count(2))
        stems = itertools.chain([stem, longer, f"{stem}_more"], numbered)
        return next(path for path in map(self.test_file, stems) if path.name not in taken)

    def write(self, relative: Path, content: str | bytes) -> None:
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        self.remove(relative)
        self.written[relative] = content.encode() if isinstance(content, str) else content
        path.write_bytes(self.written[relative])

    @contextlib.contextmanager
    def replacing(self, files: Mapping[Any, str | bytes | None]) -> Iterator[None]:
        """For a while these files have these contents, or for `None` are gone."""

        def put(contents: Mapping[Any, str | bytes | None]) -> None:
            for name, content in contents.items():
                self.remove(Path(name)) if content is None else self.write(Path(name), content)

        present = {name: (self.root / name).read_bytes() for name in files if (self.root / name).is_file()}
        before = {name: self.written.get(Path(name), present.get(name)) for name in files}
        try:
            put(files)
            yield
        finally:
            put(before)

    def remove(self, relative: Path) -> None:
        """Also its bytecode, which would pass for that of a new file of the same size."""
        path = self.root / relative
        self.written.pop(relative, None)
        for old in [path, *(path.parent / "__pycache__").glob(f"{path.stem}.*")]:
            old.unlink(missing_ok=True)
