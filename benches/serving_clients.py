"""Starts a server with OpenAI's API, and sends it streamed requests."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Answer:
    """One request, with times from when it was sent."""

    first_token: float
    prompt_tokens: int
    output_tokens: int
    choices: int


@dataclass(frozen=True)
class Server:
    """A server on this machine."""

    process: subprocess.Popen[bytes]
    port: int

    def connect(self) -> contextlib.closing[http.client.HTTPConnection]:
        """A new connection, which no proxy gets."""
        return contextlib.closing(http.client.HTTPConnection(HOST, self.port))

    def get(self, path: str) -> str | None:
        """The body, if the server is up and answers with 200."""
        with self.connect() as connection, contextlib.suppress(OSError):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        return None

    @contextlib.contextmanager
    def post(self, body: dict[str, Any]) -> Iterator[http.client.HTTPConnection]:
        """Sends a request for a completion, and hangs up afterwards."""
        with self.connect() as connection:
            connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
            yield connection

    def complete(self, body: dict[str, Any]) -> Answer:
        """Streams a completion to its end."""
        began, first_token, usages, choices = time.perf_counter(), None, [], 0
        with self.post({**body, "stream": True, "stream_options": {"include_usage": True}}) as connection:
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(response.read().decode())
            for line in response:
                event = json.loads(line.removeprefix(b"data: ")) if line.startswith(b"data: {") else {}
                if "error" in event:
                    raise RuntimeError(event["error"])
                for choice in event.get("choices", []):
                    choices += choice["finish_reason"] is not None
                    if first_token is None and (choice["text"] or choice["finish_reason"]):
                        first_token = time.perf_counter() - began
                # We give one for the request, and llama-server one for each choice.
                usages += [event["usage"]] if event.get("usage") else []
        if first_token is None or choices != body.get("n", 1):
            message = f"the server finished {choices} choices"
            raise RuntimeError(message)
        written = sum(usage["completion_tokens"] for usage in usages)
        return Answer(first_token, max(usage["prompt_tokens"] for usage in usages), written, choices)

    def resident_mb(self) -> float:
        """Its memory now."""
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextlib.contextmanager
def started(command: Sequence[str | Path], log: Path) -> Iterator[Server]:
    """Runs the command on a free port, with no key, and waits until its model is loaded."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    with log.open("w") as output:
        address = ["--host", HOST, "--port", str(port)]
        server = Server(subprocess.Popen([*command, *address], stdout=output, stderr=output, env=environment), port)
    try:
        while server.get("/health") is None:
            if server.process.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)
        yield server
    finally:
        server.process.kill()
        server.process.wait()
