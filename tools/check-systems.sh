#!/usr/bin/env bash
# Type-checks and lints the code for Windows and macOS, with neither's C compiler or SDK.
#
# A type check links nothing, so `true` stands in for the C compiler and the archiver.
set -euo pipefail
cd "$(dirname "$0")/.."

# check TARGET ARGUMENTS...
check() {
    if ! rustup target list --installed | grep -x "$1" >/dev/null && ! rustup target add "$1"; then
        echo "skipping $1, whose standard library cannot be installed" >&2
        return
    fi
    env "CC_${1//-/_}=true" "AR_${1//-/_}=true" cargo clippy --locked --target "$@" -- -D warnings
}

check x86_64-pc-windows-gnu
# The other crates have no code of their own for macOS or for Arm, and would double the time.
check aarch64-apple-darwin -p exlong-base -p exlong-testgen -p exlong-kernels
