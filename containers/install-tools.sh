#!/bin/sh
# Usage: install-tools.sh PREFIX [TEMPORARY_FOLDER]. Installs the packages beside this script into
# PREFIX, with no network and no root.
set -eu
umask 022
prefix=$1
cd "$(dirname "$0")"
work=${2:-$PWD/work}
mkdir -p "$work"
export HOME="$work" TMPDIR="$work" LANG=C.UTF-8 PYTHONNOUSERSITE=1
unset PYTHONPATH PYTHONHOME

packages/micromamba create --yes --quiet --no-rc --offline \
    --root-prefix "$work/mamba" --prefix "$prefix" --file explicit.txt
if [ -d dlmarks ]; then
    PIP_CONFIG_FILE=/dev/null "$prefix/bin/python" -m pip install --isolated --quiet --no-index \
        --no-deps --no-cache-dir --no-warn-script-location --disable-pip-version-check \
        --root-user-action ignore packages/wheels/*.whl
    cp -R dlmarks/. "$("$prefix/bin/python" -c 'import site; print(site.getsitepackages()[0])')"
    "$prefix/bin/python" -I -m dlmarks --version >/dev/null
fi
rm -rf "$work"
