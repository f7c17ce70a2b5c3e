#!/usr/bin/env bash
# Type-checks the build that trains on a GPU, on a machine without CUDA.
#
# candle's build script runs nvcc on 26 files of its own kernels, and a type check reads none of the results.
# So this script stands in for nvcc, and writes them empty.
set -euo pipefail

if [ $# = 0 ]; then
    cd "$(dirname "$0")/.."
    # No real build may find the empty kernels.
    trap 'rm -rf target/debug/{build,.fingerprint}/candle-kernels-*' EXIT
    NVCC=$PWD/tools/check-train-cuda.sh CUDA_COMPUTE_CAP=80 \
        cargo check --locked --all-targets --features train-cuda --target-dir target
    exit
fi
source=${*: -1}
while [ $# -gt 0 ]; do
    case $1 in
    -o) : >"$2" ;;
    --output-directory) : >"$2/$(basename "$source" .cu).ptx" ;;
    esac
    shift
done
