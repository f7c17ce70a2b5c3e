"""What a module's new tests cover and kill, and what is left, as JSON."""

from __future__ import annotations

from typing import Any

from ..execution.coverage_goals import Goal
from ..output.compose import Test, header
from .final_checks import FinalFile
from .segments import segments_of
from .suite import Suite


def _place(goals: set[Goal]) -> str:
    lines = sorted(line for line, target in goals if not target)
    if not lines:
        return f"the other way out of line {min(goals)[0]}"
    return f"line {lines[0]}" + f" and {len(lines) - 1} more" * (len(lines) > 1)


def _left(suite: Suite, missing: frozenset[Goal]) -> list[dict[str, Any]]:
    """The functions with code that no test runs, for which the reason is known."""
    left = []
    for segment in segments_of(suite.module):
        name = segment.name.partition(":")[0]
        fresh = suite.rejections.get(name) or suite.setbacks.get(name)
        reason, goals = fresh or suite.remembered.get(name), segment.goals_in(missing)
        if reason and segment.function and goals:
            if reason.code in ("no_test_found", "no_time"):
                reason = reason._replace(text=reason.text.replace("was found", f"was found for {_place(goals)}", 1))
            place = {"subject": name, "line": segment.function.lineno}
            left.append({**place, **reason.as_json(), "remembered": not fresh})
    return left


def report_of(final: FinalFile) -> dict[str, Any]:
    suite, covered = final.suite, final.coverage()
    counted = [mutant for mutant in suite.mutants if suite.goal_of(mutant) in covered]
    alive = [mutant for mutant in counted if mutant.number not in suite.killers]
    untried = sum(mutant.number not in suite.tried for mutant in alive)
    by_model = [case for case in suite.cases if case.origin != "solver"]
    return {
        "test_file": final.path.as_posix() if final.items else None,
        "file": list(final.file.text.encode()),
        "left": _left(suite, suite.goals.all - covered),
        "tests": [_test(suite, test) for test in final.file.tests],
        "headers": _headers(suite, final.file.tests),
        "before": suite.goals.tally(suite.before),
        "after": suite.goals.tally(covered),
        "by_model": suite.goals.tally(suite.covered(by_model) & covered),
        "missing_lines": sorted(line for line, target in suite.goals.all - covered if target == 0),
        "missing_branches": sorted(goal for goal in suite.goals.all - covered if goal[1]),
        "mutants": {
            "total": len(counted) - untried,
            "killed": len(counted) - len(alive),
            "untried": untried,
            "killed_before": sum(isinstance(suite.killers.get(mutant.number), str) for mutant in counted),
            "killed_by_model": sum(suite.killers.get(mutant.number) in by_model for mutant in counted),
        },
        "survivors": [mutant.describe() for mutant in alive if mutant.number in suite.tried],
        "withdrawn": suite.withdrawn,
    }


def _test(suite: Suite, test: Test) -> dict[str, Any]:
    first = test.cases[0]
    return {
        "name": test.name,
        "subject": first.subject,
        "origin": max((case.origin for case in test.cases), key=["model", "repair", "solver"].index),
        "pinned": any(case.pinned for case in test.cases),
        "comment": test.comment,
        "cases": [{"origin": case.origin, "pinned": case.pinned} for case in test.cases],
        "assertions": test.assertions,
        "kills": sum(len(suite.kills(case)) for case in test.cases),
        "test": test.text,
    }


def _headers(suite: Suite, tests: list[Test]) -> dict[str, str]:
    """For each subject, what its tests need above them."""
    subjects = {test.cases[0].subject for test in tests}
    groups = {name: [test for test in tests if test.cases[0].subject == name] for name in subjects}
    return {name: header(own, suite.lookup) for name, own in groups.items()}
