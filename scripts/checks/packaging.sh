#!/usr/bin/env bash
# Takes the Python package as users do, from outside the checkout. The sdist and the git URL hold what
# is committed.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/setup/packages.sh
. scripts/setup/packages.sh

need_build_tools git
root=$PWD outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
git clone -q . "$outside/tokendraw"

# python_at VERSION [PACKAGE]: the path of such a Python, or else of the system's.
python_at() {
    if ! command -v micromamba >/dev/null; then
        say "SKIPPED Python $1, which needs micromamba"
        command -v python3
        return
    fi
    local folder=$root/build/python-$1
    [ -d "$folder" ] || micromamba create -q -y -p "$folder" -c conda-forge "${2:-python=$1}" pip >&2
    echo "$folder/bin/python"
}

"$(python_at 3.10)" -m venv "$outside/oldest"
"$(python_at 3.14)" -m venv "$outside/newest"
cd "$outside"
draws() {
    "$1/bin/python" -c "import tokendraw, typing
assert tokendraw.sample([1, 3, 2], top_k=2, uniforms=0.9).tokens == 2
assert tokendraw._native.MATH == '$2' and 'options' in typing.get_type_hints(tokendraw.sample)
assert ('tokendraw.libs/libsleef' in open('/proc/self/maps').read()) == ('$2' == 'sleef')"
}

say "One repaired wheel, built from the sdist by the oldest Python, serves it and the newest"
oldest/bin/pip install -q build auditwheel patchelf pytest
CC="$(command -v ccache || true) cc" oldest/bin/python -m build -o dist -Cbuild-dir=build/wheel \
    "${AS_OTHER_BUILDS[@]/#/-Csetup-args=}" tokendraw >log 2>&1 || { cat log; die "the wheel was not built"; }
PATH=$outside/oldest/bin:$PATH auditwheel repair -w wheels dist/*-abi3-*.whl
oldest/bin/python -m zipfile -l wheels/*.whl >contents
for notice in SLEEF libgomp; do
    grep -q "licenses/$notice.txt" contents || die "the wheel lacks the notice of $notice"
done
[ "$(grep -c 'tokendraw.libs/lib' contents)" = 2 ] || die "the wheel carries more than SLEEF and libgomp"
for python in oldest newest; do
    "$python/bin/pip" install -q pytest wheels/*.whl
    draws "$python" sleef
    "$python/bin/tokendraw" sample tokendraw/data/gpt2.npy --top-k 40 --top-p 0.95 --seed 1 --logprobs 2 |
        diff tokendraw/tests/frozen/gpt2-tokens.txt -
    "$python/bin/pytest" -q tokendraw/tests/python/test_{sampler,scores,inputs,drafts}.py | tail -n 1
done

say "From a git URL, on a machine without SLEEF"
PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=/nonexistent \
    newest/bin/pip install -q --force-reinstall --no-deps --no-cache-dir "git+file://$root"
draws newest own

if command -v micromamba >/dev/null; then
    say "On a free-threaded Python"
    "$(python_at 3.14t python-freethreading=3.14)" -m venv free
    free/bin/pip install -q pytest ./tokendraw -Csetup-args=-Dpython.allow_limited_api=false \
        -Csetup-args=-Dportable=true
    free/bin/pytest -q tokendraw/tests/python/test_{crashes,sampler,sampler_state}.py | tail -n 1
else
    say "SKIPPED a free-threaded Python, which needs micromamba"
fi
