"""Tries a seeded sample of mutmut's mutants on the tests in the working directory, and prints the outcome as JSON.

mutmut makes the mutants, in the lines that coverage.json calls covered, as its `--use-coverage` would. Its own runner
starts an interpreter for each. Here pytest runs in a fork that has the libraries already, which is much faster.
"""

import contextlib
import importlib
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest

LIBRARIES = "flask click requests fastapi.testclient sqlmodel django.test pytest_django.plugin"


def passes(arguments: list[str], seconds: int) -> bool:
    """A run that hangs does not."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    signal.alarm(seconds)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    os._exit(pytest.main(["-x", "-q", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", *arguments]))


def main() -> None:
    """The arguments are the folder that holds mutmut, the module, the size of the sample, and pytest's."""
    library, name, count, *arguments = sys.argv[1:]
    sys.path[:] = [os.path.abspath("src"), os.getcwd(), *sys.path, library]
    mutmut = importlib.import_module("mutmut")
    for own in LIBRARIES.split():
        with contextlib.suppress(ImportError):
            importlib.import_module(own)
    file, report = Path(name), json.loads(Path("coverage.json").read_text())["files"][name]
    source, start = file.read_text(), time.monotonic()
    if not passes(arguments, 300):
        sys.exit("the tests fail with no mutant")
    seconds = int(10 + 5 * (time.monotonic() - start))
    listed = mutmut.list_mutations(mutmut.Context(source=source, filename=name))
    # Coverage counts a statement on its first line.
    statements = sorted([*report["executed_lines"], *report["missing_lines"], *report["excluded_lines"]])
    starts = {own: max((line for line in statements if line <= own.line_number + 1), default=0) for own in listed}
    covered = [own for own in listed if starts[own] in report["executed_lines"]]
    sample, survivors = random.Random(0).sample(covered, min(int(count), len(covered))), []
    for mutation in sample:
        text = mutmut.mutate(mutmut.Context(source=source, filename=name, mutation_id=mutation))[0]
        file.write_text(text)
        if passes(arguments, seconds):
            survivors.append(text.split("\n")[mutation.line_number].strip())
    counts = {"all": len(listed), "covered": len(covered), "total": len(sample), "killed": len(sample) - len(survivors)}
    print(json.dumps({**counts, "survivors": survivors}))


if __name__ == "__main__":
    main()
