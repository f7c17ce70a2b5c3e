#!/usr/bin/env bash
# For action.yml: runs the check, and puts each finding on its line of the diff.
set -euo pipefail
sarif=$RUNNER_TEMP/exlong-gen.sarif
rm -f "$sarif"

if [ "$SINCE" != all ]; then
    if [ "$(git -C "$PROJECT" rev-parse --is-shallow-repository)" = true ]; then
        git -C "$PROJECT" fetch --quiet --no-tags --unshallow origin "$(git -C "$PROJECT" rev-parse HEAD)" '+refs/heads/*:refs/remotes/origin/*'
    fi
    if [ -z "$SINCE" ] && [ -n "${GITHUB_BASE_REF:-}" ]; then
        SINCE=origin/$GITHUB_BASE_REF
    elif [ -z "$SINCE" ]; then
        # A new branch has no earlier commit, and after a forced push that one is gone.
        SINCE=$(git -C "$PROJECT" rev-parse --quiet --verify "$BEFORE^{commit}") || SINCE=origin/$DEFAULT_BRANCH
    fi
fi

arguments=(suite --check --project "$PROJECT" --sarif "$sarif")
[ "$SINCE" = all ] || arguments+=(--since "$SINCE")
while read -r line; do
    [ -z "$line" ] || arguments+=("$line")
done <<<"$ARGS"

status=0
exlong-gen "${arguments[@]}" || status=$?
if [ -f "$sarif" ]; then
    echo "sarif=$sarif" >>"$GITHUB_OUTPUT"
    python3 - "$sarif" <<'PYTHON'
import json, sys, urllib.parse

for result in json.load(open(sys.argv[1], encoding="utf-8"))["runs"][0]["results"]:
    place = result["locations"][0]["physicalLocation"]
    file = urllib.parse.unquote(place["artifactLocation"]["uri"]).translate({ord(c): f"%{ord(c):02X}" for c in "%\r\n:,"})
    text = result["message"]["text"].replace("{{", "{").replace("}}", "}").replace("%", "%25")
    print(f"::{result['level']} file={file},line={place['region']['startLine']},title=exlong-gen::{text}")
PYTHON
fi
exit "$status"
