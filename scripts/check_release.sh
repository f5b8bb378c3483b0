#!/usr/bin/env bash
# Holds today's library to what the release promised: its example and command, compiled against its
# own header, and its Python tests. Run it after `./dev test`, which makes build/main and build/python.
#
# `--freeze FOLDER` prints the transcript with the library in FOLDER, which must be the release's.
set -euo pipefail
frozen_from=
[ "${1:-}" != --freeze ] || frozen_from=$(realpath "${2:?--freeze needs the folder of a library}")
cd "$(dirname "$0")/.."
# shellcheck source=scripts/setup.sh
. scripts/setup.sh

release=f71e89856586fcd03fc3c07aa67dfc2a20f0687f # 0.1.0
library=${frozen_from:-$PWD/build/main} python=$PWD/build/python/bin/python
released=$(mktemp -d)
trap 'rm -rf "$released"' EXIT

has_release() { git cat-file -e "$release^{commit}" 2>/dev/null; }

build_released_programs() {
    need gcc git
    [ -e "$library/libtokendraw.so" ] || die "$library has no shared library: run ./dev test first"
    has_release || git fetch -q --no-tags origin "$release" || true
    has_release || die "the release's commit $release is missing, and origin did not supply it: use a full clone"
    git archive "$release" | tar -x -C "$released"
    local flags=(-std=c11 -D_DEFAULT_SOURCE -I "$released/include" -L "$library" -ltokendraw -lm)
    cc "$released/examples/sample.c" "${flags[@]}" -o "$released/example"
    cc "$released"/tools/*.c "${flags[@]}" -o "$released/tokendraw"

    export LD_LIBRARY_PATH=$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    local program loaded
    for program in example tokendraw; do
        loaded=$(ldd "$released/$program" | awk '/libtokendraw/ { print $3 }')
        [ "$loaded" -ef "$library/libtokendraw.so" ] || die "the released $program loads '$loaded'"
        say "The released $program loads $loaded"
    done
}

run_released_python_tests() {
    [ -x "$python" ] || die "$python is missing: run ./dev test first"
    local package
    package=$(cd "$released" && "$python" -c 'import tokendraw; print(tokendraw.__path__[0])')
    if [[ $package != "$PWD/build/python/"* ]] ||
        ! diff -rq -x __pycache__ -x '_native*.so' bindings/python/tokendraw "$package"; then
        die "$package is not today's package: run ./dev test first"
    fi
    say "The released tests import $package"
    # Left out: it asserts that the vllm preset keeps top-k's ties, which has since been corrected.
    local corrected=(--deselect tests/python/test_sample.py::test_rules_refine_a_preset)
    (cd "$released" && TOKENDRAW_COMMAND=$released/tokendraw "$python" -m pytest -q "${corrected[@]}" tests/python)
}

build_released_programs
if [ -n "$frozen_from" ]; then
    tests/release/transcript.sh "$released"
    exit
fi
tests/release/transcript.sh "$released" | diff -u tests/release/transcript-0.1.0.txt - ||
    die "the released programs print something else with today's library"
run_released_python_tests
