#!/usr/bin/env bash
# 7B and 13B, each with the full prompt and with the method alone (Table VIII).
source "$(dirname "$0")/common.bash"

for size in 7b 13b; do
    for context in full method-only; do
        use $size with-name $context
        generate "$size $context" rq1-eval
    done
done
score "$@"
