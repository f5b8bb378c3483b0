"""Writes the test vectors.

    python3 scripts/make_vectors.py build/main/libtokendraw.so >tools/vectors/release-0.1.0.txt

Cases may be added. One that is in the file changes only with an entry in CHANGELOG.md.
"""

import sys
from dataclasses import replace
from pathlib import Path

from vectors import decoding, layout, long_rows, short_rows
from vectors.notation import Case, digest, shortest_decimal, words
from vectors.release import Release, Results

LONGEST_WRITTEN_OUT = 70
DIGESTS = 8  # to an output, so that a failure says roughly where
BATCH_KEYS = ("dtype", "vocab", "stride")
FLOAT_OUTPUTS = ("probs", "edited", "mirostat_mu", "next_scores")  # by how the name ends


def without(case: Case, name: str) -> Case:
    settings = {key: value for key, value in case.settings.items() if key != name}
    if name in layout.RULES:
        settings["rules"] = " ".join(rule for rule in words(settings["rules"]) if rule != name)
    return replace(case, settings=settings)


def check_coverage(release: Release, cases: list[Case]) -> None:
    """Each parameter and rule must decide the outputs of some case."""
    missing = {*layout.PARAMETERS, *layout.RULES} - {"rules"}
    for case in cases:
        for name in case.shows.split():
            if release.run(without(case, name)) == release.run(case):
                sys.exit(f"{case.name} does not depend on {name}")
            missing.discard(name)
    if missing:
        sys.exit(f"no case shows {sorted(missing)}")
    if len({case.name for case in cases}) < len(cases):
        sys.exit("two cases share a name")


def output_line(name: str, entries: list[int]) -> str:
    if len(entries) > LONGEST_WRITTEN_OUT:
        run = -(-len(entries) // DIGESTS)
        hashes = (digest(entries[start : start + run]) for start in range(0, len(entries), run))
        return f"digest {name} {run} {' '.join(map(str, hashes))}"
    if name.endswith(FLOAT_OUTPUTS):
        return f"expect {name} {' '.join(map(shortest_decimal, entries))}"
    return f"expect {name} {' '.join(str(bits - (bits >> 31 << 32)) for bits in entries)}"


def case_lines(case: Case, results: Results) -> list[str]:
    lines = [f"case {case.name}", f"call {case.call}"]
    lines += [f"{key} {case.settings[key]}" for key in BATCH_KEYS if key in case.settings]
    lines += [f"row {row}" for row in case.rows]
    lines += [f"{key} {value}" for key, value in case.settings.items() if key not in BATCH_KEYS]
    for settings in case.more_params:
        lines += ["next_params", *(f"{key} {value}" for key, value in settings.items())]
    return [*lines, *(output_line(name, entries) for name, entries in results.items()), "end"]


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    release = Release(sys.argv[1])
    presets = release.presets()
    cases = [*short_rows.cases(presets), *long_rows.cases(presets), *decoding.cases()]
    check_coverage(release, cases)
    print((Path(__file__).parent / "vectors" / "header.txt").read_text())
    print(f"format 1\ncases {len(cases)}")
    for case in cases:
        print("", *case_lines(case, release.run(case)), sep="\n")


if __name__ == "__main__":
    main()
