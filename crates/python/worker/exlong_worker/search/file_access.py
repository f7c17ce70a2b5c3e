"""Notes the files that a program's run looked for, so that the search can provide them or mock the lookup."""

from __future__ import annotations

import os
from os.path import lexists

from ..isolation.guard import Guard
from ..isolation.interception import SEARCHED_CODE, caller

MAX_NOTED = 8


class FileAccess:
    def __init__(self, guard: Guard, folder: str) -> None:
        self.guard, self.project, self.folder = guard, guard.project, folder + os.sep
        self.missing: list[str] = []
        """Relative to `tmp_path`, or to the project if the run has not left it."""

    def note(self, path: str) -> None:
        frame = caller(self.project) if self.guard.armed else None
        if not frame or frame.f_code.co_filename == SEARCHED_CODE:
            return
        home = next((own for own in (self.folder, self.guard.readable[0]) if path.startswith(own)), "")
        if home and len(self.missing) < MAX_NOTED and not lexists(path):
            self.missing.append(path[len(home) :])
        elif not path.startswith((*self.guard.readable, self.guard.temporary)):
            self.guard.check_lookup(path)
