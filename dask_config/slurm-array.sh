#!/usr/bin/env bash
# A study as a SLURM job array, with no Dask scheduler and no network ports. With recoup on your PATH:
#
#   sbatch slurm-array.sh study.toml runs/study
#
# Each task runs one shard, and the one that completes the folder writes the report. If some run out of
# time, submit the whole array again, with any number of tasks: it computes only what is missing.

#SBATCH --job-name=recoup
#SBATCH --array=1-20
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=1G
#SBATCH --time=02:00:00
#SBATCH --output=recoup-%A-%a.log

set -euo pipefail
study=${1:?give the study file}
out=${2:?give the results folder}

if ((SLURM_ARRAY_TASK_COUNT != SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1)); then
    echo "The array must have no gaps, as in --array=1-20." >&2
    exit 1
fi
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))

exec recoup run "$study" --out "$out" --shard "$shard/$SLURM_ARRAY_TASK_COUNT" "${@:3}"
