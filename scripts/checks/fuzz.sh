#!/usr/bin/env bash
# Runs the fuzzers side by side under ASan and UBSan. The arguments are libFuzzer's, such as
# -max_total_time=1200. Their corpora and findings stay in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/setup/packages.sh
. scripts/setup/packages.sh

need_build_tools clang libclang-rt-dev
CC=clang build build/fuzz -Dfuzzers=true -Dtools=false -Dopenmp=disabled -Ddefault_library=static \
    -Dbuildtype=debugoptimized -Db_sanitize=address,undefined -Db_lundef=false -Dwerror=true \
    '-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
cd build/fuzz
mkdir -p differential npy saved_sampler
seed() { printf '\223NUMPY\001\000\100\000%-64s%048d' "{'descr': '$1', 'fortran_order': $2, 'shape': $3}" 0; }
seed '<f4' False '(2, 6)' >npy/plain
seed '>f8' True '(1, 2, 3)' >npy/fortran

fuzz() {
    "tests/fuzz_$1" "$1" -max_len=600 -len_control=0 -timeout=60 "${@:2}" >"$1.log" 2>&1 ||
        { tail -n 40 "$1.log"; return 1; }
    echo "fuzz_$1: $(tail -n 1 "$1.log")"
}
{ fuzz npy "$@" && fuzz saved_sampler "$@"; } &
fuzz differential "$@"
wait $!
