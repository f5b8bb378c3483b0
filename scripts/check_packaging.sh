#!/usr/bin/env bash
# Takes the library and the Python package as users do, from outside the checkout. The sdist and the
# git URL hold what is committed.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/setup.sh
. scripts/setup.sh

need_build_tools g++ git
root=$PWD outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
expected=$'row 0: token 3 (success)\nrow 1: token 2 (success)'

say "The README shows the example as it is"
# shellcheck disable=SC2016
diff examples/sample.c <(sed -n '/^```c$/,/^```$/{/^```/!p}' README.md)

say "The installed library, shared and static, built without C++"
CXX=false build "$outside/library" --prefix "$outside/prefix" --libdir lib
meson install -C "$outside/library" --quiet
export PKG_CONFIG_PATH=$outside/prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
read -ra shared < <(pkg-config --cflags --libs tokendraw)
read -ra static < <(pkg-config --cflags --libs --static tokendraw | sed 's/-ltokendraw/-l:libtokendraw.a/')
cc -Wall -Wextra -Werror examples/sample.c "${shared[@]}" -o "$outside/shared"
cc examples/sample.c "${static[@]}" -o "$outside/static"
[ "$(LD_LIBRARY_PATH=$outside/prefix/lib "$outside/shared")" = "$expected" ]
[ "$("$outside/static")" = "$expected" ]
cc -Wall -Wextra -Werror examples/tiles.c "${static[@]}" -o "$outside/tiles"
"$outside/tiles" | grep -x 'passes over the output layer: 1'
"$outside/prefix/bin/tokendraw" info >/dev/null

say "The header alone, as C99 and as C++"
cc -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -fsyntax-only -x c - <<<'#include "include/tokendraw.h"'
c++ -std=c++11 -pedantic -Wall -Wextra -Wconversion -Werror -fsyntax-only -x c++ - <<<'#include "include/tokendraw.h"'

say "As a Meson subproject"
mkdir -p "$outside/host/subprojects"
git clone -q . "$outside/host/subprojects/tokendraw"
cp examples/sample.c "$outside/host"
cat >"$outside/host/meson.build" <<'END'
project('host', 'c')
executable('host', 'sample.c', dependencies: dependency('tokendraw', fallback: 'tokendraw'))
END
build "$outside/host/build" "$outside/host" --force-fallback-for=tokendraw
[ "$("$outside/host/build/host")" = "$expected" ]

say "A repaired wheel, built from the sdist, carries its own SLEEF"
python_env packaging build auditwheel patchelf
build/packaging/bin/python -m build -o "$outside/dist" "$outside/host/subprojects/tokendraw" >/dev/null
PATH=$root/build/packaging/bin:$PATH auditwheel repair -w "$outside/wheels" "$outside"/dist/*.whl
python3 -m venv "$outside/python"
cd "$outside"
python/bin/pip install -q wheels/*.whl
draw='import tokendraw; assert tokendraw.sample([1, 3, 2], top_k=2, uniforms=0.9).tokens == 2'
python/bin/python -c "$draw; assert 'tokendraw.libs/libsleef' in open('/proc/self/maps').read()"

say "From a git URL, and without SLEEF"
python/bin/pip install -q --force-reinstall --no-deps --no-cache-dir "git+file://$root"
python/bin/python -c "$draw"
if PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=/nonexistent python/bin/pip wheel --no-deps dist/*.tar.gz >log 2>&1; then
    die "the build should have failed"
fi
grep -q 'Install libsleef-dev' log
