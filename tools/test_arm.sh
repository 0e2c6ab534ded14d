#!/usr/bin/env bash
# tools/test_arm.sh PYTHON [OPERATOR...]: run the kernels of a Kunpeng 920, the usual Ascend host.
# Needs Debian or Ubuntu on x86-64 with qemu-user-static, and a PYTHON that has gelite and pytest.
# It should be the distribution's minor version, or else the emulator compiles everything itself.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1
shift
arm=$PWD/build/arm

# The distribution's arm64 Python, unpacked and not installed, with wheels of the versions in use.
versions=$("$python" -m pip freeze | grep -iE '^(llvmlite|ml.dtypes|numba|numpy|pytest)==')
if [[ $(cat "$arm/versions" 2>/dev/null) != "$versions" ]]; then
    rm -rf "$arm"
    mkdir -p "$arm"/apt/{lists,archives}/partial "$arm/root"
    touch "$arm/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$arm/apt" -o Dir::State::status="$arm/apt/status" -o Dir::Cache="$arm/apt")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
    for package in "$arm"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$arm/root"
    done
    minor=$(readlink "$arm/root/usr/bin/python3")
    # shellcheck disable=SC2086
    "$python" -m pip install --quiet --target "$arm/packages" --only-binary :all: \
        --python-version "${minor#python}" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 $versions
    echo "$versions" >"$arm/versions"
fi

export GELITE_TARGET_TRIPLE=aarch64-unknown-linux-gnu NUMBA_CPU_NAME=tsv110
export GELITE_CACHE_DIR=$arm/kernels OPENBLAS_NUM_THREADS=1
shards=${SHARDS:-$(nproc)}
pids=()
for ((shard = 0; shard < shards; shard++)); do
    {
        "$python" -m tests.cpu.emulated prepare "$arm" $shard "$shards" "$@" \
            2> >(grep -v 'not a recognized processor' >&2)  # says the host's JIT, which is not used
        PYTHONPATH=src:$arm/packages qemu-aarch64-static -cpu neoverse-n1 -L "$arm/root" \
            "$arm/root/usr/bin/python3" -m tests.cpu.emulated check "$arm" $shard "$shards"
    } &
    pids+=($!)
done
status=0
for pid in "${pids[@]}"; do
    wait "$pid" || status=1
done
exit $status
