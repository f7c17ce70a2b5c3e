#!/usr/bin/env bash
# For action.yml. `key` names the source for the cache; `install` puts exlong-gen on the path of later steps.
set -euo pipefail
home=$RUNNER_TEMP/exlong-gen

if [ "$1" = key ]; then
    cd "$GITHUB_ACTION_PATH"
    key=$(find Cargo.* pyproject.toml src crates kernels models -type f | sort | git hash-object --stdin-paths | git hash-object --stdin)
    echo "key=$key" >>"$GITHUB_OUTPUT"
    exit
fi

python3 -m venv "$home/venv"
programs=$home/venv/bin
[ -d "$programs" ] || programs=$home/venv/Scripts
if [ -z "$WHEEL" ] && [ ! -d "$home/wheels" ]; then
    "$programs/pip" wheel --no-deps --wheel-dir "$home/wheels" "$GITHUB_ACTION_PATH"
fi
"$programs/pip" install --quiet "${WHEEL:-$(echo "$home"/wheels/*.whl)}"
# Only the one program, so that this environment's Python does not hide the job's own.
mkdir -p "$home/bin"
cp "$programs"/exlong-gen* "$home/bin"
echo "$home/bin" >>"$GITHUB_PATH"
