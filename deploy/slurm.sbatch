#!/usr/bin/env bash
# sbatch --nodes 4 deploy/slurm.sbatch STUDY OUT [OPTION...]
# Submit from the checkout, or set COSEED_DEPLOY to this folder, with an environment active that every node sees.
# The job outlives a lost worker. A job that is requeued or submitted again resumes OUT.
#SBATCH --job-name=coseed
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
deploy=${COSEED_DEPLOY:-$SLURM_SUBMIT_DIR/deploy}
workers=$((SLURM_JOB_NUM_NODES - 1))

# The token travels in the environment: other users can read a command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN HEAD_IP HEAD_PORT=${HEAD_PORT:-6379} WORKERS_PID

trap 'trap "" TERM; kill $(jobs -p) ${step:-} 2>/dev/null || true; wait' EXIT
if [ "$workers" -gt 0 ]; then
  elsewhere=(--exclude="$SLURMD_NODENAME" --export=ALL)
  HEAD_IP=${HEAD_IP:-$(python -c 'import socket; print(socket.gethostbyname(socket.gethostname()))')}
  if [[ $HEAD_IP == 127.* ]]; then # as on Debian and Ubuntu; a worker knows where it sees this node
    HEAD_IP=$(srun --nodes=1 --ntasks=1 "${elsewhere[@]}" env | sed -n 's/^SLURM_LAUNCH_NODE_IPADDR=//p')
    : "${HEAD_IP:?set it to the address at which the other nodes reach this one}"
  fi
  # Without the last three options, the loss of one worker would end the others.
  exec {news}< <(exec srun --nodes="$workers" --ntasks="$workers" "${elsewhere[@]}" \
    --no-kill --kill-on-bad-exit=0 --wait=0 \
    bash -c '"$@" >&2; echo worker ended' - "$deploy/ray-node.sh" --address "$HEAD_IP:$HEAD_PORT")
  step=$!
  grep --quiet 'worker ended' <&"$news" & # ends with the first worker, or with srun
  WORKERS_PID=$!
fi
"$deploy/head.sh" "$workers" "$@" &
wait $!
