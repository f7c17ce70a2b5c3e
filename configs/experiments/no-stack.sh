#!/usr/bin/env bash
# An adapter trained and asked without the stack trace, beside the full one (Table VI).
source "$(dirname "$0")/common.bash"

use 7b with-name full
generate full rq1-eval
use 7b with-name no-stack
generate no-stack rq1-eval
score "$@"
