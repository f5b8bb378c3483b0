#!/usr/bin/env bash
# Checks the bits of the AVX-512 passes on a CPU that lacks it, as QEMU does too. They are compiled over
# SIMDe, and linked into build/main's tests in the place of the generic backend, whose name they take.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/setup/packages.sh
. scripts/setup/packages.sh

need libsimde-dev
build build/main -Dtests=true
printf '#include <%s>\n' passes/passes.h vector/avx512.h passes/all.h |
    cc -O1 -std=c11 -Wno-psabi -isystem tests/support/emulated -Iinclude -Ikernels \
        -Dtkd_passes_avx512=tkd_passes_generic -x c -c - -o build/main/emulated_avx512.o
cd build/main
link=$(ninja -t commands tests/run_tests | tail -n 1)
link=${link/-o tests\/run_tests /-o run_emulated }
generic=$(grep -o '[^ ]*backends_generic\.c\.o' <<<"$link") || die "the tests do not link the generic passes"
sh -c "${link/$generic/emulated_avx512.o}"
for suite in passes shortcuts unlisted_rows error_bounds vectors pinned_bits; do
    TOKENDRAW_TEST_LIGHT=1 CK_RUN_SUITE=$suite ./run_emulated | tail -n +2
done
