# shellcheck shell=bash
# The engines that the adapters are tested in, at pinned releases. Source it after packages.sh.

ENGINES=(transformers llama.cpp llama-newest llama-cpp-python vllm sglang)
NEWEST_VLLM=0.36.0

# releases_of NAME: what `./dev test engines NAME` goes through. A bare name is the newest.
releases_of() {
    case $1 in
    vllm) echo vllm vllm@0.35.0 vllm@0.27.1 vllm@0.24.0 ;;
    sglang) echo sglang sglang@0.5.23 ;;
    *) echo "$1" ;;
    esac
}

can_have() {
    case ${1%@*} in
    llama.cpp) find_llama && return ;;
    vllm) [ "$(uname -sm)" = "Linux x86_64" ] && command -v micromamba >/dev/null && return ;;
    transformers | llama-newest | llama-cpp-python | sglang) return ;;
    *) die "the engines are ${ENGINES[*]}" ;;
    esac
    say "SKIPPED $1: it needs micromamba, and for vLLM x86-64 Linux. LLAMA_PREFIX names your own llama.cpp."
    return 1
}

activate() {
    install_package "$1"
    export PATH=$PWD/build/$1/bin:$PATH
}

# use_release ENVIRONMENT REQUIREMENT: puts one package, without its dependencies, first on the path.
use_release() {
    local folder=$PWD/build/$1/releases/${2/==/-}
    if [ ! -d "$folder" ]; then
        say "Installing with pip into ${folder#"$PWD/"}: $2"
        "build/$1/bin/pip" install -q --no-deps --upgrade --target "$folder.new" "$2"
        mv "$folder.new" "$folder"
    fi
    export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH} PATH=$folder/bin:$PATH
}

engines_env() { python_env engines pytest numpy torch==2.16.0 transformers==5.27.1 llguidance==1.9.1 gguf; }

enter_transformers() {
    engines_env
    activate engines
    [ -z "$1" ] || use_release engines "transformers==$1"
    export ENGINE_TESTS="test_torch.py test_transformers.py test_transformers_generate.py "
    ENGINE_TESTS+="test_tokendraw_torch.py test_gradients.py test_transformers_requests.py test_distributed.py "
    ENGINE_TESTS+="test_distributed_scores.py test_fork_with_torch.py"
}

# build_llama_adapter FOLDER PREFIX
build_llama_adapter() {
    engines_env
    activate engines
    build "$1" "-Dllama=$2" "$WERROR"
    [ -f build/smollm2.gguf ] || python scripts/data/make_gguf.py build/smollm2.gguf
    export LLAMA_MODEL=$PWD/build/smollm2.gguf LLAMA_PROGRAMS=$PWD/$1/bindings/llama.cpp
}

enter_llama() {
    build_llama_adapter build/llama-adapter "$LLAMA_PREFIX"
    python_env engines-llama diskcache jinja2 numpy typing-extensions
    # The Python of the llama-cpp-python that matches b9222, on the library that is already here.
    CMAKE_ARGS=-DLLAMA_BUILD=OFF use_release engines-llama llama-cpp-python==0.3.24
    export PATH=$PATH:$LLAMA_PREFIX/bin LLAMA_CPP_LIB_PATH=$LLAMA_PREFIX/lib
    export LLAMA_PYTHON=$PWD/build/engines-llama/bin/python
    fetch_newest_llama
    export ENGINE_TESTS="test_llama.py test_llama_server.py test_llama_python.py test_llama_requests.py test_llama_patch.py"
}

# build_newest_llama NAME OPTION...: for AVX2, and by the documented command unless NAME is stock.
build_newest_llama() {
    local folder=$PWD/build/llama-newest/$1
    local options=(-B "$folder" -GNinja -DGGML_NATIVE=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF
        -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF "${@:2}")
    say "Building ${folder#"$PWD/"}, which takes about 25 CPU-minutes from nothing"
    if [ "$1" = stock ]; then
        cmake -S "$LLAMA_SOURCE" "${options[@]}" && ninja -C "$folder" llama-server llama-app
    else
        python3 bindings/llama.cpp/builtin/build.py "$LLAMA_SOURCE" --target llama-server "${options[@]}"
    fi >"$folder.log" 2>&1 || die "the build failed: see $folder.log"
}

