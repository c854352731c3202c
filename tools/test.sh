#!/usr/bin/env bash
# Sets up a virtual environment with everything that the tests need, then runs them on every core.
#
#   bash tools/test.sh [--python-3.12] [--set-up-only | PYTEST_ARGUMENTS...]
#
# --python-3.12 uses Slicer's Python version with the newest packages and without torch, in .venv-3.12.
set -euo pipefail
cd "$(dirname "$0")/.."

install_system_packages() {
    # For Slicer's slice views, the report's browser test, and the validators and the archive that check exported DICOM.
    local packages=(libgl1 libgl1-mesa-dri libglx-mesa0 libegl1 libosmesa6 libxkbcommon-x11-0 libdbus-1-3 libfontconfig1
        libglib2.0-0 fonts-dejavu-core cmake make g++ chromium
        dicom3tools dcmtk orthanc libpixelmed-java libsaxonhe-java default-jre-headless)
    if ! command -v apt-get >/dev/null || dpkg -s "${packages[@]}" >/dev/null 2>&1; then
        return
    elif [ "$(id -u)" = 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
    else
        echo "Some tests will be skipped unless you run: sudo apt-get install ${packages[*]}" >&2
    fi
}

make_3_12_environment() {
    if python3.12 -m ensurepip --version >/dev/null 2>&1; then
        python3.12 -m venv "$venv"
    elif pyenv prefix 3.12 >/dev/null 2>&1; then
        "$(pyenv prefix 3.12)/bin/python" -m venv "$venv"
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/$venv" --channel conda-forge python=3.12 pip
    else
        echo "Python 3.12 was not found. Install it, or install micromamba, which can fetch it." >&2
        exit 1
    fi
}

pip() { "$venv/bin/python" -m pip --disable-pip-version-check "$@"; }
# Python compiles a module when it is first imported, and most modules never are.
pip_install() { pip install --quiet --no-compile "$@"; }

install_torch() {
    # The tests run on the CPU. Where the default build of torch brings gigabytes of CUDA, take PyTorch's CPU build.
    local torch=(torch==2.13.0)
    if [[ $(pip install --dry-run "${torch[@]}" 2>/dev/null) == *nvidia* ]]; then
        torch+=(--index-url https://download.pytorch.org/whl/cpu)
    fi
    pip_install "${torch[@]}"
}

# Tests start hundreds of Python processes. Without cached bytecode, each compiles the library and its packages anew.
unset PYTHONDONTWRITEBYTECODE

install_system_packages
options=(--numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder)
if [ "${1:-}" = --python-3.12 ]; then
    shift
    venv=.venv-3.12
    [ -d "$venv" ] || make_3_12_environment
    pip_install "pip>=25.3"
    pip_install --upgrade --upgrade-strategy eager -e ".[video,cluster,dicom,test]"
    options+=(--ignore Testing/training)
else
    venv=.venv
    [ -d "$venv" ] || python3 -m venv "$venv"
    pip_install "pip>=25.3"
    pip show -q torch 2>/dev/null || install_torch
    pip_install -e ".[all,test]"
fi

# Every core has a test process, so a pool of threads in each would only wait for the others.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
[ "${1:-}" = --set-up-only ] || exec "$venv/bin/python" -m pytest "${options[@]}" "$@"
