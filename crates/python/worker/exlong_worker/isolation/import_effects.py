"""Shows what an import does to files that the user has and the copy lacks, by putting dummy files in their place."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Callable

from ..execution import fork
from ..portability.config_values import ConfigGuesser
from ..project.scratch_copy import Project
from .guard import LOG
from .input_recorder import RECORDER, Inputs

MAX_NAMES = 200
MAX_PATTERNS = 30
MAX_ROUNDS = 3
# Code that tidies up often spares the newest few.
COPIES = 12
LONG_AGO = 1_000_000_000
UNWANTED = re.compile(r"\.(git|hg|svn|\w+_cache|DS_Store|coverage)|__pycache__|.*\.(py[ci]?|so)")


def _guessed_names(inputs: Inputs) -> list[str]:
    """Names that fit the patterns, starts and endings that the sources spell out."""
    texts = [text.rpartition("/")[2] for text in ConfigGuesser(sorted(inputs.sources)).texts() if len(text) < 80]
    patterns = [text for text in texts if re.fullmatch(r"[\w.?-]*\*[\w.*?-]*", text)]
    endings = [text for text in texts if re.fullmatch(r"\.\w+(\.\w+)?|~", text)]
    starts = [text for text in texts if re.fullmatch(r"\w+[_.-]", text)]
    patterns += [f"{start}*{end}" for start in ["", *starts] for end in ["", *endings]]
    chosen = list(dict.fromkeys(patterns))[:MAX_PATTERNS]
    return [re.sub(r"\*+", str(number), own).replace("?", "1") for own in chosen for number in range(COPIES)]


class ImportEffectCheck:
    def __init__(self, project: Project, load: Callable[[], bool], timeout: float) -> None:
        """`load` imports the code, and says whether it could."""
        self.project, self.load, self.timeout = project, load, timeout
        self.inputs = Inputs()

    def side_effect(self, inputs: Inputs, checked: Inputs | None = None) -> str:
        """Why the import that read `inputs` cannot be called harmless. It completes "it ..."."""
        self.inputs.add(inputs)
        sought, listed = (checked.sought - inputs.sought, checked.listed - inputs.listed) if checked else (set(), set())
        # A folder that is now there may be listed in turn.
        for _ in range(MAX_ROUNDS):
            paths, folders = self.inputs.sought - sought, self.inputs.listed - listed
            sought, listed = sought | paths, listed | folders
            side_effect = self._of_seeking(self._within(paths)) or self._of_listing(self._within(folders))
            if side_effect:
                return f"{side_effect}, on import"
        return ""

    def _within(self, paths: Iterable[str]) -> list[Path]:
        """Elsewhere the code meets the real files, and is stopped."""
        places = (self.project.root.parent, self.project.home, Path(tempfile.gettempdir()))
        return [path for path in sorted(map(Path, paths)) if any(map(path.is_relative_to, places))]

    def _users(self, path: Path) -> Path | None:
        is_own = path.is_relative_to(self.project.root)
        return self.project.original / path.relative_to(self.project.root) if is_own else None

    def _hidden(self, folder: Path) -> list[Path]:
        """What the user has there and the copy lacks. A folder is given as a file in it."""
        users, found = self._users(folder), []
        with contextlib.suppress(OSError):
            for entry in itertools.islice(users.iterdir(), 10 * MAX_NAMES) if users else []:
                if not os.path.lexists(folder / entry.name) and not UNWANTED.fullmatch(entry.name):
                    found.append(folder / entry.name / "0" if entry.is_dir() else folder / entry.name)
        return found[:MAX_NAMES]

    def _dummies_for(self, folders: list[Path]) -> list[Path]:
        names = [name for name in _guessed_names(self.inputs) if not UNWANTED.fullmatch(name)] if folders else []
        made_up = [folder / name for folder in folders for name in [*names, "folder/0"]]
        return [*(file for folder in folders for file in self._hidden(folder)), *made_up]

    def _of_seeking(self, paths: list[Path]) -> str:
        """What the code does with a file's contents is for the portability checks to show."""

        def is_folder(path: Path) -> bool:
            users = self._users(path)
            return users.is_dir() if users and os.path.exists(users) else not path.suffix

        folders = [path for path in paths if is_folder(path)]
        files = [path for path in paths if path not in folders and not UNWANTED.fullmatch(path.name)]
        return self._try([*files, *(folder / "0" for folder in folders)], "")[0] if paths else ""

    def _of_listing(self, folders: list[Path]) -> str:
        if not folders:
            return ""
        tracked = {folder for file in self.project.checked_out for folder in file.parents}
        shared = [own for own in folders if self._hidden(own) or own not in tracked or not self._users(own)]
        # Code that reads what it finds may fail on a dummy file before it gets to deleting it.
        for chosen, text in [(folders, ""), (folders, "{}"), (shared, ""), (shared, "{}")]:
            side_effect, has_started = self._try(self._dummies_for(chosen), text) if chosen else ("", True)
            if side_effect or has_started:
                return side_effect
        # The dummy files are not to blame, and no test runs where the code cannot start.
        if not self._try([], "")[1]:
            return ""
        return f"lists {self.project.shown(str(shared[0]))}, and may change the files that it finds there"

    def _try(self, files: list[Path], text: str) -> tuple[str, bool]:
        """What becomes of these files, and whether the code starts with them."""
        has_started = False
        with self._placed(files, text) as placed:
            with contextlib.suppress(fork.Died, fork.UserError):
                has_started, inputs = fork.call(lambda: (self.load(), RECORDER.finish()), self.timeout)
                self.inputs.add(inputs)
            for file in placed:
                # A file that the code names itself is judged by the call that opens it.
                is_named = str(file) in self.inputs.sought or LOG.search(str(file))
                if not file.exists() or not is_named and file.stat().st_mtime != LONG_AGO:
                    found = f"files that it finds in {self.project.shown(str(file.parent))}"
                    what = self.project.shown(str(file)) if str(file) in self.inputs.sought else found
                    return f"{'changes' if file.exists() else 'deletes or moves'} {what}", has_started
        return "", has_started

    @contextlib.contextmanager
    def _placed(self, files: list[Path], text: str) -> Iterator[list[Path]]:
        """They are made elsewhere and moved in, or the supervisor would excuse a new folder for the logs in it."""
        scratch, placed, moved = self.project.scratch, [], list[Path]()
        stage = Path(tempfile.mkdtemp(dir=scratch))

        def move_in(source: Path, target: Path) -> None:
            if not os.path.lexists(target):
                moved.append(source.rename(target))
            elif source.is_dir() and target.is_dir():
                for entry in list(source.iterdir()):
                    move_in(entry, target / entry.name)

        try:
            for file in (file for file in files if not os.path.lexists(file)):
                with contextlib.suppress(OSError, ValueError):
                    staged = stage / file.relative_to(scratch)
                    staged.parent.mkdir(parents=True, exist_ok=True)
                    staged.write_text(text)
                    os.utime(staged, (LONG_AGO, LONG_AGO))
                    placed.append(file)
            move_in(stage, scratch)
            yield [file for file in placed if file.is_file()]
        finally:
            for path in [*moved, stage]:
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
