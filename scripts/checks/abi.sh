#!/usr/bin/env bash
# abi.sh LIBRARY COMPILER...: the exported symbols, and the layout on 64-bit machines, are those
# in abi.txt. A release may add lines to that file, and may change none.
set -euo pipefail
root=$(dirname "$0")/../..
diff <(awk '$1 == "symbol" { print $2 }' "$root/tests/frozen/abi.txt" | sort) \
    <(nm -D --defined-only "$1" | awk '{ print $3 }' | sort)
awk 'BEGIN { print "#include <tokendraw.h>" }
     $1 == "field" { print "_Static_assert(offsetof(" $2 ", " $3 ") == " $4 " && sizeof(((" $2 " *)0)->" $3 ") == " $5 ", \"" $0 "\");" }
     $1 == "value" { print "_Static_assert(" $2 " == " $3 ", \"" $0 "\");" }' "$root/tests/frozen/abi.txt" |
    "${@:2}" -std=c11 -I"$root/include" -fsyntax-only -x c -
