"""Times the whole job, real exLong prompts with several samples each, beside a peer or without one technique.

Prints a JSON line for each run, with its time as a multiple of exlong-gen's on the same job.
Needs what side_by_side.py needs, Maven, and `pip install peft`.
"""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import engines
import job_prompts
import job_sides
import peers
from job_sides import Job, Timing

# The prompts that llama-server is given at once, then its flags: the fastest of those that were tried.
BEST_SERVER = "1 -fa on -kvu -ub 128 --spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 8"


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("against", choices=["openvino", "server", "transformers", "ablation", "nothing"])
    parser.add_argument("--model", choices=peers.MODELS, default="small")
    parser.add_argument(
        "--prompts", type=int, default=32, choices=[1, 2, 4, 8, 16, 32], help="evenly spaced among the 32"
    )
    parser.add_argument(
        "--quarter", type=int, choices=range(4), help="eight in a row instead, to run the job in pieces"
    )
    parser.add_argument("--rounds", type=int, default=1, help="runs of exlong-gen, of which the fastest counts")
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--cap", type=int, default=96, help="the most new tokens in a sample")
    parser.add_argument("--server", action="append", help=f"settings to try, instead of '{BEST_SERVER}'; may repeat")
    parser.add_argument("--openvino", choices=engines.OPENVINO_SETTINGS, default="default", help="its settings")
    peers.add_arguments(parser)
    return parser.parse_args()


def fastest(sides: peers.Peers, job: Job, configs: list[Path], rounds: int) -> dict[str, Timing]:
    """exlong-gen's best time by default and under each settings file, which take turns and must agree on the text."""
    variants = {"exlong-gen": [], **{config.stem: ["--config", str(config)] for config in configs}}
    timings: dict[str, list[Timing]] = {name: [] for name in variants}
    texts = set()
    for _ in range(rounds):
        for name, flags in variants.items():
            timing, text = job_sides.ours(sides, job, flags)
            timings[name].append(timing)
            texts.add(text)
            if len(texts) > 1:
                sys.exit(f"{name} changed the text")
    return {name: min(runs, key=lambda run: run.seconds) for name, runs in timings.items()}


def main() -> None:
    """Runs exlong-gen, and then whatever it is compared with."""
    arguments = parse_arguments()
    sides = peers.Peers.from_arguments(arguments)
    prompts = job_prompts.prompts(sides.binary, sides.work)
    stride = len(prompts) // arguments.prompts
    prompts = prompts[stride // 2 :: stride] if arguments.quarter is None else prompts[8 * arguments.quarter :][:8]
    job = Job(arguments.model, prompts, arguments.samples, arguments.cap)
    job_sides.ours(sides, replace(job, prompts=["warm up"], cap=2))
    configs = sorted((peers.ROOT / "configs/engine").glob("*.toml")) if arguments.against == "ablation" else []
    variants = fastest(sides, job, configs, arguments.rounds)
    baseline = variants.pop("exlong-gen")

    def report(side: str, timing: Timing) -> None:
        if timing.prompt_tokens != baseline.prompt_tokens:
            sys.exit(f"{side} read {timing.prompt_tokens} prompt tokens, and exlong-gen {baseline.prompt_tokens}")
        row = {"side": side, "ratio": round(timing.seconds / baseline.seconds, 2), **asdict(timing)}
        row |= {"model": job.model, "prompts": len(prompts), "threads": sides.threads, "processor": peers.processor()}
        sys.stdout.write(json.dumps(row) + "\n")
        sys.stdout.flush()

    report("exlong-gen", baseline)
    if arguments.against == "openvino":
        report(f"OpenVINO, {arguments.openvino}", job_sides.openvino(sides, job, arguments.openvino))
    elif arguments.against == "server":
        for settings in arguments.server or [BEST_SERVER]:
            at_once, *flags = settings.split()
            report(f"llama-server {settings}", job_sides.llama_server(sides, job, int(at_once), flags))
    elif arguments.against == "transformers":
        report("transformers", job_sides.transformers_with_peft(sides, job))
    elif arguments.against == "ablation":
        for name, timing in variants.items():
            report(name, timing)


if __name__ == "__main__":
    main()
