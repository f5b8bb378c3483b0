# shellcheck shell=bash
# The CUDA library's tests and benchmark. Source it after packages.sh and engines.sh.

[ ! -d /usr/local/cuda/bin ] || PATH=$PATH:/usr/local/cuda/bin

INSTALLED=$PWD/build/gpu/installed

has_nvcc() { command -v nvcc >/dev/null; }

# The first GPU's compute capability, as in 90. Fails if there is none.
gpu_architecture() {
    nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | grep -m1 -x '[0-9]\+'
}

# enter_cuda_package ENVIRONMENT MESON-OPTION...: puts the package first on the path, as pip builds it with CUDA.
# It is for the GPU that is here, or else for the default ones.
enter_cuda_package() {
    local wheel folder=$PWD/build/$1/with-cuda
    say "Installing tokendraw with -Dcuda=enabled into ${folder#"$PWD/"}"
    wheel=$(package_wheel "build/$1/bin/python" -Dcuda=enabled "-Dgpu_architectures=$(gpu_architecture || true)" "${@:2}")
    "build/$1/bin/pip" install -q --no-deps --upgrade --target "$folder" "$wheel"
    export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH} BUILT_WITH_CUDA=1
}

test_on_gpu() {
    local program=build/gpu/cuda/tests/run_gpu status=0 tool flags
    python3 scripts/checks/inspect_ptx.py build/gpu/cuda/kernels.ptx
    meson install -C build/gpu --no-rebuild --quiet
    read -ra flags < <(PKG_CONFIG_PATH=$INSTALLED/lib/pkgconfig:${PKG_CONFIG_PATH:-} pkg-config --cflags --libs tokendraw-cuda)
    nvcc examples/on_gpu.c "${flags[@]}" -Xlinker "-rpath=$INSTALLED/lib" -o build/gpu/example
    $program || status=$?
    if [ $status = 77 ]; then
        say "SKIPPED compute-sanitizer's memory and race checks"
        return
    fi
    [ $status = 0 ] || die "the tests failed on the GPU"
    build/gpu/example
    if ! command -v compute-sanitizer >/dev/null; then
        say "SKIPPED the memory and race checks: there is no compute-sanitizer"
        return
    fi
    for tool in memcheck racecheck synccheck; do
        say "compute-sanitizer --tool $tool"
        # One test has a launch refused on purpose. The others check each return code themselves.
        TOKENDRAW_TEST_LIGHT=1 compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no $program
    done
}

test_gpu() {
    need_build_tools check g++
    local targets="cuda/tests/run_emulated cuda/tests/example_emulated cuda/libtokendraw-cuda-emulated.so"
    targets+=" libtokendraw.so.$(sed -n 's/^#define TKD_VERSION "\(.*\)".*/\1/p' include/tokendraw.h)"
    ! has_nvcc || targets+=" cuda/tests/run_gpu cuda/kernels.ptx tools/tokendraw libtokendraw.a"
    TARGETS=$targets build build/gpu -Dtests=true -Dportable=true -Dgpu_emulation=true -Dcuda=auto \
        "-Dgpu_architectures=$(gpu_architecture || echo 90)" "$WERROR" \
        "-Dprefix=$INSTALLED" -Dlibdir=lib
    build/gpu/cuda/tests/run_emulated
    build/gpu/cuda/tests/example_emulated
    engines_env
    if has_nvcc; then
        test_on_gpu
        enter_cuda_package engines -Dportable=true
    else
        say "SKIPPED everything on a GPU: there is no nvcc"
        export CUDA_VISIBLE_DEVICES='' # so that the package's tests take the emulation
        install_package engines
    fi
    EMULATED_LIBRARY=$PWD/build/gpu/cuda/libtokendraw-cuda-emulated.so \
        build/engines/bin/pytest -q -rs cuda/tests/python
}

bench_gpu() {
    if ! has_nvcc || ! gpu_architecture >/dev/null; then
        say "SKIPPED the benchmark on a GPU: it needs nvcc and an NVIDIA GPU"
        return
    fi
    need_build_tools g++
    python_env gpu-peers numpy torch==2.16.0 flashinfer-python==0.7.8
    enter_cuda_package gpu-peers
    PATH=$PWD/build/gpu-peers/bin:$PATH python bench/gpu.py "$@"
}
