#!/usr/bin/env bash
# head.sh WORKERS STUDY OUT [OPTION...]
# Starts a head node, waits for that many workers, runs the study into OUT, and ends the head.
# If OUT already holds a run, it is resumed. The options go to `coseed run`.
# WORKERS_PID may name a process whose end means that the workers will not all come.
set -euo pipefail
workers=$1 study=$2 out=$3
shift 3
: "${RAY_AUTH_TOKEN:?give every node the same secret, such as the output of: openssl rand -hex 32}"

# The address of this machine's name, unless that is loopback, as it is on Debian and Ubuntu.
own_address() {
  python - <<'PYTHON'
import socket

import psutil

named = socket.gethostbyname(socket.gethostname())
cards = [each.address for card in psutil.net_if_addrs().values() for each in card if each.family == socket.AF_INET]
print(next((address for address in [named, *cards] if not address.startswith("127.")), named))
PYTHON
}
ip=${HEAD_IP:-$(own_address)}
port=${HEAD_PORT:-6379}

"$(dirname "$0")/ray-node.sh" --head --node-ip-address "$ip" --port "$port" --include-dashboard false >&2 &
head=$!
# A second SIGTERM must not cut the wait short, or the run would still hold OUT when the next one starts.
trap 'trap "" TERM; kill $(jobs -p) 2>/dev/null || true; wait' EXIT

python - "$ip:$port" "$workers" "$head" "${WORKERS_PID:-$$}" <<'PYTHON'
import sys
import time

import coseed
import psutil
import ray

address, (workers, head, starter) = sys.argv[1], map(int, sys.argv[2:])
stop = time.monotonic() + 600


def wait_on(problem):
    if not psutil.pid_exists(head):
        sys.exit("error: the head ended. The lines above say why.")
    if not psutil.pid_exists(starter):
        sys.exit("error: a worker ended, or could not be started, before all had joined. The lines above say why.")
    if time.monotonic() > stop:
        sys.exit(f"error: {problem}")
    time.sleep(0.5)


while True:
    try:
        with coseed.ray_session(address):
            while (joined := sum(node["Alive"] for node in ray.nodes()) - 1) < workers:
                wait_on(f"{joined} of {workers} workers joined in ten minutes")
        break
    except (coseed.InputError, coseed.RunError) as error:  # the head is still starting
        wait_on(error)
PYTHON

# In the background, because a shell that waits for a command in the foreground does not pass SIGTERM on.
if [ -e "$out/study.json" ]; then
  coseed resume "$out" --address "$ip:$port" &
else
  coseed run "$study" --out "$out" --address "$ip:$port" "$@" &
fi
wait $!
