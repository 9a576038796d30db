#!/bin/bash
# Trains on 2 nodes of 4 GPUs, across as many time limits and preemptions as it takes. From a
# checkout that all nodes share, after `make install`:
#
#   sbatch scripts/train.sbatch vqa --records work/vqa/records --out work/vqa/run
#
# JAX gives each task the GPU with its local number, so every task must see all of its node's.
#SBATCH --job-name=vlc-jax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# In some versions of SLURM, srun does not inherit --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" .venv/bin/vlc-jax train "$@" --distributed
status=$?

# 143 is "saved and stopped": here, five minutes before the time limit.
if [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
