#!/usr/bin/env bash
# Checks the boundaries of docs/architecture.md that the compiler does not.
set -euo pipefail
cd "$(dirname "$0")/.."

# forbid PATTERN ARGUMENTS...: no crate of that name is among the dependencies.
forbid() {
    local crates
    crates=$(cargo tree --locked --edges normal --prefix none "${@:2}")
    if grep -E "^($1)" <<<"$crates"; then
        echo "${*:2} must not depend on these crates" >&2
        exit 1
    fi
}

forbid 'tree-sitter|clap|indicatif|console |exlong-(testgen|java|python|train|remote|server)' -p exlong-gen --no-default-features
forbid 'candle|tokenizers|exlong-(engine|kernels)|clap|indicatif' -p exlong-java -p exlong-python -p exlong-remote
forbid 'tree-sitter|clap|indicatif|exlong-(testgen|remote)' -p exlong-server
if grep -rnP 'exlong_(?!gen\b)' src/cli; then
    echo "the command line may use only the public API" >&2
    exit 1
fi
