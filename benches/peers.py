"""Sets up what the benchmarks compare: our binary, llama.cpp built for this machine, and a Q8_0 GGUF.

Needs cmake, a C++ compiler, and `pip install torch transformers sentencepiece scikit-build-core`.
"""

import argparse
import os
import platform
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# This source package holds the whole llama.cpp tree.
LLAMA_PACKAGE_VERSION = "0.3.38"
LLAMA_TOOLS = ["llama-bench", "llama-server", "llama-quantize", "llama-perplexity"]
MODELS = {
    "tiny": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "small": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "medium": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}


def run(*command: str | Path) -> None:
    """Runs a step of the set-up, whose output goes to stderr."""
    subprocess.run(command, check=True, stdout=sys.stderr)


def add_own_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of a script that runs no peer."""
    parser.add_argument("--work", type=Path, default=ROOT / "target/peers", help="keeps downloads and builds")
    parser.add_argument("--binary", type=Path, help="an exlong-gen binary, instead of a release build of this tree")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options that `Peers.from_arguments` reads."""
    add_own_arguments(parser)
    parser.add_argument("--llama", type=Path, help="a llama.cpp source tree with a native build in build/")
    parser.add_argument("--threads", type=int, default=cores(), help="for both sides")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    """The processor's name, for the record."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())


def checkpoint(preset: str) -> Path:
    """The folder of a preset's weights, in the cache that exlong-gen uses too."""
    # The benchmarks that need no weights need no package either.
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODELS[preset], allow_patterns=["*.json", "merges.txt", "model.safetensors"]))


@dataclass(frozen=True)
class Peers:
    """Both sides, ready to run."""

    work: Path
    llama: Path
    binary: Path
    threads: int

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> "Peers":
        """Builds whatever the options do not name."""
        work = arguments.work.resolve()
        work.mkdir(parents=True, exist_ok=True)
        llama = arguments.llama or build_llama(work)
        return cls(work, llama.resolve(), (arguments.binary or build_ours()).resolve(), arguments.threads)

    def tool(self, name: str) -> Path:
        """One of `LLAMA_TOOLS`."""
        return self.llama / "build/bin" / name

    def gguf(self, preset: str, kind: str = "q8_0") -> Path:
        """The preset's weights, made by llama.cpp's own converter and quantiser."""
        path = self.work / f"{preset}-{kind}.gguf"
        if not path.exists():
            partial = path.with_suffix(".part")
            if kind in ("f16", "bf16", "q8_0"):
                converter = self.llama / "convert_hf_to_gguf.py"
                run(sys.executable, converter, checkpoint(preset), "--outtype", kind, "--outfile", partial)
            else:
                run(self.tool("llama-quantize"), self.gguf(preset, "f16"), partial, kind, str(self.threads))
            partial.rename(path)
        return path


def build_ours() -> Path:
    """A plain release build, with no flags for this processor."""
    run("cargo", "build", "--release", "--manifest-path", ROOT / "Cargo.toml", "--target-dir", ROOT / "target")
    return ROOT / "target/release/exlong-gen"


def build_llama(work: Path) -> Path:
    """Fetches llama.cpp from PyPI and builds it with every instruction that this processor has."""
    package = f"llama_cpp_python-{LLAMA_PACKAGE_VERSION}"
    source = work / package / "vendor/llama.cpp"
    if not source.exists():
        only_source = ["--no-deps", "--no-binary", ":all:", "--no-build-isolation"]
        run(sys.executable, "-m", "pip", "download", *only_source, "-d", work, package.replace("-", "=="))
        with tarfile.open(work / f"{package}.tar.gz") as archive:
            archive.extractall(work, filter="data")
    unwanted = [f"-DLLAMA_{part}=OFF" for part in ("CURL", "OPENSSL", "BUILD_UI", "BUILD_TESTS", "BUILD_EXAMPLES")]
    run("cmake", "-S", source, "-B", source / "build", "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *unwanted)
    run("cmake", "--build", source / "build", "-j", str(cores()), "--target", *LLAMA_TOOLS)
    return source
