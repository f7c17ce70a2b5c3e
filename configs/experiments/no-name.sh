#!/usr/bin/env bash
# The developer view, without the test's name (Table V).
source "$(dirname "$0")/common.bash"

use 7b no-name full
generate exLong rq1-eval
score "$@"
