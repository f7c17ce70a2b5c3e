"""Sends `serve` many short requests, a tenth of them abandoned, and prints its memory after each tenth of the run.

No two prompts are alike, so the prefix tree and the drafting store keep turning over. It needs Linux.
"""

import argparse
import json
import random
import select
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import peers
import serving_clients
from serving_clients import Server

STAGES = 10
ABANDONED_EVERY = 10
VARIANTS: list[dict[str, Any]] = [{}, {"stop": ["e"]}, {"n": 2}, {}, {}, {"logprobs": 2}, {}]


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="tiny", help="a preset or a folder")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--threads", type=int, default=peers.cores())
    peers.add_own_arguments(parser)
    return parser.parse_args()


def send(server: Server, number: int) -> None:
    """Requests are streamed or plain by turns, and some have stop strings, samples or log-probabilities."""
    chooser = random.Random(number)
    prompt = [chooser.randrange(10, 300) for _ in range(17)]
    body = {"prompt": prompt if number % 3 else f"{number} =", "max_tokens": 3, "seed": number}
    body |= VARIANTS[number % len(VARIANTS)]
    if number % ABANDONED_EVERY == 0:
        is_streamed = number % (2 * ABANDONED_EVERY) == 0
        with server.post({"prompt": prompt, "max_tokens": 400, "ignore_eos": True, "stream": is_streamed}) as client:
            if is_streamed:
                client.getresponse().readline()
            else:
                select.select([client.sock], [], [], 0.1)
    elif number % 2:
        server.complete(body)
    else:
        with server.post(body) as client:
            json.load(client.getresponse())["choices"]


def metric(server: Server, name: str) -> int:
    """One of the server's own counts."""
    lines = (server.get("/metrics") or "").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"exlong_gen_{name} "))


def main() -> None:
    """Prints a JSON line for each stage."""
    arguments = parse_arguments()
    arguments.work.mkdir(parents=True, exist_ok=True)
    binary = (arguments.binary or peers.build_ours()).resolve()
    command = [binary, "serve", "--model", arguments.model, "--device", "cpu"]
    command += ["--threads", str(arguments.threads)]
    size = arguments.requests // STAGES
    log = arguments.work / "serving.log"
    with serving_clients.started(command, log) as server, ThreadPoolExecutor(arguments.clients) as pool:
        for first in range(0, size * STAGES, size):
            list(pool.map(partial(send, server), range(first, first + size)))
            time.sleep(0.2)
            row = {"requests": first + size, "resident_mb": round(server.resident_mb(), 1)}
            row |= {name: metric(server, name) for name in ("requests_abandoned_total", "requests_open")}
            sys.stdout.write(json.dumps(row) + "\n")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
