#!/usr/bin/env bash
# An adapter trained and asked without the stack trace and the guard, beside the full one (Table VI).
source "$(dirname "$0")/common.bash"

use 7b with-name full
generate full rq1-eval
use 7b with-name no-guard
generate no-guard rq1-eval
score "$@"
