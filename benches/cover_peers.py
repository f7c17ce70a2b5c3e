"""Runs the other test generators. Each leaves its tests in the project's tests/ folder."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from cover_subjects import Subject, environment, install, sandbox
from peers import Peers


def pynguin(subject: Subject, project: Path, work: Path, seconds: int) -> None:
    """DynaMOSA with type tracing and private functions, which both raise its coverage, and mutation-led assertions."""
    python = environment(work / "pynguin", "pynguin[fandango-faker]==0.48.0")
    options = {
        "--project-path": project,
        "--module-name": subject.name,
        "--output-path": project / "tests",
        "--report-dir": "/tmp/report",
        "--seed": 1,
        "--element-visibility": "ALL",
        "--type-tracing": 0.05,
        "--no-xfail": True,
        "--maximum-search-time": seconds * 4 // 5,
        "--maximum-mutation-time": seconds // 8,
    }
    settings = ["env", "PYNGUIN_DANGER_AWARE=1", "PYTHONHASHSEED=0"]
    # It writes nothing until it has finished, so it may overrun.
    limit = ["timeout", "-s", "KILL", str(seconds * 3 // 2)]
    command = [*settings, *limit, str(python), "-m", "pynguin", "-v", "--no-rich"]
    command += [str(part) for option in options.items() for part in option]
    with (project / "log.txt").open("w") as log:
        subprocess.run([*sandbox(project), *command], stdout=log, stderr=log, check=False)


def coverup(subject: Subject, project: Path, peers: Peers, seconds: int) -> None:
    """On `small`, through a llama-server in the sandbox. Its default prompt needs tool calls; `gpt-v1` does not."""
    python, address = environment(peers.work / "coverup", "coverup==0.6.3"), "http://127.0.0.1:8080"
    (project / "tests").mkdir()
    server = [peers.tool("llama-server"), "-m", peers.gguf("small"), "-t", peers.threads, "--port", 8080]
    # CoverUp stops at an answer from a model whose price it does not know.
    server += ["-c", 16384, "--parallel", 2, "--n-predict", 512, "--alias", "gpt-4o-mini"]
    settings = [f"OPENAI_API_BASE={address}/v1", "OPENAI_API_KEY=none", "LITELLM_LOCAL_MODEL_COST_MAP=True"]
    client = [
        "env",
        *settings,
        "NO_PROXY=127.0.0.1",
        "timeout",
        "-s",
        "INT",
        "-k",
        10,
        seconds,
        python,
        "-m",
        "coverup",
    ]
    client += ["--package-dir", subject.file.parts[0], "--tests-dir", "tests", "--model", "openai/small"]
    client += ["--prompt", "gpt-v1", "--max-concurrency", 2, subject.file]
    script = f"{shlex.join(map(str, server))} >server.txt 2>&1 & {shlex.join(map(str, client))}"
    with (project / "log.txt").open("w") as log:
        subprocess.run([*sandbox(project), "sh", "-c", script], stdout=log, stderr=log, check=False)


def mutmut(subject: Subject, project: Path, work: Path, count: int) -> dict[str, Any]:
    """The outcome of `cover_mutmut.py`. It edits the module, so it gets a copy."""
    library, copy = work / "mutmut", work / "runs/mutmut" / subject.name
    if not library.exists():
        install(sys.executable, "--target", library, "mutmut==2.5.1")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project, copy, ignore=shutil.ignore_patterns("__pycache__"))
    script = (Path(__file__).parent / "cover_mutmut.py").read_text()
    command: list[str | Path] = [subject.python(work), "-B", "-c", script, library, subject.file, str(count)]
    ran = subprocess.run([*sandbox(copy), *command, *subject.tests], stdout=subprocess.PIPE, check=True)
    return dict(json.loads(ran.stdout))
