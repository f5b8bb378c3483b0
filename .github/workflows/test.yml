# The platforms that .ci/run can only emulate, or lacks.
name: test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'macOS'
        run: brew install meson ninja pkgconf sleef check ccache google-benchmark bash
      - if: runner.os == 'Linux'
        run: ./dev test
      # The C suites watch malloc through GNU ld's --wrap, which Apple's linker lacks.
      - if: runner.os == 'macOS'
        run: ./dev run && ./dev test python
      - run: ./dev bench && cat build/bench.md >>"$GITHUB_STEP_SUMMARY"
      - run: pipx run cibuildwheel --output-dir wheels
        env:
          CIBW_BUILD: cp310-*
          CIBW_SKIP: "*musllinux*"
          CIBW_TEST_COMMAND: tokendraw check
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheels
