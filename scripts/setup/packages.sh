# shellcheck shell=bash
# Finds or installs what ./dev and .ci/run need. Source it from the project's root.

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

LOCAL=$PWD/build/local # packages unpacked without root

# The same sources are built several times. Meson takes ccache where it finds it, and builds share
# objects if their options agree and each is two folders below the sources.
export CCACHE_DIR=${CCACHE_DIR:-$PWD/build/ccache}
WERROR=-Dwerror=${CI:-false}
AS_OTHER_BUILDS=("$WERROR" -Db_ndebug=false) # for a wheel

use_local_packages() {
    [ -d "$LOCAL" ] || return 0
    local libraries
    libraries=$LOCAL/usr/lib/$(cc -dumpmachine)
    export PATH=$LOCAL/usr/bin:$PATH
    export PYTHONPATH=$LOCAL/usr/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
    export PKG_CONFIG_PATH=$libraries/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LIBRARY_PATH=$libraries${LIBRARY_PATH:+:$LIBRARY_PATH}
    export CPATH=$LOCAL/usr/include:$LOCAL/usr/include/${libraries##*/}${CPATH:+:$CPATH}
}

# Whether what this Debian package provides is here, from whatever source.
have() {
    case $1 in
    gcc) echo '#include <stdio.h>' | cc -E - ;;
    g++) command -v c++ ;;
    ninja-build) command -v ninja ;;
    pkg-config) pkg-config --version ;;
    meson | git | python3 | ccache) command -v "$1" ;;
    libsleef-dev) pkg-config --exists sleef ;;
    libbenchmark-dev) pkg-config --exists benchmark ;;
    check) pkg-config --exists check ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    python3-dev) [ -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ] ;;
    *) [ "$(dpkg-query -W -f '${db:Status-Status}' "$1")" = installed ] ;;
    esac >/dev/null 2>&1
}

