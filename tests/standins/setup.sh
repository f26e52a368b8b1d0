#!/bin/sh
# Installs what the tests use in place of boards into .standins/. Safe to run again.
#   tx1    Python 3.6 with onnxruntime 1.10, as on a Jetson TX1
#   tx1-stock  Python 3.6 with numpy 1.13 alone, as a TX1 comes
#   wheels the wheels that give it onnxruntime
#   coral  Python 3.7 with TFLite 2.5, as on a Coral Dev Board
#   sshd   OpenSSH
set -eu

standins="$(cd "$(dirname "$0")/../.." && pwd)/.standins"
conda="$(command -v micromamba || command -v conda || true)"

# standin NAME CONDA_PACKAGE [PIP_PACKAGE...]
standin() {
    name="$1" package="$2" prefix="$standins/$1"
    shift 2
    if [ ! -d "$prefix/conda-meta" ] || [ -e "$prefix.unfinished" ]; then
        if [ -z "$conda" ]; then
            echo "No $name stand-in, so its tests will skip. Put micromamba or conda on PATH to get it."
            return
        fi
        echo "Installing the $name stand-in"
        mkdir -p "$standins"
        touch "$prefix.unfinished"
        rm -rf "$prefix"
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge \
            "$package" ${1:+pip}
        if [ $# -gt 0 ]; then
            "$prefix/bin/python" -m pip install --quiet "$@"
        fi
        rm "$prefix.unfinished"
    fi
}

standin tx1 python=3.6 onnxruntime==1.10.0 'protobuf<3.20'
standin tx1-stock python=3.6 numpy==1.13.3
standin coral python=3.7 tensorflow-cpu==2.5.3 'protobuf<3.20'
standin sshd 'openssh>=9.8'

if [ -x "$standins/tx1/bin/python" ] && [ ! -d "$standins/wheels" ]; then
    "$standins/tx1/bin/python" -m pip download --quiet --only-binary :all: \
        --dest "$standins/wheels.unfinished" onnxruntime==1.10.0 'protobuf<3.20'
    mv "$standins/wheels.unfinished" "$standins/wheels"
fi

# Started by root, sshd insists on an unprivileged account and an empty folder to confine it in.
if [ "$(id -u)" = 0 ] && [ -x "$standins/sshd/bin/sshd" ]; then
    mkdir -p /var/empty
    if ! id sshd >/dev/null 2>&1; then
        echo "Adding the system account sshd, which OpenSSH needs when root starts it"
        useradd --system --no-create-home --home-dir /var/empty --shell /usr/sbin/nologin sshd
    fi
fi
