#!/bin/bash
# Starts or stops Slurm on loopback for the tests: slurm.sh start|start-site|start-fabric|stop FOLDER
# `start` gives two nodes that each claim two P100s, whose device files lead nowhere.
# `start-site` gives two clusters with one accounting database: `near` has limits and GPUs with no
# type, and `far` counts neither GPUs nor memory. scripts/engines.sh and the tests call this.
# `start-fabric` gives three nodes, each in a network namespace, on one bridge. Call it only in
# namespaces of its own for mounts, processes and the network, whose end is its end.
set -euo pipefail

state=$2
host=$(hostname -s)
node="NodeHostname=$host NodeAddr=127.0.0.1 CPUs=2"
controller=127.0.0.1
listening=CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
export SLURM_CONF=$state/slurm.conf

# configure FOLDER NAME PORT, with the cluster's own lines on standard input
configure() {
    mkdir -p "$1/state"
    cat >"$1/slurm.conf" <<END
ClusterName=$2
SlurmctldHost=$host($controller)
SlurmctldPort=$3
$listening
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$state/munge/sock
StateSaveLocation=$1/state
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$1/controller.pid
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$1/controller.log
SlurmdLogFile=$state/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=2,requeue_delay=1
SlurmdParameters=config_overrides
ReturnToService=2
$(cat)
END
}

# is_up FOLDER NODES
is_up() {
    [ "$(SLURM_CONF=$1/slurm.conf timeout 5 sinfo -h -N -t idle,mixed,allocated -r 2>/dev/null |
        wc -l)" = "$2" ]
}

