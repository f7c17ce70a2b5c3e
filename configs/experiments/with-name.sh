#!/usr/bin/env bash
# The developer view, with the test's name in the prompt (the paper's Table IV).
source "$(dirname "$0")/common.bash"

use 7b with-name full
generate exLong rq1-eval
score "$@"
