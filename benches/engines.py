"""Times one prompt and the tokens after it, on each CPU engine, with the same model at 8 bits."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from peers import Peers, checkpoint, run

NEW_TOKENS = 32
OPENVINO_SETTINGS: dict[str, dict[str, str]] = {
    "default": {},
    "SDPA": {"ATTENTION_BACKEND": "SDPA"},
    "f32, groups of 64": {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "64"},
    "f32, groups of 64, SDPA": {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "64",
        "ATTENTION_BACKEND": "SDPA",
    },
}


@dataclass(frozen=True)
class Rates:
    """In tokens a second."""

    prefill: float
    decode: float


# Takes the length of the prompt.
Timer = Callable[[int], Rates]


def output_of(*command: str | Path | int, **variables: str) -> Any:
    """What a command prints, as JSON."""
    words = [str(part) for part in command]
    return json.loads(subprocess.check_output(words, stderr=subprocess.DEVNULL, env=os.environ | variables))


def fresh_prompt(length: int) -> list[int]:
    """Other ids each time, or a prefix cache would answer."""
    return [random.randrange(100, 40_000) for _ in range(length)]


def ours(sides: Peers, model: str, length: int, samples: int = 1, kernel: str = "") -> Rates:
    """One run, after the warm-up that `bench` makes."""
    options = f"--model {model} --precision q8 --device cpu --threads {sides.threads} --samples {samples}".split()
    work = f"--prompt-tokens {length} --new-tokens {NEW_TOKENS + 1} --repeats 1".split()
    report = output_of(sides.binary, "bench", "-q", "--json", *options, *work, EXLONG_GEN_KERNEL=kernel)
    return Rates(report["prefill_tps"], report["decode_tps"])


def llama(sides: Peers, model: str, flags: str, length: int) -> Rates:
    """Its warm-up for a prompt is that prompt again, so a short one stands in for it."""
    command = [str(sides.tool("llama-bench")), "-m", str(sides.gguf(model)), *flags.split()]
    command += f"-t {sides.threads} -r 1 --no-warmup -o json".split()
    works = [f"-p 8,{length} -n 0", f"-p 0 -n {NEW_TOKENS} -d {length}"]
    return Rates(*(output_of(*command, *work.split())[-1]["avg_ts"] for work in works))


def ik_llama(sides: Peers, bench: Path, model: str, flags: str, length: int) -> Rates:
    """`-gp` times only the tokens after its prompt."""
    work = f"-t {sides.threads} -r 1 -o json -p {length} -n 0 -gp {length},{NEW_TOKENS} {flags}"
    prefill, decode = output_of(bench, "-m", sides.gguf(model), *work.split())
    return Rates(prefill["avg_ts"], decode["avg_ts"])


def converted(sides: Peers, name: str, tool: str, *arguments: str | Path) -> Path:
    """Runs a peer's own converter once. Its last argument is the folder to write."""
    folder = sides.work / name
    if not folder.exists():
        unfinished = sides.work / f"{name}.part"
        run(Path(sys.executable).with_name(tool), *arguments, unfinished)
        unfinished.rename(folder)
    return folder


def openvino_model(sides: Peers, model: str) -> Path:
    """With weights of 8 bits."""
    flags = ["export", "openvino", "--task", "text-generation-with-past", "--weight-format", "int8", "--model"]
    return converted(sides, f"{model}-openvino", "optimum-cli", *flags, checkpoint(model))


@cache
def openvino_pipeline(sides: Peers, model: str, settings: str) -> Any:
    """Loaded, and warmed up."""
    import openvino_genai

    properties = {"INFERENCE_NUM_THREADS": sides.threads, **OPENVINO_SETTINGS[settings]}
    pipeline = openvino_genai.LLMPipeline(openvino_model(sides, model), "CPU", **properties)
    openvino_rates(pipeline, 64, 2)
    return pipeline


def openvino_rates(pipeline: Any, length: int, new_tokens: int) -> Rates:
    """By its own clock."""
    import numpy
    import openvino

    ids = openvino.Tensor(numpy.array([fresh_prompt(length)], dtype=numpy.int64))
    metrics = pipeline.generate(ids, max_new_tokens=new_tokens, ignore_eos=True, do_sample=False).perf_metrics
    return Rates(1000 * length / metrics.get_ttft().mean, 1000 / metrics.get_tpot().mean)


def openvino(sides: Peers, model: str, settings: str, length: int) -> Rates:
    """OpenVINO GenAI."""
    return openvino_rates(openvino_pipeline(sides, model, settings), length, NEW_TOKENS + 1)


@cache
def ctranslate2_generator(sides: Peers, model: str) -> tuple[Any, list[str]]:
    """Loaded and warmed up, with its vocabulary."""
    import ctranslate2

    flags: list[str | Path] = ["--quantization", "int8", "--force", "--model", checkpoint(model), "--output_dir"]
    folder = converted(sides, f"{model}-ctranslate2", "ct2-transformers-converter", *flags)
    generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=sides.threads)
    vocabulary: list[str] = json.loads((folder / "vocabulary.json").read_text())
    generator.generate_batch([vocabulary[100:164]], max_length=2, include_prompt_in_result=False)
    return generator, vocabulary


def ctranslate2(sides: Peers, model: str, length: int) -> Rates:
    """By the time at which each token comes."""
    generator, vocabulary = ctranslate2_generator(sides, model)
    prompt, began = [vocabulary[token] for token in fresh_prompt(length)], time.perf_counter()
    steps = generator.generate_tokens(prompt, max_length=NEW_TOKENS + 1, min_length=NEW_TOKENS + 1, end_token=[])
    times = [time.perf_counter() for _ in steps]
    return Rates(length / (times[0] - began), (len(times) - 1) / (times[-1] - times[0]))


def candidates(sides: Peers, model: str, ik_bench: Path | None) -> dict[str, dict[str, Timer]]:
    """For each peer, the settings that are worth a trial."""
    llama_flags = ["-fa 1 -ub 512", "-fa 1 -ub 128", "-fa 0 -ub 512"]
    found: dict[str, dict[str, Timer]] = {
        "OpenVINO": {name: partial(openvino, sides, model, name) for name in OPENVINO_SETTINGS},
        "CTranslate2": {"int8": partial(ctranslate2, sides, model)},
        "llama.cpp": {flags: partial(llama, sides, model, flags) for flags in llama_flags},
    }
    if ik_bench:
        ik_flags = ["-fa 1 -rtr 1", "-fa 1 -rtr 1 -thp 1 -mqkv 1", "-fa 0 -rtr 1"]
        found["ik_llama.cpp"] = {flags: partial(ik_llama, sides, ik_bench, model, flags) for flags in ik_flags}
    return found


def unload() -> None:
    """Frees the models that are held in this process."""
    openvino_pipeline.cache_clear()
    ctranslate2_generator.cache_clear()