await() {
    local deadline=$((SECONDS + 60))
    while ((SECONDS < deadline)); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
    done
    tail "$state"/*.log >&2
    echo "Slurm did not start." >&2
    exit 1
}

# start_cluster FOLDER NODE...
start_cluster() {
    local folder=$1 name
    shift
    slurmctld -c -f "$folder/slurm.conf"
    for name in "$@"; do
        mkdir -p "$state/$name"
        slurmd -c -f "$folder/slurm.conf" -N "$name"
    done
    await is_up "$folder" $#
}

prepare() {
    stop
    mkdir -p "$state/munge"
    chmod 755 "$state/munge"
    [ -f "$state/munge/key" ] || (umask 077 && head -c 128 /dev/urandom >"$state/munge/key")
    for gpu in 0 1; do [ -e "$state/gpu$gpu" ] || mknod "$state/gpu$gpu" c 1 3; done
    munged --force --key-file "$state/munge/key" --socket "$state/munge/sock" \
        --pid-file "$state/munge/daemon.pid" --log-file "$state/munge/log" \
        --seed-file "$state/munge/seed"
}

start() {
    [ -f "$SLURM_CONF" ] && is_up "$state" 2 && return
    prepare
    echo "NodeName=n[1-2] Name=gpu Type=p100 File=$state/gpu[0-1]" >"$state/gres.conf"
    configure "$state" test 16817 <<END
GresTypes=gpu
NodeName=n1 Port=16821 $node RealMemory=8000 Gres=gpu:p100:2
NodeName=n2 Port=16822 $node RealMemory=8000 Gres=gpu:p100:2
PartitionName=main Nodes=n1,n2 Default=YES MaxTime=INFINITE State=UP
END
    start_cluster "$state" n1 n2
}

start_database() {
    local own=(--no-defaults --user=root --datadir="$state/database" --innodb-log-file-size=8M)
    mariadb-install-db "${own[@]}" --skip-test-db --auth-root-authentication-method=normal \
        >"$state/database.log" 2>&1
    setsid -f mariadbd "${own[@]}" --bind-address=127.0.0.1 --port=16906 \
        --socket="$state/database.sock" --pid-file="$state/database.pid" \
        --innodb-flush-log-at-trx-commit=0 >>"$state/database.log" 2>&1
    await test -S "$state/database.sock"
    install -m 600 /dev/stdin "$state/slurmdbd.conf" <<END
AuthType=auth/munge
AuthInfo=socket=$state/munge/sock
DbdHost=$host
DbdAddr=127.0.0.1
DbdPort=16919
SlurmUser=root
PidFile=$state/accounting.pid
LogFile=$state/accounting.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=16906
StorageUser=root
END
    # Named by its folder, so that stop_daemon knows it.
    (exec -a "$state/slurmdbd" slurmdbd)
    await sacctmgr -n show clusters
}

start_site() {
    prepare
    local accounting="AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=16919
AccountingStoragePass=$state/munge/sock"
    echo "NodeName=a[1-2] Name=gpu File=$state/gpu[0-1]" >"$state/gres.conf"
    configure "$state" near 16917 <<END
$accounting
AccountingStorageEnforce=associations,limits,qos
AccountingStorageTRES=gres/gpu
EnforcePartLimits=ALL
GresTypes=gpu
NodeName=a1 Port=16921 $node RealMemory=8000 Gres=gpu:2 Features=ib,v100
NodeName=a2 Port=16922 $node RealMemory=8000 Gres=gpu:2 Features=eth,nvidia_a100
NodeName=a3 Port=16923 $node RealMemory=8000
PartitionName=serial Nodes=a3 Default=YES MaxTime=INFINITE State=UP
PartitionName=gpu Nodes=a1,a2 MaxTime=20 AllowAccounts=vision State=UP
END
    configure "$state/far" far 16918 <<END
$accounting
NodeName=b1 Port=16924 $node
PartitionName=whole Nodes=b1 Default=YES MaxTime=INFINITE State=UP
END
    start_database
    sacctmgr -iQ add cluster near far
    sacctmgr -iQ add account vision
    sacctmgr -iQ add user root account=vision
    start_cluster "$state" a1 a2 a3
    start_cluster "$state/far" b1
}

start_fabric() {
    if [ -n "$(ip -o link show up)" ]; then
        echo "start-fabric needs a network namespace of its own." >&2
        exit 2
    fi
    prepare
    controller=10.77.0.100 listening=
    mkdir -p /run/netns
    mount -t tmpfs none /run/netns
    ip link set lo up
    ip link add fabric up type bridge
    ip address add "$controller/24" dev fabric
    configure "$state" fabric 16817 <<END
$(for n in 1 2 3; do echo "NodeName=f$n NodeHostname=f$n NodeAddr=10.77.0.$n CPUs=2"; done)
PartitionName=main Nodes=f[1-3] Default=YES MaxTime=INFINITE State=UP
END
    slurmctld -c -f "$SLURM_CONF"
    mkdir -p /run/netns/cgroup
    mount --rbind /sys/fs/cgroup /run/netns/cgroup
    for n in 1 2 3; do
        ip netns add "f$n"
        ip link add "to-f$n" up master fabric type veth peer eth0 netns "f$n"
        ip -n "f$n" address add "10.77.0.$n/24" dev eth0
        ip -n "f$n" link set eth0 up
        ip -n "f$n" link set lo up
        mkdir -p "$state/f$n"
        # `ip netns exec` mounts a /sys that shows the node's interface, but has no cgroups.
        ip netns exec "f$n" sh -c 'mount --rbind "$0" /sys/fs/cgroup && exec "$@"' \
            /run/netns/cgroup slurmd -c -f "$SLURM_CONF" -N "f$n"
    done
    await is_up "$state" 3
}

# A pid file of a killed daemon may hold a number that is since another process's.
stop_daemon() {
    local pid
    pid=$(cat "$state/$1.pid" 2>/dev/null) || return 0
    if grep -qzF "$state" "/proc/$pid/cmdline" 2>/dev/null; then
        kill "$pid"
        timeout 30 tail --pid="$pid" -s 0.1 -f /dev/null
    fi
    rm -f "$state/$1.pid"
}

stop() {
    for daemon in n1 n2 a1 a2 a3 b1 {.,far}/controller accounting database munge/daemon; do
        stop_daemon "$daemon"
    done
}

case $1 in
start) start ;;
start-site) start_site ;;
start-fabric) start_fabric ;;
stop) stop ;;
esac
