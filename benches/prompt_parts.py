"""What each part of the prompt is worth to our own adapter: one set of weights, asked with less and less.

Needs a JDK, Maven and `pip install huggingface_hub`. A run that was stopped goes on where it was.
"""

import argparse
import os
import shutil
import subprocess

import maven
import peers

# The adapter was neither trained nor validated on these.
LIBRARIES = ["commons-cli:commons-cli:1.9.0", "org.apache.commons:commons-csv:1.10.0"]
JUNIT = ["junit:junit:4.13.2", "org.hamcrest:hamcrest-core:1.3"]
# Its prompt has no related test, so `method-only` would be `no-guard` again.
CONTEXTS = ["full", "no-stack", "no-guard"]
ONE_GREEDY_TEST = ["--strategy", "model", "--temperature", "0", "--no-verify", "--threads", "1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_own_arguments(parser)
    parser.add_argument("--adapter", default=str(peers.ROOT / "models/small-java"))
    arguments = parser.parse_args()
    binary, work = arguments.binary or peers.build_ours(), arguments.work.resolve()
    out = work / "prompt-parts"
    project = out / "libraries"
    for library in LIBRARIES:
        sources = maven.project(library, work, with_tests=False) / "src/main"
        shutil.copytree(sources, project / "src/main", dirs_exist_ok=True)
    # Says that JUnit has assertThrows.
    (project / "build.gradle").write_text(f"dependencies {{ testImplementation '{JUNIT[0]}' }}\n")
    where = ["--project", str(project), "--classpath", os.pathsep.join(str(maven.jar(jar, work)) for jar in JUNIT)]

    runs = [out / f"{context}.jsonl" for context in CONTEXTS]
    for run in runs:
        if not run.exists():
            asking = ["--model", "small", "--adapter", arguments.adapter, "--context", run.stem, *ONE_GREEDY_TEST]
            command = [str(binary), "suite", *where, *asking, "--json", "--fresh"]
            run.write_bytes(subprocess.check_output(command))
    subprocess.run([binary, "eval", *runs, *where, "-o", out / "report"], check=True)


if __name__ == "__main__":
    main()
