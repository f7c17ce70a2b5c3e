#!/bin/bash
# Runs `exlong-gen train` on one GPU, with a build that has the feature train-cuda. Ask for resources on the command line:
#
#   exlong-gen models pull codellama/CodeLlama-7b-Instruct-hf
#   sbatch --gpus=1 --mem=32G --time=24:00:00 train.sbatch ROWS.jsonl FOLDER --device cuda [FLAGS OF train]
#
# A job that is requeued goes on from its last checkpoint, and so does the same job submitted again.
# EXLONG_GEN names the program, if it is not on the PATH.

#SBATCH --job-name=exlong-gen-train
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=exlong-gen-train-%j.log
#SBATCH --signal=B:TERM@120

set -euo pipefail

rows=${1:?usage: sbatch train.sbatch ROWS.jsonl FOLDER [FLAGS]}
folder=${2:?usage: sbatch train.sbatch ROWS.jsonl FOLDER [FLAGS]}
shift 2

# With exec, Slurm's SIGTERM reaches the program itself, which then saves a checkpoint.
exec "${EXLONG_GEN:-exlong-gen}" train "$rows" -o "$folder" "$@"
