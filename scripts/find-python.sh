#!/bin/sh
# Prints the path of a Python that can run dlmarks, getting one without root if need be.
set -eu

is_usable() {
    "$1" -c 'import ensurepip, ssl, sys, venv; sys.exit(sys.version_info < (3, 10))' 2>/dev/null
}

use() {
    if is_usable "$1"; then
        "$1" -c 'import sys; print(sys.executable)'
        exit 0
    fi
}

if [ -n "${PYTHON:-}" ]; then
    use "$PYTHON"
    echo "PYTHON=$PYTHON is not a Python 3.10 or later with the venv and ssl modules." >&2
    exit 2
fi

home=${DLMARKS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/dlmarks}
case $home in /*) ;; *) home=$PWD/$home ;; esac
for candidate in python3 python3.14 python3.13 python3.12 python3.11 python3.10 python \
    "$home/python/bin/python3"; do
    use "$candidate"
done

for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    echo "No Python 3.10 or later was found; getting one with $installer into $home/python." >&2
    if CONDA_PKGS_DIRS=$home/python-packages MAMBA_ROOT_PREFIX=$home/python-packages \
        CONDA_REGISTER_ENVS=false "$installer" create --yes --quiet --prefix "$home/python" \
        --override-channels --channel "${DLMARKS_CONDA_CHANNEL:-conda-forge}" python=3.12 >&2; then
        use "$home/python/bin/python3"
    fi
done

cat >&2 <<TEXT
dlmarks needs Python 3.10 or later with the venv module; found $(python3 -V 2>&1 | grep '^Python' || echo none).
Do one of these, then run make again:
  on a cluster      module avail python, then module load one that is 3.10 or later
  without root      put micromamba, mamba or conda on the PATH; make then gets Python itself
  RHEL, Rocky 8/9   sudo dnf install python3.12
  Debian, Ubuntu    sudo apt-get install python3 python3-venv
  one you have      make suite PYTHON=/path/to/python3.12
TEXT
exit 2