enter_llama_newest() {
    need cmake g++ ccache
    fetch_newest_llama
    local folder=$PWD/build/llama-newest
    build_newest_llama built-in
    build_newest_llama stock
    mkdir -p "$folder/stock/include"
    cp -u "$LLAMA_SOURCE"/{,ggml/}include/*.h "$folder/stock/include"
    ln -sfn bin "$folder/stock/lib"
    build_llama_adapter build/llama-newest-adapter "$folder/stock"
    export PATH=$folder/stock/bin:$PATH LLAMA_BUILT_IN=$folder/built-in/bin/llama-server
    export ENGINE_TESTS="test_llama_server.py test_llama_requests.py"
}

# The benchmark needs no static build.
prepare_tests() {
    [ "$1" = llama-newest ] || return 0
    build_newest_llama static -DBUILD_SHARED_LIBS=OFF
    export LLAMA_STATIC=$PWD/build/llama-newest/static/bin/llama-server
}

# As pip installs it, with the llama.cpp that it compiles.
enter_llama_python() {
    need g++
    CMAKE_ARGS="-DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF" python_env llama-cpp-python "llama-cpp-python==$NEWEST_LLAMA_PYTHON"
    export LLAMA_PYTHON=$PWD/build/llama-cpp-python/bin/python
    build_llama_adapter build/llama-cpp-python-adapter \
        "$("$LLAMA_PYTHON" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"
    local for_b9222=$PWD/build/llama-adapter/bindings/llama.cpp/libtokendraw-llama.so
    [ ! -f "$for_b9222" ] || export LLAMA_OTHER_PRELOAD=$for_b9222
    export ENGINE_TESTS=test_llama_python.py
}

# vLLM's setup.py, told to compile nothing.
vllm_pip() {
    VLLM_TARGET_DEVICE=empty VLLM_SKIP_VERSION_SUFFIX=1 RUSTC=false CARGO=false \
        build/vllm/bin/pip "$1" -q --no-build-isolation "${@:2}"
}

# Older releases add a suffix to their version unless it is given, and pip then rejects them.
fetch_vllm_sdist() {
    VLLM_VERSION_OVERRIDE=$1 vllm_pip download --no-deps --no-binary vllm -d build/vllm "vllm==$1"
}

install_vllm() {
    say "Installing into build/vllm: vLLM $NEWEST_VLLM, with PyTorch from conda-forge"
    rm -rf build/vllm
    micromamba create -q -y --no-pyc -p "$PWD/build/vllm" -c conda-forge python=3.13 pip pytorch-cpu=2.14 \
        libnuma gxx_linux-64 sleef
    build/vllm/bin/pip install -q 'setuptools<81' setuptools-scm setuptools-rust jinja2 wheel
    fetch_vllm_sdist $NEWEST_VLLM
    vllm_pip install --no-compile build/vllm/vllm-$NEWEST_VLLM.tar.gz triton==3.9.0 orjson uvloop pytest
    touch build/vllm/complete-$NEWEST_VLLM
}

# vLLM's wheels are for CUDA, so its CPU operators are compiled from the sdist.
enter_vllm() {
    local release=${1:-$NEWEST_VLLM}
    export PIP_ROOT_USER_ACTION=ignore
    unset PYTHONDONTWRITEBYTECODE # as in python_env
    [ -f build/vllm/complete-$NEWEST_VLLM ] || install_vllm
    activate vllm
    [ "$release" = $NEWEST_VLLM ] || use_release vllm "vllm==$release"
    if [[ $release != 0.2* ]]; then
        # x86's runner needs triton-cpu, which PyPI lacks, so its kernels are interpreted.
        export TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES=''
        export ENGINE_TESTS="test_vllm.py test_vllm_features.py test_vllm_server.py test_vllm_start_up.py"
        [ "$release" != $NEWEST_VLLM ] || ENGINE_TESTS+=" test_vllm_requests.py"
    else
        # These releases choose the CPU platform by their version alone.
        sed -i "s/^Version: $release\$/&+cpu/" "build/vllm/releases/vllm-$release"/vllm-*/METADATA
        export ENGINE_TESTS=test_vllm_metadata.py
    fi
    if [ ! -f "build/vllm/compiled-$release" ]; then
        say "Compiling the CPU operators of vLLM $release"
        [ -f "build/vllm/vllm-$release.tar.gz" ] || fetch_vllm_sdist "$release"
        python scripts/setup/build_vllm.py "build/vllm/vllm-$release.tar.gz"
        touch "build/vllm/compiled-$release"
    fi
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$PWD/tests/engines/stand_ins
    export VLLM_TARGET_DEVICE=cpu VLLM_CPU_OMP_THREADS_BIND=nobind VLLM_NO_USAGE_STATS=1
    export TORCHDYNAMO_DISABLE=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo
}

# SGLang's own list of dependencies needs CUDA. These are the ones that a server on a CPU imports.
enter_sglang() {
    python_env sglang pytest torch==2.15.0 torchvision==0.29.2 transformers==5.19.0 aiohttp anthropic \
        apache-tvm-ffi==0.1.11 blake3 compressed-tensors==0.18.0 dill distro einops fastapi gguf \
        interegular IPython llguidance meteorjson mistral_common msgspec openai==2.8.0 \
        openai-harmony==0.0.4 orjson partial_json_parser 'pillow<13' prometheus-client psutil pybase64 \
        pydantic python-multipart pyzmq requests scipy sentencepiece setproctitle soundfile tiktoken \
        uvicorn uvloop xgrammar==0.2.9 xxhash zstandard
    activate sglang
    use_release sglang "sglang==${1:-1.0.1}"
    export PYTHONPATH=$PYTHONPATH:$PWD/tests/engines/stand_ins SGLANG_USE_CPU_ENGINE=1
    export TORCHDYNAMO_DISABLE=1 CUDA_VISIBLE_DEVICES='' SGLANG_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo
    export ENGINE_TESTS="test_sglang.py test_sglang_server.py"
    [ -n "$1" ] || ENGINE_TESTS+=" test_sglang_requests.py"
}

# enter_engine NAME[@RELEASE]: installs it with tokendraw, and exports what it needs to run.
enter_engine() {
    local release=
    [[ $1 != *@* ]] || release=${1#*@}
    need_build_tools check
    case ${1%@*} in
    transformers) enter_transformers "$release" ;;
    llama.cpp) enter_llama ;;
    llama-newest) enter_llama_newest ;;
    llama-cpp-python) enter_llama_python ;;
    vllm) enter_vllm "$release" ;;
    sglang) enter_sglang "$release" ;;
    esac
}
