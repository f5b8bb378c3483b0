#!/usr/bin/env bash
# Takes the C library as users do, from outside the checkout, which holds what is committed. The
# arguments name some of the routes.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/setup/packages.sh
. scripts/setup/packages.sh

[ $# -gt 0 ] || set -- meson cmake vendored windows
need_build_tools g++ git cmake clang
[[ " $* " != *" windows "* ]] || need gcc-mingw-w64-x86-64-win32 wine wine64
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
source=$outside/tokendraw
git clone -q . "$source"
cd "$outside"
options=(--top-k 40 --top-p 0.95 --seed 1 --logprobs 2) expected=$source/tests/frozen/gpt2-tokens.txt

quietly() { "$@" >log 2>&1 || { cat log; die "failed: $*"; }; }
runs_the_example() { [ "$("$@")" = '1 3 1 2 3 0 1 2 (success)' ]; }

# passes_check MATH COMMAND...
passes_check() {
    quietly "${@:2}" check
    grep 'Every backend gives the bits of all [0-9]* frozen vectors' log
    quietly "${@:2}" info
    grep -q "^math: $1" log
    grep usable: log
}

# cmake_host NAME LINES CMAKE-OPTION...: the example as a C++ project, which LINES give tokendraw.
cmake_host() {
    mkdir "$1"
    cp "$source/examples/sample.c" "$1/sample.cc"
    cat >"$1/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.16)
project(host CXX)
$2
add_executable(host sample.cc)
target_link_libraries(host PRIVATE tokendraw::tokendraw)
END
    quietly cmake -G Ninja -S "$1" -B "$1/build" "${@:3}"
    quietly cmake --build "$1/build"
    runs_the_example "$1/build/host"
}

route_meson() {
    say "Installed by Meson without C++: pkg-config, shared and static; find_package; ctypes"
    CXX=false build "$source/build/library" "$source" --prefix "$outside/prefix" --libdir lib "$WERROR"
    meson install -C "$source/build/library" --quiet
    local found=$outside/prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH} shared static
    read -ra shared < <(PKG_CONFIG_PATH=$found pkg-config --cflags --libs tokendraw)
    read -ra static < <(PKG_CONFIG_PATH=$found pkg-config --cflags --libs --static tokendraw |
        sed 's/-ltokendraw/-l:libtokendraw.a/')
    cc -Wall -Wextra -Werror "$source/examples/sample.c" "${shared[@]}" -o shared
    cc -Wall -Wextra -Werror "$source/examples/tiles.c" "${static[@]}" -o tiles
    LD_LIBRARY_PATH=prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} runs_the_example ./shared
    cc -Wall -Wextra -Werror "$source/examples/batching.c" "${static[@]}" -o batching
    ./batching 8 >text 2>errors
    grep -c 'request .: [0-9]' text | grep -x 5
    grep 'a request failed: temperature' errors
    for slots in 1 2 3; do ./batching $slots 2>errors | diff text -; done
    ./tiles | grep -x 'passes over the output layer: 1'
    passes_check sleef prefix/bin/tokendraw
    prefix/bin/tokendraw sample "$source/data/gpt2.npy" "${options[@]}" | diff "$expected" -
    cmake_host finds_meson 'find_package(tokendraw 0.1 REQUIRED)' "-DCMAKE_PREFIX_PATH=$outside/prefix"
    python3 "$source/examples/ffi.py" prefix/lib/libtokendraw.so.0 | grep -x 'token 3 (success)'

    say "The header alone, as C99 and as C++"
    cc -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -fsyntax-only -x c prefix/include/tokendraw.h
    c++ -std=c++11 -pedantic -Wall -Wextra -Wconversion -Werror -fsyntax-only -x c++ prefix/include/tokendraw.h

    say "As a Meson subproject, portable and without SLEEF, in a static program"
    mkdir -p host/subprojects
    ln -s "$source" host/subprojects/tokendraw
    cp "$source/examples/sample.c" host
    cat >host/meson.build <<'END'
project('host', 'c')
executable('host', 'sample.c', link_args: '-static', dependencies: dependency('tokendraw',
  fallback: 'tokendraw',
  default_options: ['default_library=static', 'portable=true', 'sleef=disabled', 'tools=false']))
