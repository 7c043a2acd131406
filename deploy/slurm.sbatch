#!/usr/bin/env bash
# sbatch --nodes 4 deploy/slurm.sbatch STUDY OUT [OPTION...]
# Submit from the checkout, or set COSEED_DEPLOY to this folder, with an environment active that every node sees.
# A job that is requeued or submitted again resumes OUT.
#SBATCH --job-name=coseed
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
set -euo pipefail
deploy=${COSEED_DEPLOY:-$SLURM_SUBMIT_DIR/deploy}
workers=$((SLURM_JOB_NUM_NODES - 1))

# The token travels in the environment: other users can read a command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
HEAD_IP=${HEAD_IP:-$(python -c 'import socket; print(socket.gethostbyname(socket.gethostname()))')}
export RAY_AUTH_TOKEN HEAD_IP HEAD_PORT=${HEAD_PORT:-6379}

trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
if [ "$workers" -gt 0 ]; then
  # Without the last three options, the loss of one worker would end the others.
  srun --nodes="$workers" --ntasks="$workers" --exclude="$SLURMD_NODENAME" --export=ALL \
    --no-kill --kill-on-bad-exit=0 --wait=0 \
    "$deploy/ray-node.sh" --address "$HEAD_IP:$HEAD_PORT" >&2 &
fi
"$deploy/head.sh" "$workers" "$@" &
wait $!
