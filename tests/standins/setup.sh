#!/bin/sh
# Installs what the tests use in place of boards into .standins/. Safe to run again.
#   tx1    Python 3.6 with onnxruntime 1.10, as on a Jetson TX1
#   tx1-stock  Python 3.6 with numpy 1.13 alone, as a TX1 comes
#   wheels the wheels that give it onnxruntime
#   coral  Python 3.7 with TFLite 2.5, as on a Coral Dev Board
#   ncnn   the tx1 Python with ncnn 1.0.20250503
#   torch  Python 3.7 with PyTorch 1.10, the last that NVIDIA built for a TX1
#   index  wheels for tx1-stock, coral and an emulated board, where pip looks in the tests of --bring
#   pillow the old Pillows of JetPack 4 and Mendel, for infer.py
#   sshd   OpenSSH
#   ffmpeg the version that JetPack 4 has
# The emulated boards set themselves up, in .standins/emulation.
set -euf

standins="$(cd "$(dirname "$0")/../.." && pwd)/.standins"
conda="$(command -v micromamba || command -v conda || true)"

# standin NAME CONDA_ARGUMENTS [PIP_PACKAGE...]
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
            $package ${1:+pip} || { echo "$conda cannot install $package"; exit 1; }
        if [ $# -gt 0 ]; then
            "$prefix/bin/python" -m pip install --quiet --no-compile "$@"
        fi
        rm "$prefix.unfinished"
    fi
}

standin tx1 python=3.6 onnxruntime==1.10.0 'protobuf<3.20'
standin tx1-stock python=3.6 numpy==1.13.3
standin coral python=3.7 tensorflow-cpu==2.5.3 'protobuf<3.20'
standin torch 'python=3.7 pytorch=1.10.2=cpu_py37*'
standin sshd 'openssh>=9.8'
standin ffmpeg ffmpeg=3.4

# launcher NAME COMMAND: makes the stand-in's bin/python, which runs the command.
launcher() {
    mkdir -p "$standins/$1/bin"
    printf '#!/bin/sh\nexec %s "$@"\n' "$2" >"$standins/$1/bin/python"
    chmod +x "$standins/$1/bin/python"
}

# wheels install|download PYTHON_VERSION MACHINE ARGUMENT...: pip, for another Python.
wheels() {
    action="$1" version="$2" machine="$3"
    shift 3
    "$standins/coral/bin/python" -m pip "$action" --quiet --no-deps --only-binary :all: \
        --ignore-requires-python --python-version "$version" --platform "manylinux2014_$machine" "$@"
}

if [ -x "$standins/coral/bin/python" ] && [ ! -x "$standins/ncnn/bin/python" ]; then
    wheels install 3.6 x86_64 --upgrade --no-compile --target "$standins/ncnn/site" ncnn==1.0.20250503
    wheels download 3.6 x86_64 --dest "$standins/index" onnxruntime==1.10.0 numpy==1.19.5
    wheels download 3.7 x86_64 --dest "$standins/index" tflite-runtime==2.11.0 numpy==1.21.6
    wheels download 3.9 aarch64 --dest "$standins/index" ncnn==1.0.20250503
    launcher ncnn "env PYTHONPATH='$standins/ncnn/site' '$standins/tx1/bin/python'"
fi

if [ -x "$standins/coral/bin/python" ] && [ ! -e "$standins/index/.has-torch" ]; then
    wheels download 3.9 aarch64 --dest "$standins/index" torch==1.10.2 numpy==1.23.5 \
        typing_extensions==4.7.1 sympy==1.10.1 mpmath==1.3.0
    touch "$standins/index/.has-torch"
fi

if [ -x "$standins/coral/bin/python" ] && [ ! -d "$standins/pillow/3.7" ]; then
    for pair in 3.6:5.1.0 3.7:5.4.1; do
        "$standins/coral/bin/python" -m pip install --quiet --no-deps --only-binary :all: --upgrade \
            --python-version "${pair%:*}" --target "$standins/pillow/${pair%:*}" "pillow==${pair#*:}"
    done
fi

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