END
    build host/build host --force-fallback-for=tokendraw --prefix "$outside/static_prefix"
    runs_the_example host/build/host
    meson install -C host/build --quiet
    cmake_host finds_static 'find_package(tokendraw REQUIRED)' "-DCMAKE_PREFIX_PATH=$outside/static_prefix"
}

route_cmake() {
    say "FetchContent, under the host's own flags and headers; and find_package of what that installs"
    mkdir namesakes
    find "$source"/{kernels,dispatch,tools} -name '*.h' -printf '%f\n' |
        while read -r header; do echo '#error the host has this header too' >"namesakes/$header"; done
    cmake_host fetches "include_directories($outside/namesakes)
include(FetchContent)
FetchContent_Declare(tokendraw GIT_REPOSITORY file://$source GIT_TAG $(git -C "$source" rev-parse HEAD))
FetchContent_MakeAvailable(tokendraw)" -DTOKENDRAW_TOOLS=ON '-DCMAKE_C_FLAGS=-O2 -march=native -ffast-math'
    quietly cmake --install fetches/build --prefix cmake_prefix
    passes_check sleef cmake_prefix/bin/tokendraw
    cmake_host finds_cmake 'find_package(tokendraw 0.1 REQUIRED)' "-DCMAKE_PREFIX_PATH=$outside/cmake_prefix"
}

route_vendored() {
    "$source/dev" amalgamate one --command
    cc -O1 -c one/tokendraw-command.c -o command.o
    local warnings=(-Wall -Wextra -Wshadow -Wconversion -Werror) sources

    say "The sources as they are, with -O3 -march=native and nothing else"
    mapfile -t sources <"$source/sources.txt"
    cc -O3 -march=native -I"$source/include" -I"$source/kernels" "${sources[@]/#/$source/}" \
        command.o -lm -o plain
    passes_check own ./plain

    say "The amalgamation: with Clang, linked statically; in standard C; under -Ofast"
    clang -O2 -std=c11 "${warnings[@]}" one/tokendraw.c command.o -static -lm -o by_clang
    passes_check own ./by_clang
    cc -O1 -std=c11 -pedantic "${warnings[@]}" -DTKD_STANDARD_C one/tokendraw.c command.o -lm -o standard
    passes_check own ./standard
    cc -Ofast -march=native -fopenmp -DTKD_PORTABLE -c one/tokendraw.c
    cc -fopenmp tokendraw.o command.o -lm -o fast
    passes_check own ./fast

    if ! grep -qwE 'fma|asimd' /proc/cpuinfo; then
        say "SKIPPED the refusal of fused arithmetic, which this CPU lacks"
        return
    fi
    say "A flag that overrules the sources is refused"
    clang -O1 -march=native -ffp-contract=fast -DTKD_PORTABLE one/tokendraw.c command.o -lm -o fused
    ! ./fused check >log 2>&1 || die "check passes with fused arithmetic"
    grep 'compiled with flags that change its results' log
}

route_windows() {
    say "The x86 backends, with Clang's headers as clang-cl sees them"
    # xsaveintrin.h is left out, since its declarations fit only Windows' own target.
    clang -D_MSC_VER=1930 -fms-extensions -D__XSAVEINTRIN_H -O1 -Werror -c -I"$source/include" -I"$source/kernels" \
        "$source"/kernels/backends/avx{2,512}.c

    say "A DLL and the command by MinGW, under Wine"
    build windows "$source" --cross-file "$source/scripts/mingw.ini" -Dsleef=disabled -Dwerror=true \
        -Ddefault_library=shared
    local runtime
    runtime=$(dirname "$(x86_64-w64-mingw32-gcc -print-file-name=libgomp-1.dll)")
    export WINEPREFIX=$outside/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
    export WINEPATH="$outside/windows;$runtime;/usr/x86_64-w64-mingw32/lib"
    local command=(wine windows/tools/tokendraw.exe)
    passes_check own "${command[@]}"
    "${command[@]}" sample "$source/data/gpt2.npy" "${options[@]}" | tr -d '\r' | diff "$expected" -
    # shellcheck disable=SC2002 # a pipe, which cannot seek
    cat "$source/data/gpt2.npy" | "${command[@]}" sample - "${options[@]}" --threads 2 |
        tr -d '\r' | diff "$expected" -
    wineserver -k || true
}

for route in "$@"; do
    "route_$route"
done
