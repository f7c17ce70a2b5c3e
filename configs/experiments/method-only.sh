#!/usr/bin/env bash
# An adapter trained and asked without the stack trace, the guard and the related test, beside the full one (Table VI).
source "$(dirname "$0")/common.bash"

use 7b with-name full
generate full rq1-eval
use 7b with-name method-only
generate method-only rq1-eval
score "$@"
