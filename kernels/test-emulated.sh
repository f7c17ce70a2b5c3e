#!/bin/sh
# Runs the kernels' tests on processors that this x86-64 Linux machine is not. Needs:
#     apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
#     rustup target add aarch64-unknown-linux-gnu
set -eu
cd "$(dirname "$0")"

# emulate TARGET KERNEL QEMU...: the tests fail unless KERNEL is the best that the emulated processor has.
emulate() {
    target=$1 kernel=$2
    shift 2
    echo "== $kernel, under $*"
    EXPECTED_KERNEL=$kernel cargo test --quiet --package exlong-kernels --lib --target "$target" \
        --config "target.$target.runner='$*'"
}

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
emulate aarch64-unknown-linux-gnu neon-i8mm qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu max,sve=off,pauth=off
emulate x86_64-unknown-linux-gnu portable qemu-x86_64 -cpu Nehalem
