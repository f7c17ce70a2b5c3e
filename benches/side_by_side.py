"""Times q8 prefill and decode against OpenVINO GenAI, CTranslate2, llama.cpp and perhaps ik_llama.cpp.

A short trial finds each peer's best settings for each case. Then all take turns, and medians are compared. Prints a
table with our ratio to the fastest peer, and how much of the machine's measured limits we reach.

Needs what peers.py needs, and `pip install torch==2.9.* openvino-genai 'optimum-intel[openvino]' nncf ctranslate2`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import engines
import peers
from engines import NEW_TOKENS, Rates, Timer

OURS = "exlong-gen"
CASES = ["prefill", "decode"]
SAMPLES = [5, 12, 24, 64]


@dataclass(frozen=True)
class Row:
    """The rates are tokens per second."""

    model: str
    case: str
    ours: float
    peers: dict[str, float]
    share_of_limit: float

    @property
    def fastest_peer(self) -> str:
        """Its name."""
        return max(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        """To the fastest peer."""
        return self.ours / self.peers[self.fastest_peer]


def measure_peak(sides: peers.Peers) -> dict[str, float]:
    """Bytes read for decode, and 8-bit products for prefill, per second."""
    probe = sides.work / "peak"
    if not probe.exists():
        peers.run("cc", "-O2", "-march=native", "-fopenmp", Path(__file__).with_name("peak.c"), "-o", probe)
    peak = json.loads(subprocess.check_output(probe, env=os.environ | {"OMP_NUM_THREADS": str(sides.threads)}))
    return {"prefill": peak["products"], "decode": peak["bytes"]}


def needed_per_token(model: str, case: str, length: int) -> float:
    """For decode, the bytes that must be read. For prefill, the products, with a 16-bit one counted as two."""
    config = json.loads((peers.checkpoint(model) / "config.json").read_text())
    hidden, layers = config["hidden_size"], config["num_hidden_layers"]
    key_width = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    qkv, rest = hidden * (hidden + 2 * key_width), hidden * (hidden + 3 * config["intermediate_size"])
    if case == "decode":
        cache = layers * 2 * key_width * 2 * (length + NEW_TOKENS / 2)
        return float(layers * (qkv + rest) + config["vocab_size"] * hidden + cache)
    attention = 2 * hidden * length / 2
    return float(layers * qkv + (layers - 1) * (rest + 2 * attention))


def best_settings(sides: peers.Peers, candidates: dict[str, dict[str, Timer]], length: int) -> dict[str, list[str]]:
    """For each peer, its fastest settings for each case. The trials are kept for later runs."""
    kept = sides.work / f"trials-{sides.threads}-{length}.json"
    trials: dict[str, dict[str, list[float]]] = json.loads(kept.read_text()) if kept.exists() else {}
    best = {}
    for peer, timers in candidates.items():
        for name in timers.keys() - trials.setdefault(peer, {}).keys():
            runs = [timers[name](length) for _ in range(2)]
            trials[peer][name] = [max(getattr(rates, case) for rates in runs) for case in CASES]
            kept.write_text(json.dumps(trials))
            engines.unload()
        best[peer] = [max((trials[peer][name][index], name) for name in timers)[1] for index in range(len(CASES))]
        print(f"{peer}: {best[peer]}, from {trials[peer]}", file=sys.stderr)
    return best


def compare(sides: peers.Peers, model: str, timers: dict[str, list[Timer]], length: int, rounds: int) -> list[Row]:
    """Runs the sides in turn, and the probe of the machine's limits with them."""
    turns: dict[str, list[Rates]] = {name: [] for name in timers}
    peaks = []
    for _ in range(rounds):
        peaks.append(measure_peak(sides))
        for name, (for_prefill, for_decode) in timers.items():
            first = for_prefill(length)
            turns[name].append(first if for_decode is for_prefill else Rates(first.prefill, for_decode(length).decode))
            print(f"{model}, {name}: {turns[name][-1]}", file=sys.stderr)
    engines.unload()
    rows = []
    for case in CASES:
        medians = {name: statistics.median(getattr(rates, case) for rates in own) for name, own in turns.items()}
        ours, limit = medians.pop(OURS), statistics.median(peak[case] for peak in peaks)
        print(f"{model}, the limit of {case}: {limit:.3g} a second", file=sys.stderr)
        rows.append(Row(model, case, ours, medians, ours * needed_per_token(model, case, length) / limit))
    return rows


