#!/bin/bash
# Installs and starts the container engines, Slurm and the browser for the tests. Debian, as root.
#
#   scripts/engines.sh start     then:  eval "$(scripts/engines.sh env)"
#   scripts/engines.sh stop
#
# The Docker daemon is a private one with no bridge, so the host's networking is left alone.
set -euo pipefail

state=${DLMARKS_ENGINES:-/var/lib/dlmarks-engines}
test_user=dlmarks-test
apptainer=$state/tools/apptainer
socket=$state/docker.sock
here=$(cd "$(dirname "$0")/.." && pwd)

install_debian_packages() {
    local wanted=(docker.io podman runc uidmap mmdebstrap git iproute2 make python3-venv chromium)
    wanted+=(slurmctld slurmd slurm-client munge slurmdbd mariadb-server lmod)
    wanted+=(docker-registry texlive-latex-recommended dataset-fashion-mnist)
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${wanted[@]}" 2>/dev/null |
        grep -cx installed)" -ne "${#wanted[@]}" ]; then
        apt-get update -q
        DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${wanted[@]}"
    fi
}

install_apptainer() {
    [ -e "$apptainer/dlmarks-installed" ] && return
    make -s -C "$here" setup
    DLMARKS_HOME=$state "$here/.venv/bin/dlmarks" install-apptainer
}

# The other engines that clusters have. They are on no PATH, and a test names the one that it wants.
install_other_engine() {
    [ -e "$state/tools/$1/dlmarks-installed" ] && return
    make -s -C "$here" setup
    DLMARKS_HOME=$state "$here/.venv/bin/python" - "$@" <<'END'
import sys
from dlmarks.home import Home
from dlmarks.images.tools import install_tool
from dlmarks.progress import Progress

install_tool(*sys.argv[1:], Home.from_environment(), Progress())
END
    # With no remote service, the engine asks none for its settings.
    for remotes in "$state/tools/$1"/etc/*/remote.yaml; do echo 'Remotes: {}' >"$remotes"; done
}

# Unpacked and not installed, since Debian's package would start a server.
install_promtool() {
    [ -x "$state/tools/prometheus/usr/bin/promtool" ] && return
    local folder
    folder=$(mktemp -d)
    chown _apt "$folder"
    (cd "$folder" && { apt-get download -q prometheus ||
        { apt-get update -q && apt-get download -q prometheus; }; })
    mkdir -p "$state/tools"
    dpkg-deb --extract "$folder"/prometheus_*.deb "$state/tools/prometheus"
    rm -r "$folder"
}

# An ordinary user with no entry in /etc/subuid, as on most clusters.
add_test_user() {
    id "$test_user" >/dev/null 2>&1 ||
        useradd --create-home -K SUB_UID_COUNT=0 -K SUB_GID_COUNT=0 "$test_user"
}

# Podman gets a store of its own, and limits that a root without CAP_SYS_RESOURCE may set.
configure_podman() {
    cat >"$state/containers.conf" <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
# crun refuses a host that mixes cgroup v1 and v2.
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
static_dir = "$state/podman/libpod"
tmp_dir = "/run/dlmarks-podman/libpod"
END
    cat >"$state/storage.conf" <<END
[storage]
driver = "overlay"
graphroot = "$state/podman"
runroot = "/run/dlmarks-podman/storage"
END
}

daemon_answers() { docker -H "unix://$socket" version >/dev/null 2>&1; }

start_docker() {
    daemon_answers && return
    # A killed daemon leaves pid files, whose numbers may since belong to other processes.
    rm -f "$state/docker.pid" "$state/docker-exec/containerd/containerd.pid"
    setsid dockerd --data-root "$state/docker" --exec-root "$state/docker-exec" \
        --pidfile "$state/docker.pid" -H "unix://$socket" \
        --iptables=false --ip-forward=false --ip-masq=false --bridge=none \
        </dev/null >"$state/docker.log" 2>&1 &
    for _ in $(seq 120); do
        daemon_answers && return
        sleep 0.5
    done
    tail "$state/docker.log" >&2
    echo "The Docker daemon did not start." >&2
    exit 1
}

case ${1:-} in
start)
    mkdir -p "$state"
    install_debian_packages
    install_apptainer
    install_other_engine old-apptainer apptainer=1.1.3
    install_other_engine singularityce singularityce=3.9.5
    install_promtool
    add_test_user
    configure_podman
    start_docker
    "$(dirname "$0")/slurm.sh" start "$state/slurm"
    ;;
stop)
    "$(dirname "$0")/slurm.sh" stop "$state/slurm"
    if daemon_answers; then
        pid=$(cat "$state/docker.pid")
        kill "$pid"
        timeout 60 tail --pid="$pid" -f /dev/null
    fi
    ;;
running) daemon_answers ;;
env)
    printf 'export DOCKER_HOST=%q DLMARKS_BASE=bootstrap DLMARKS_TEST_USER=%q PATH=$PATH:%q\n' \
        "unix://$socket" "$test_user" "$apptainer/bin"
    printf 'export DLMARKS_TEST_ENGINES=%q\n' "$state/tools"
    printf 'export CONTAINERS_CONF=%q CONTAINERS_STORAGE_CONF=%q SLURM_CONF=%q\n' \
        "$state/containers.conf" "$state/storage.conf" "$state/slurm/slurm.conf"
    ;;
*)
    echo "usage: $0 start|running|env|stop" >&2
    exit 2
    ;;
esac
