#!/usr/bin/env bash
# head.sh WORKERS STUDY OUT [OPTION...]
# Starts a head node, waits for that many workers, runs the study into OUT, and ends the head.
# If OUT already holds a run, it is resumed. The options go to `coseed run`.
set -euo pipefail
workers=$1 study=$2 out=$3
shift 3
: "${RAY_AUTH_TOKEN:?give every node the same secret, such as the output of: openssl rand -hex 32}"
ip=${HEAD_IP:-$(python -c 'import socket; print(socket.gethostbyname(socket.gethostname()))')}
port=${HEAD_PORT:-6379}

"$(dirname "$0")/ray-node.sh" --head --node-ip-address "$ip" --port "$port" --include-dashboard false >&2 &
head=$!
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

python - "$ip:$port" "$workers" "$head" <<'PYTHON'
import sys
import time

import coseed
import psutil
import ray

address, workers, head = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
stop, problem = time.monotonic() + 600, "the head ended"
while time.monotonic() < stop and psutil.pid_exists(head):
    try:
        with coseed.ray_session(address):
            while (joined := sum(node["Alive"] for node in ray.nodes()) - 1) < workers and time.monotonic() < stop:
                time.sleep(0.5)
        sys.exit(0 if joined >= workers else f"error: {joined} of {workers} workers joined in ten minutes")
    except (coseed.InputError, coseed.RunError) as error:  # the head is still starting
        problem = error
        time.sleep(0.5)
sys.exit(f"error: {problem}")
PYTHON

# In the background, because a shell that waits for a command in the foreground does not pass SIGTERM on.
if [ -e "$out/study.json" ]; then
  coseed resume "$out" --address "$ip:$port" &
else
  coseed run "$study" --out "$out" --address "$ip:$port" "$@" &
fi
wait $!