def compare_kernels(sides: peers.Peers, model: str, kernels: list[str], length: int, rounds: int) -> None:
    """Prints each one's medians, and its prefill as a multiple of the first's in the same turn."""
    turns = [[engines.ours(sides, model, length, kernel=kernel) for kernel in kernels] for _ in range(rounds)]
    print("| kernels | prefill | decode | prefill against the first |\n|---|---|---|---|")
    for index, kernel in enumerate(kernels):
        prefill, decode = (statistics.median(getattr(turn[index], case) for turn in turns) for case in CASES)
        ratio = statistics.median(turn[index].prefill / turn[0].prefill for turn in turns)
        print(f"| {kernel} | {prefill:.0f} | {decode:.1f} | {ratio:.2f}× |")


def plot(rows: list[Row], path: Path) -> None:
    """A bar for each ratio."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "exlong-gen"})
    figure = Figure(figsize=(7.5, 0.45 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    names = [f"{peers.MODELS[row.model].split('-')[1]}, {row.case}" for row in rows]
    bars = axes.barh(names, [row.ratio for row in rows], color="#3b6ea5", height=0.6)
    axes.bar_label(bars, [f"{row.ratio:.1f}× {row.fastest_peer}" for row in rows], padding=4)
    axes.axvline(1, color="black", linestyle="--", linewidth=1)
    axes.set_xlabel("tokens per second, as a multiple of the fastest peer's (dashed)")
    axes.invert_yaxis()
    axes.margins(x=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    """Runs both cases for every model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["small", "medium"], choices=list(peers.MODELS))
    parser.add_argument("--prompt-tokens", type=int, default=512, help="read in prefill, and before decode")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side")
    parser.add_argument("--ik", type=Path, help="the llama-bench of a native build of ik_llama.cpp")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="leave these peers out")
    parser.add_argument("--kernels", nargs="+", default=[], help="time these kernels of ours in place of the peers")
    parser.add_argument("--samples", action="store_true", help="also time several samples of one prompt")
    parser.add_argument("--plot", type=Path, help="draw the ratios here (needs matplotlib)")
    peers.add_arguments(parser)
    arguments = parser.parse_args()
    sides, length = peers.Peers.from_arguments(arguments), arguments.prompt_tokens
    if arguments.kernels:
        compare_kernels(sides, arguments.models[0], arguments.kernels, length, arguments.rounds)
        return
    tried = engines.candidates(sides, "small", arguments.ik)
    names = [name for name in tried if name not in arguments.without]
    settings = best_settings(sides, {name: tried[name] for name in names}, length)
    print(f"{peers.processor()}, {sides.threads} threads, {length} tokens\n")
    print(f"| model | case | {OURS} | {' | '.join(names)} | ratio to the fastest | share of the limit |")
    print("|---" * (len(names) + 5) + "|")
    rows = []
    for model in arguments.models:
        found = engines.candidates(sides, model, arguments.ik)
        timers: dict[str, list[Timer]] = {OURS: [partial(engines.ours, sides, model)] * len(CASES)}
        timers |= {peer: [found[peer][name] for name in settings[peer]] for peer in names}
        for row in compare(sides, model, timers, length, arguments.rounds):
            rows.append(row)
            rates = " | ".join(f"{rate:.1f}" for rate in [row.ours, *row.peers.values()])
            print(f"| {model} | {row.case} | {rates} | {row.ratio:.2f}× | {row.share_of_limit:.0%} |", flush=True)
    if arguments.samples:
        print(f"\n| samples decoded together, {arguments.models[0]} | tokens per second |\n|---|---|")
        for samples in SAMPLES:
            print(f"| {samples} | {engines.ours(sides, arguments.models[0], length, samples).decode:.0f} |", flush=True)
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
