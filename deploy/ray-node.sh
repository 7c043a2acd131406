#!/usr/bin/env bash
# One Ray node, until it is sent SIGTERM. The arguments go to `ray start`, as in: ray-node.sh --address HEAD:6379
set -euo pipefail
: "${RAY_AUTH_TOKEN:?give every node the same secret, such as the output of: openssl rand -hex 32}"
export RAY_AUTH_MODE=token RAY_worker_niceness=0 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# With usage statistics off, a head still posts one report to this URL, and still asks cloud metadata
# addresses where it runs unless its home holds a bootstrap file. Ray still points a UDP socket at 8.8.8.8 to learn
# its own address, and sends nothing on it.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
export HOME=$XDG_CACHE_HOME/coseed/ray-home
mkdir -p "$HOME"
[ -s "$HOME/ray_bootstrap_config.yaml" ] || echo '{}' >"$HOME/ray_bootstrap_config.yaml"

# Draining is for servers, and takes half a minute once the head has gone.
RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0 exec ray start --block "$@"
