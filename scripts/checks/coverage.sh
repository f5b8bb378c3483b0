#!/usr/bin/env bash
# Lists the lines of C and Python that the tests do not reach. The arguments name engines, whose tests
# then count for the Python package too.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/setup/packages.sh
. scripts/setup/packages.sh
# shellcheck source=scripts/setup/engines.sh
. scripts/setup/engines.sh

need_build_tools check
python_env coverage pytest numpy coverage gcovr
tools=$PWD/build/coverage/bin
options=(-Db_coverage=true -Doptimization=1 -Ddefault_library=static -Dc_args=-fprofile-update=single)
build build/coverage-c -Dtests=true "${options[@]}"
say "Installing tokendraw into build/coverage"
"$tools/pip" install -q --force-reinstall --no-deps . -Cbuild-dir=build/coverage-python \
    "${options[@]/#/-Csetup-args=}" -Csetup-args=-Dportable=true
find build/coverage-{c,python} -name '*.gcda' -delete
export COVERAGE_FILE=$PWD/build/coverage/data
"$tools/coverage" erase

TOKENDRAW_TEST_LIGHT=1 meson test -C build/coverage-c --print-errorlogs >build/coverage.log || die "see build/coverage.log"
"$tools/coverage" run -m pytest -q tests/python
for engine in "$@"; do
    (
        enter_engine "$engine"
        pip install -q coverage
        read -ra files <<<"$ENGINE_TESTS"
        python -m coverage run -m pytest -q "${files[@]/#/tests/engines/}"
    )
done

# An adapter whose engine has not run would show as unreached.
skipped=
for adapter in transformers:{torch,transformers,distributed} vllm:vllm sglang:sglang; do
    [[ " $* " == *" ${adapter%:*} "* ]] || skipped+="*/tokendraw/${adapter#*:}*,*/tokendraw/${adapter#*:}/*,"
done
"$tools/gcovr" build/coverage-{c,python} --merge-mode-functions=merge-use-line-min \
    --gcov-ignore-parse-errors=all --filter '(kernels|dispatch|tools|bindings)/' --txt | grep -v ' 100%'
"$tools/coverage" combine -q
"$tools/coverage" report --show-missing --skip-covered --omit "$skipped"
