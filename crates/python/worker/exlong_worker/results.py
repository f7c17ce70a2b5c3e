"""The outcome of a test, and why a test or a module was turned down: a code for programs, a text for people."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

# Users see these as `reason_code`, so none may be renamed.
ForbiddenCode = Literal[
    "side_effect",
    "outside_input",
    "unwatchable_call",
    "background_thread",
    "leaked_state",
    "unpatched_variable",
    "private_value",
    "call_at_collection",
]
RunCode = Literal["passed", "skipped", "assertion_failed", "test_error", "timeout", "crashed", "flaky", "no_time"]
WorthCode = Literal["weak_assertion", "no_gain", "already_tested", "no_test_found", "no_entry"]
SuiteCode = Literal["order_dependent", "breaks_other_test", "environment_dependent", "rejected_by_pytest"]
ModuleCode = Literal["bad_module_name", "syntax_error", "import_failed", "import_side_effect", "shadowed_module"]
Code = Literal[ForbiddenCode, RunCode, WorthCode, SuiteCode, ModuleCode]


class Reason(NamedTuple):
    code: Code
    text: str

    def as_json(self) -> dict[str, str]:
        return {"reason": self.text, "reason_code": self.code}


@dataclass
class Result:
    code: Code
    text: str = ""
    seconds: float = 0.0
    remedy: str = ""
    """For whoever wrote the test. It completes "use ..."."""

    @property
    def diagnostic(self) -> str:
        return f"{self.text}; use {self.remedy}" if self.remedy else self.text

    @property
    def reason(self) -> Reason:
        return Reason(self.code, self.text)

    @property
    def passed(self) -> bool:
        return self.code == "passed"

    @property
    def failed(self) -> bool:
        return self.code not in ("passed", "skipped", "no_time")

    @property
    def is_acceptable(self) -> bool:
        """Whether nothing is wrong with the test, though it may add nothing."""
        return self.code in ("passed", "no_gain", "already_tested")

    @property
    def is_forbidden(self) -> bool:
        return self.code in get_args(ForbiddenCode)


class Violation(NamedTuple):
    """Something that a test did and may not do."""

    code: Code
    text: str
    """Completes "it ..."."""
    path: str = ""
    """The file that it concerns, if that is known."""

    def result(self) -> Result:
        return Result(self.code, f"it {self.text}", remedy="unittest.mock, monkeypatch or tmp_path instead")
