#!/usr/bin/env bash
# two_hosts.sh DEPLOY STUDIES ARGUMENT...
# Inside fresh namespaces, joins a second host to this one by a virtual cable, and runs the Slurm script on the two.
# The second host cannot see the folder STUDIES, and its loopback is its own.
set -euo pipefail
export COSEED_DEPLOY=$1
studies=$2
shift 2

# Any question to a name server shows in the trace as one to this address.
echo "nameserver 127.0.0.53" >"$studies/resolv.conf" && mount --bind "$studies/resolv.conf" /etc/resolv.conf
# As on Debian, the head's own name stands for loopback.
printf '127.0.0.1 localhost\n127.0.1.1 near\n10.77.0.2 far\n' >"$studies/hosts" && mount --bind "$studies/hosts" /etc/hosts

unshare --net --uts --mount sleep infinity &
far=$!
trap 'kill "$far"' EXIT
until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
far() { nsenter --target "$far" --net --uts --mount -- "$@"; }

ip link add near type veth peer name far netns "$far"
hostname near && ip link set lo up && ip address add 10.77.0.1/24 dev near && ip link set near up
far sh -c 'hostname far && ip link set lo up && ip address add 10.77.0.2/24 dev far && ip link set far up'
far mount -t tmpfs hidden "$studies"

# Stands in for Slurm's: drops the options, runs the command on the other host, and ends all of it on SIGTERM.
mkdir "$studies/bin"
cat >"$studies/bin/srun" <<SRUN
#!/bin/sh
while [ "\${1#--}" != "\$1" ]; do shift; done
export SLURM_LAUNCH_NODE_IPADDR=10.77.0.1
nsenter --target $far --net --uts --mount -- unshare --pid --fork --mount-proc --kill-child "\$@" &
trap 'kill -KILL \$!' TERM
wait
SRUN
chmod +x "$studies/bin/srun"

cd "$studies"
PATH=$studies/bin:$PATH SLURM_JOB_NUM_NODES=2 SLURMD_NODENAME=near "$COSEED_DEPLOY/slurm.sbatch" "$@"
