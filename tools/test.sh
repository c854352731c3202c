#!/usr/bin/env bash
# Sets up .venv with everything that the tests need, then runs them. Arguments go to pytest.
# `--set-up-only` stops before the tests.
set -euo pipefail
cd "$(dirname "$0")/.."

# For Slicer's slice views and for the report's browser test.
debian_packages=(libgl1 libgl1-mesa-dri libglx-mesa0 libegl1 libosmesa6 libxkbcommon-x11-0 libdbus-1-3 libfontconfig1
    libglib2.0-0 fonts-dejavu-core cmake make g++ chromium)
if command -v apt-get >/dev/null && ! dpkg -s "${debian_packages[@]}" >/dev/null 2>&1; then
    if [ "$(id -u)" = 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${debian_packages[@]}"
    else
        echo "Some tests will be skipped unless you run: sudo apt-get install ${debian_packages[*]}" >&2
    fi
fi

[ -d .venv ] || python3 -m venv .venv
pip=(.venv/bin/python -m pip --disable-pip-version-check)
"${pip[@]}" install -q "pip>=25.3"
if ! "${pip[@]}" show -q torch 2>/dev/null; then
    # The tests run on the CPU. Where the default build of torch brings gigabytes of CUDA, take PyTorch's CPU build.
    torch=(torch==2.13.0)
    if [[ $("${pip[@]}" install --dry-run "${torch[@]}" 2>/dev/null) == *nvidia* ]]; then
        torch+=(--index-url https://download.pytorch.org/whl/cpu)
    fi
    "${pip[@]}" install -q "${torch[@]}"
fi
"${pip[@]}" install -q -e ".[all,test]"

[ "${1:-}" = --set-up-only ] || exec .venv/bin/python -m pytest "$@"
