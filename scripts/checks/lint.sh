#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/setup/packages.sh
. scripts/setup/packages.sh

need_build_tools check g++ libbenchmark-dev git clang clang-format clang-tidy libomp-dev shellcheck
python_env lint ruff==0.17.8 mypy==2.5.0 numpy
files() { git ls-files --cached --others --exclude-standard "$@"; }

say "Linting"
files '*.c' '*.h' '*.cc' '*.cu' '*.cuh' | xargs clang-format --dry-run --Werror
files '*.sh' dev .ci/run | xargs shellcheck -x
build/lint/bin/ruff format --check -q
build/lint/bin/ruff check -q
build/lint/bin/mypy

# The compilation database covers each instruction set of this machine, and the CUDA kernels through
# their emulation. The rest are named here.
rm -rf build/tidy
llama=() skipped=(-e llama)
if find_llama; then llama=("-Dllama=$LLAMA_PREFIX") skipped=(-e '^$'); else say "SKIPPED clang-tidy on the llama.cpp code"; fi
CC=clang CXX=clang++ meson setup build/tidy -Dtests=true -Dbenchmarks=true -Dgpu_emulation=true "${llama[@]}" \
    >build/tidy.log || { cat build/tidy.log; exit 1; }
# A file that several programs share is listed for each, and would be checked as often.
python3 - build/tidy/compile_commands.json <<'END'
import json, pathlib, sys
database = pathlib.Path(sys.argv[1])
database.write_text(json.dumps(list({entry["file"]: entry for entry in json.loads(database.read_text())}.values())))
END
outside=(bindings/python/*.c examples/{batching,sample,tiles}.c tests/fuzz/*.c)
built_in=bindings/llama.cpp/builtin/tokendraw_common.cc
printf '%s\n' "${outside[@]}" >build/tidy/outside
tidy() { xargs -P "$(nproc)" -I{} clang-tidy --quiet "$@" 2>&1 | { grep -v 'warnings\? generated' || true; }; }
files '*.c' '*.cc' | grep -vxF -f build/tidy/outside -e $built_in | grep -v tests/docs/hosts | grep -v "${skipped[@]}" | tidy -p build/tidy {}
tidy {} -- -std=c11 -D_DEFAULT_SOURCE -Iinclude -Itests -Itools -Idispatch -Ikernels -isystem \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')" <build/tidy/outside
fetch_newest_llama
echo $built_in | tidy {} -- -std=c++17 -Iinclude -Ibindings/llama.cpp -isystem"$LLAMA_SOURCE"/{include,ggml/include,common,vendor}
if have libc6-dev-arm64-cross; then
    echo kernels/backends/neon.c | tidy {} -- --target=aarch64-linux-gnu -std=c11 -Iinclude -Ikernels
fi
if command -v micromamba >/dev/null; then
    [ -d build/actionlint ] || micromamba create -q -y -p "$PWD/build/actionlint" -c conda-forge actionlint
    build/actionlint/bin/actionlint
else
    say "SKIPPED actionlint, which needs micromamba"
fi
