#!/usr/bin/env bash
# slurm_cluster.sh FOLDER
# Inside fresh namespaces, runs Slurm's controller and the nodes n1 to n3, which are hosts on a bridge that leads
# nowhere. As on Debian, each host's own name stands for loopback. Killing the process in FOLDER/nN.pid cuts its power.
set -euo pipefail
cd "$1"
export SLURM_CONF=$PWD/slurm.conf
cat >slurm.conf <<CONF
ClusterName=trial
SlurmctldHost=hub(10.79.0.254)
StateSaveLocation=/run/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/%n.pid
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
NodeName=n[1-3] NodeAddr=10.79.0.[1-3] CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
CONF

mount -t tmpfs -o mode=755 private /run
mkdir /run/munge /run/state /run/ray
echo "nameserver 127.0.0.53" >resolv.conf && mount --bind resolv.conf /etc/resolv.conf
hostname hub && ip link set lo up
ip link add switch type bridge && ip address add 10.79.0.254/24 dev switch && ip link set switch up
mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld -D >slurmctld.log 2>&1 &

for n in 1 2 3; do
  printf '127.0.0.1 localhost\n127.0.1.1 n%s\n' $n >n$n.hosts
  unshare --net --uts --pid --fork --mount-proc --kill-child bash -ec "
    hostname n$n && mount --bind n$n.hosts /etc/hosts && mount -t tmpfs private /run/ray
    until ip address add 10.79.0.$n/24 dev cable 2>/dev/null; do sleep 0.05; done
    ip link set lo up && ip link set cable up
    slurmd -D -N n$n & wait" >n$n.log 2>&1 &
  echo $! >n$n.pid
  until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
  ip link add port$n type veth peer name cable netns $! && ip link set port$n master switch up
done
until [ "$(sinfo --noheader --states idle --format %D)" = 3 ]; do sleep 0.2; done
touch ready
wait
