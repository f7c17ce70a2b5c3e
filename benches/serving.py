"""Times `serve` under many clients, beside `batch` and llama-server, on the whole job's prompts.

Each client sends its next prompt when its last is answered. Prints a JSON line for each side. `ratio` is its time as a
multiple of `serve`'s, and first tokens are in seconds from each request. Only `batch`'s time includes loading the
model. Needs what peers.py needs, and Maven.
"""

import argparse
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import job_prompts
import job_sides
import peers
import serving_clients
from job_sides import SLOT_TOKENS, TEMPERATURE, TOP_K, TOP_P, Job

# The prompts that llama-server takes at once, then its flags: the faster of those that were tried.
BEST_SERVER = "16 -fa on -kvu"


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=peers.MODELS, default="small")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--prompts", type=int, default=32, help="the first so many of the 32")
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--cap", type=int, default=96, help="the most new tokens in a sample")
    parser.add_argument("--rounds", type=int, default=1, help="runs of serve and batch, of which the fastest counts")
    parser.add_argument(
        "--server",
        action="append",
        help=f"llama-server's prompts at once and flags, instead of '{BEST_SERVER}'; may repeat",
    )
    parser.add_argument("--no-peer", action="store_true", help="leaves llama-server out")
    peers.add_arguments(parser)
    return parser.parse_args()


def under_load(command: list[str | Path], job: Job, clients: int, extra: dict[str, Any], work: Path) -> dict[str, Any]:
    """Runs the job on a server that has just started, so that it has no prompt cached."""
    request = {"n": job.samples, "max_tokens": job.cap, "temperature": TEMPERATURE, "top_k": TOP_K, "top_p": TOP_P}
    request |= {"seed": 1, **extra}
    with serving_clients.started(command, work / "serving.log") as server:
        server.complete({"prompt": "warm up", "max_tokens": 2})
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            answers = list(pool.map(lambda prompt: server.complete({**request, "prompt": prompt}), job.prompts))
        seconds = time.perf_counter() - began
    waits = [answer.first_token for answer in answers]
    summaries = {"least": min(waits), "median": statistics.median(waits), "most": max(waits)}
    return {
        "seconds": seconds,
        "prompt_tokens": sum(answer.prompt_tokens for answer in answers),
        "output_tokens": sum(answer.output_tokens for answer in answers),
        "first_token": {name: round(wait, 2) for name, wait in summaries.items()},
    }


def main() -> None:
    """Runs `serve` and `batch` in turns, and then the peer."""
    arguments = parse_arguments()
    sides = peers.Peers.from_arguments(arguments)
    prompts = job_prompts.prompts(sides.binary, sides.work)[: arguments.prompts]
    job = Job(arguments.model, prompts, arguments.samples, arguments.cap)
    job_sides.ours(sides, replace(job, prompts=["warm up"], cap=2))

    serve = f"serve --model {job.model} --device cpu --precision q8 --threads {sides.threads}".split()
    served, batches = [], []
    for _ in range(arguments.rounds):
        served.append(under_load([sides.binary, *serve], job, arguments.clients, {}, sides.work))
        timing, _ = job_sides.ours(sides, job)
        batches.append({name: getattr(timing, name) for name in ("seconds", "prompt_tokens", "output_tokens")})
    baseline, batch = (min(runs, key=lambda run: run["seconds"]) for runs in (served, batches))

    def report(side: str, run: dict[str, Any]) -> None:
        if run["prompt_tokens"] != baseline["prompt_tokens"]:
            sys.exit(f"{side} read {run['prompt_tokens']} prompt tokens, and serve {baseline['prompt_tokens']}")
        row = {"side": side, "ratio": round(run["seconds"] / baseline["seconds"], 2), **run}
        row |= {"seconds": round(run["seconds"], 1), "output_tps": round(run["output_tokens"] / run["seconds"], 1)}
        row |= {"model": job.model, "prompts": len(prompts), "samples": job.samples, "clients": arguments.clients}
        sys.stdout.write(json.dumps(row | {"threads": sides.threads, "processor": peers.processor()}) + "\n")
        sys.stdout.flush()

    report("serve", baseline)
    report("batch", batch)
    for settings in [] if arguments.no_peer else arguments.server or [BEST_SERVER]:
        at_once, *flags = settings.split()
        slots = int(at_once) * job.samples
        flags += f"-t {sides.threads} -np {slots} -c {slots * SLOT_TOKENS}".split()
        command: list[str | Path] = [sides.tool("llama-server"), "-m", sides.gguf(job.model), *flags]
        extra = {"cache_prompt": True, "samplers": ["top_k", "temperature", "top_p"]}
        report(f"llama-server {settings}", under_load(command, job, arguments.clients, extra, sides.work))


if __name__ == "__main__":
    main()