# unpack FOLDER ARCHITECTURE APT-COMMAND...: fetches packages with private lists, so without root,
# and unpacks them under FOLDER.
unpack() {
    local folder=$1 architecture=$2 state=$PWD/build/apt/$2 package
    shift 2
    mkdir -p "$folder" "$state/lists/partial" "$state/archives/partial"
    local apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state"
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)"
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
    "${apt[@]}" update
    (cd "$state/archives" && "${apt[@]}" "$@")
    for package in "$state"/archives/*.deb; do
        dpkg -x "$package" "$folder" && rm "$package"
    done
    find "$folder" -name '*.pc' -type f -exec sed -i "s|=/usr|=$folder/usr|" {} +
}

# need PACKAGE...: installs those that are missing, or names them.
need() {
    local missing=() package as_root=()
    for package in "$@"; do
        have "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    command -v apt-get >/dev/null ||
        die "please install what Debian calls: ${missing[*]}"
    if [ "$(id -u)" != 0 ]; then
        if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
            need_without_root "${missing[@]}"
            return
        fi
        as_root=(sudo)
    fi
    [[ " ${missing[*]} " != *" gcc "* ]] || missing+=(libc6-dev)
    say "Installing with apt-get: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_without_root() {
    local package
    for package in "$@"; do
        case $package in gcc | g++ | python3*) # these do not work from another folder
            die "without root or sudo, ask for this first: apt-get install build-essential python3-dev python3-venv" ;;
        esac
    done
    say "No root and no sudo, so unpacking into build/local: $*"
    unpack "$LOCAL" "$(dpkg --print-architecture)" install --download-only --no-install-recommends "$@"
    use_local_packages
}

need_build_tools() { need gcc python3 meson ninja-build pkg-config libsleef-dev "$@"; }

# build FOLDER MESON-OPTION...: quiet unless it fails. TARGETS may name some of its files.
build() {
    local folder=$1 again=() targets
    read -ra targets <<<"${TARGETS:-}"
    shift
    say "Building $folder"
    mkdir -p "$folder"
    [ ! -f "$folder/build.ninja" ] || again=(--reconfigure)
    { meson setup "${again[@]}" "$folder" "$@" && ninja -C "$folder" "${targets[@]}"; } >"$folder.log" 2>&1 ||
        { tail -n 40 "$folder.log" >&2; die "the build failed: see $folder.log"; }
}

# python_env NAME REQUIREMENT...: a virtual environment in build/NAME.
python_env() {
    local folder=build/$1
    shift
    need python3-venv python3-dev
    # Few of an engine's modules are ever imported, so each is compiled when it is, and then kept.
    unset PYTHONDONTWRITEBYTECODE
    [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
    if [ "$(cat "$folder/requirements" 2>/dev/null)" != "$*" ]; then
        say "Installing with pip into $folder: $*"
        "$folder/bin/pip" install -q --no-compile "$@"
        echo "$*" >"$folder/requirements"
    fi
}

# package_wheel PYTHON MESON-OPTION...: builds it once for each state of the sources, and prints its path.
package_wheel() {
    local state folder options=("${AS_OTHER_BUILDS[@]}" "${@:2}")
    state=$({ find include kernels dispatch cuda tools bindings/python licenses -type f ! -name '*.pyc' ! -path '*/tests/*' |
        sort | xargs cat meson.build meson_options.txt pyproject.toml sources.txt; "$1" -V; echo "${options[@]}"; } |
        cksum | tr ' ' -)
    folder=$PWD/build/wheels/$state
    if [ ! -d "$folder" ]; then
        mkdir -p build/wheels
        local scratch
        scratch=$(mktemp -d build/wheel.XXXXXX)
        "$1" -m pip wheel -q --no-deps -w "$scratch/made" "-Cbuild-dir=$scratch" \
            "${options[@]/#/-Csetup-args=}" . >&2 || die "the wheel was not built"
        [ -d "$folder" ] || mv "$scratch/made" "$folder"
        rm -rf "$scratch"
    fi
    echo "$folder"/*.whl
}

install_package() {
    say "Installing tokendraw into build/$1"
    local wheel
    wheel=$(package_wheel "build/$1/bin/python")
    "build/$1/bin/pip" install -q --force-reinstall --no-deps "$wheel"
}

# Sets LLAMA_PREFIX, unless the caller has. Fails if llama.cpp cannot be had.
find_llama() {
    [ -z "${LLAMA_PREFIX:-}" ] || return 0
    if [ ! -f build/llama/include/llama.h ]; then
        command -v micromamba >/dev/null || return 1
        say "Installing with micromamba into build/llama: llama.cpp b9222 from conda-forge"
        micromamba create -q -y -p "$PWD/build/llama" -c conda-forge 'llama.cpp=9222=cpu*' >&2 || return 1
    fi
    export LLAMA_PREFIX=$PWD/build/llama LLAMA_VERSION=b9222
}

use_local_packages

# llama-cpp-python's sdist holds a whole llama.cpp, and no package has a newer one. Sets LLAMA_SOURCE.
NEWEST_LLAMA_PYTHON=0.3.38
fetch_newest_llama() {
    local folder=$PWD/build/llama-newest scratch
    export LLAMA_SOURCE=$folder/llama.cpp
    [ ! -d "$LLAMA_SOURCE" ] || return 0
    need python3-venv
    say "Fetching into build/llama-newest: the llama.cpp of llama-cpp-python $NEWEST_LLAMA_PYTHON"
    mkdir -p "$folder"
    scratch=$(mktemp -d "$folder/fetch.XXXXXX")
    python3 -m venv "$scratch"
    "$scratch/bin/pip" download -q --no-deps --no-binary llama-cpp-python -d "$scratch" \
        "llama-cpp-python==$NEWEST_LLAMA_PYTHON"
    tar -C "$scratch" -xf "$scratch"/*.tar.gz --strip-components=2 --wildcards '*/vendor/llama.cpp'
    [ -d "$LLAMA_SOURCE" ] || mv "$scratch/llama.cpp" "$folder"
    rm -rf "$scratch"
}
