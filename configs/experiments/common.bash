# The steps that the experiments share. Each step goes on where it was stopped, and experiments reuse one another's runs.
# docs/training.md describes the variables.
set -euo pipefail

configs=$(dirname "${BASH_SOURCE[0]}")/..
hub=hf://datasets/EngineeringSoftware/exLong-dataset
: "${SETS:?name the folder that holds rq1-eval, rq2 and netest-diversity}"
: "${CHECKOUTS:?name the folder that holds a checkout of each project}"
: "${OUT:=experiments}" "${EXLONG_GEN:=exlong-gen}"
: "${MODEL_7B:=codellama/CodeLlama-7b-Instruct-hf}" "${MODEL_13B:=codellama/CodeLlama-13b-Instruct-hf}"
: "${TRAIN_WITH_NAME:=$hub/with-EBT-name/train-conditionnestack2e-with-name-ft.jsonl}"
: "${TRAIN_NO_NAME:=$hub/no-EBT-name/train-conditionnestack2e-no-name-ft.jsonl}"
runs=()

# use SIZE NAMING CONTEXT: trains that adapter with exLong's recipe, and makes it the one that `generate` runs.
use() {
    local rows=$TRAIN_NO_NAME given=${ADAPTER_NO_NAME:-}
    setup=$1-$2-$3 model=$MODEL_7B prompting=(--context "$3")
    if [ "$1" = 13b ]; then model=$MODEL_13B; fi
    if [ "$2" = with-name ]; then
        rows=$TRAIN_WITH_NAME given=${ADAPTER_WITH_NAME:-}
        prompting+=(--with-name)
    fi
    if [ "$1-$3" = 7b-full ] && [ -n "$given" ]; then
        adapter=$given setup=$setup-given
        return
    fi
    if [ "$3" != full ]; then
        "$EXLONG_GEN" mine --import "$rows" --model "$model" "${prompting[@]}" -o "$OUT/rows/train-$setup.jsonl"
        rows=$OUT/rows/train-$setup.jsonl
    fi
    adapter=$OUT/adapters/$setup
    # shellcheck disable=SC2086
    "$EXLONG_GEN" train "$rows" -o "$adapter" --model "$model" --config "$configs/train/exlong.toml" ${TRAIN_FLAGS:-}
}

# generate LABEL SET [FLAGS OF mine]: answers a raw set with exLong's decoding, as one column of the table.
generate() {
    local label=$1 set=$2 name
    shift 2
    name=$set-$setup$(printf %s "$@")
    data=$OUT/rows/$name.jsonl
    "$EXLONG_GEN" mine --import "$SETS/$set" --model "$model" "${prompting[@]}" "$@" -o "$data"
    # A row that fails is named again by `score`, and counts as 0 there.
    # shellcheck disable=SC2086
    "$EXLONG_GEN" batch "$data" -o "$OUT/runs/$name.jsonl" --model "$model" --adapter "$adapter" \
        --config "$configs/exlong.toml" ${BATCH_FLAGS:-} || [ $? = 1 ]
    runs+=("$label=$OUT/runs/$name.jsonl")
}

# score [FLAGS OF eval]: compares the columns so far.
score() {
    "$EXLONG_GEN" eval "$data" "${runs[@]}" --projects "$CHECKOUTS" -o "$OUT/$(basename "$0" .sh)" "$@"
}
