#!/usr/bin/env bash
# The machine view: a prompt for each throw and related test (Table IX). Read the max table.
source "$(dirname "$0")/common.bash"

use 7b no-name full
# exLong shows no stack trace here.
prompting=(--context no-stack)
generate exLong rq2 --related 255
score "$@"
