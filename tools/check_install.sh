#!/usr/bin/env bash
# Install gelite from a wheel and from a git URL, each into a clean environment of the given
# Python, and run a model of each format from another folder with an empty kernel cache.
set -euo pipefail

python=${1:-python3}
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$project"/examples/{mlp,resnet,frozen,mindir} "$work"

check() {
    "$python" -m venv --clear "$work/env"
    "$work/env/bin/pip" install --quiet "$1"
    chmod -R a-w "$work"/env/lib/python*/site-packages/gelite
    (
        cd "$work"
        export GELITE_CACHE_DIR=$work/env/kernels
        env/bin/gelite run mlp/model.air --input mlp/inputs.npz --expect mlp/expected.npz
        env/bin/gelite run resnet/model.onnx --input resnet/inputs.npz --expect resnet/expected.npz
        test ! -e "$GELITE_CACHE_DIR" -o "$(uname -m)" != x86_64 # the kernels came compiled
        env/bin/gelite run frozen/model.pb --input frozen/inputs.npz --expect frozen/expected.npz
        env/bin/gelite run mindir/model.mindir --input mindir/inputs.npz --expect mindir/expected.npz
        env/bin/gelite compare mlp/expected.npz mlp/expected.npz --html report.html
        test -f env/lib/python*/site-packages/gelite/py.typed
    )
    chmod -R u+w "$work/env"
}

"$python" -m venv "$work/env"
"$work/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$project"
check "$work"/gelite-*.whl
check "git+file://$project"
