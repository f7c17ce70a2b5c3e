"""Runs one job on each side: exlong-gen, OpenVINO GenAI, llama-server, and transformers with PEFT.

Every side stops at EOS or at the token cap, and samples as exLong does. A peer's time leaves out loading its model.
"""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import engines
from peers import Peers, checkpoint

TEMPERATURE, TOP_K, TOP_P = 0.2, 50, 0.95
# Room for the longest prompt of the SmolLM2 presets, and its answer.
SLOT_TOKENS = 2560
# The server is on this machine, whatever proxy the environment names.
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Job:
    """What both sides are asked for."""

    model: str
    prompts: list[str]
    samples: int
    cap: int


@dataclass(frozen=True)
class Timing:
    """One side's run."""

    seconds: float
    prompt_tokens: int
    output_tokens: int
    peak_mb: int | None = None
    notes: str = ""


def peak_mb(process: subprocess.Popen[Any]) -> int:
    """Waits for the process, and gives its largest resident size."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * 1024 // 1_000_000


def ours(peers: Peers, job: Job, flags: Sequence[str] = ()) -> tuple[Timing, str]:
    """Times the whole `batch` command, from its start to its exit, and gives its output too."""
    with tempfile.TemporaryDirectory(dir=peers.work) as folder:
        source, output = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        source.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in job.prompts))
        settings = (
            f"--model {job.model} --device cpu --precision q8 --threads {peers.threads} --samples {job.samples} "
            f"--max-new-tokens {job.cap} --temperature {TEMPERATURE} --top-k {TOP_K} --top-p {TOP_P} -v"
        )
        command = [str(peers.binary), "batch", str(source), "-o", str(output), *settings.split(), *flags]
        began = time.perf_counter()
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        log = process.stderr.read() if process.stderr else ""
        peak, seconds = peak_mb(process), time.perf_counter() - began
        if process.returncode != 0:
            raise RuntimeError(log)
        text = output.read_text()
    rows = [json.loads(line) for line in text.splitlines()]
    written = sum(output["tokens"] for row in rows for output in row["outputs"])
    notes = "; ".join(re.findall(r"prefix hits .*|draft tokens.*|steps: .*", log))
    return Timing(seconds, sum(row["prompt_tokens"] for row in rows), written, peak, notes), text


def openvino(peers: Peers, job: Job, settings: str) -> Timing:
    """Continuous batching with its prefix cache. The samples of a prompt share one request, and so its blocks."""
    import numpy
    import openvino
    import openvino_genai
    from tokenizers import Tokenizer

    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching, scheduler.cache_size, scheduler.max_num_batched_tokens = True, 2, 512
    properties = {"INFERENCE_NUM_THREADS": peers.threads, **engines.OPENVINO_SETTINGS[settings]}
    folder = engines.openvino_model(peers, job.model)
    pipeline = openvino_genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", properties)
    config = pipeline.get_config()
    config.do_sample, config.temperature, config.top_k, config.top_p = True, TEMPERATURE, TOP_K, TOP_P
    config.num_return_sequences, config.max_new_tokens = job.samples, 2
    tokenizer = Tokenizer.from_file(str(checkpoint(job.model) / "tokenizer.json"))

    def generate(prompts: list[str]) -> tuple[int, int]:
        ids = [tokenizer.encode(prompt).ids for prompt in prompts]
        tensors = [openvino.Tensor(numpy.array([own], dtype=numpy.int64)) for own in ids]
        samples = [sample for row in pipeline.generate(tensors, [config] * len(ids)) for sample in row.m_generation_ids]
        if len(samples) != len(ids) * job.samples:
            message = "OpenVINO gave the wrong number of samples"
            raise RuntimeError(message)
        return sum(map(len, ids)), sum(token != config.eos_token_id for sample in samples for token in sample)

    generate(["warm up"])
    config.max_new_tokens, began = job.cap, time.perf_counter()
    read, written = generate(sorted(job.prompts))
    return Timing(time.perf_counter() - began, read, written)


def post(url: str, body: dict[str, Any]) -> list[dict[str, Any]]:
    """The completions for one request."""
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with LOCAL.open(request) as response:
        answer = json.load(response)
    return answer if isinstance(answer, list) else [answer]


def llama_server(peers: Peers, job: Job, prompts_at_once: int, flags: Sequence[str]) -> Timing:
    """One request for all samples of a prompt, so that it is computed once; sorted, to help the prompt cache."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, slots = f"http://127.0.0.1:{port}/completion", prompts_at_once * job.samples
    settings = f"--host 127.0.0.1 --port {port} -t {peers.threads} -np {slots} -c {slots * SLOT_TOKENS}"
    command = [str(peers.tool("llama-server")), "-m", str(peers.gguf(job.model)), *settings.split(), *flags]
    request = {
        "n_cmpl": job.samples,
        "n_predict": job.cap,
        "cache_prompt": True,
        "samplers": ["top_k", "temperature", "top_p"],
        "temperature": TEMPERATURE,
        "top_k": TOP_K,
        "top_p": TOP_P,
        "seed": 1,
    }
    with (peers.work / "llama-server.log").open("w") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while server.poll() is None:
            try:
                post(url, {"prompt": "warm up", "n_predict": 2})
                break
            except OSError:
                time.sleep(0.2)
        began = time.perf_counter()
        with ThreadPoolExecutor(prompts_at_once) as pool:
            answers = list(pool.map(lambda prompt: post(url, {**request, "prompt": prompt}), sorted(job.prompts)))
        seconds = time.perf_counter() - began
    finally:
        server.kill()
    if any(len(samples) != job.samples for samples in answers):
        message = "llama-server gave the wrong number of samples"
        raise RuntimeError(message)
    written = sum(sample["tokens_predicted"] - (sample["stop_type"] == "eos") for row in answers for sample in row)
    return Timing(seconds, sum(samples[0]["tokens_evaluated"] for samples in answers), written, peak_mb(server))


def transformers_with_peft(peers: Peers, job: Job) -> Timing:
    """As exLong runs: one sample at a time, through an adapter of its shape that is not merged.

    A fresh adapter adds zero, so the weights are those of the other side. f32 is the fastest type without bf16 units.
    """
    # Slow to import, and only this side needs them.
    import peft
    import torch
    import transformers

    torch.set_num_threads(peers.threads)
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint(job.model))
    base = transformers.AutoModelForCausalLM.from_pretrained(checkpoint(job.model), dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=32, lora_alpha=16, target_modules="all-linear")).eval()
    sampling = {"do_sample": True, "temperature": TEMPERATURE, "top_k": TOP_K, "top_p": TOP_P}
    model.generate(**tokenizer("warm up", return_tensors="pt"), max_new_tokens=2, **sampling)

    read, written, began = 0, 0, time.perf_counter()
    for prompt in job.prompts:
        inputs = tokenizer(prompt, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        read += length
        for _ in range(job.samples):
            tokens = model.generate(**inputs, max_new_tokens=job.cap, **sampling)[0, length:]
            written += int((tokens != tokenizer.eos_token_id).sum())
    return Timing(time.perf_counter() - began, read, written)
