#!/usr/bin/env bash
# Up to five prompts with the same related test, against as many with different ones (Table VII). Read the max table.
source "$(dirname "$0")/common.bash"

use 7b with-name full
generate same netest-diversity --related 5 --same-related
generate different netest-diversity --related 5
score "$@"
