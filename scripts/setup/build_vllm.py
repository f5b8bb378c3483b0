"""build_vllm.py SDIST: compiles as much of vLLM's CPU extension as SmolLM2 needs, for the tests.

vLLM's wheels have no CPU operators, and its own CPU build fetches oneDNN. This builds a few of its
files for AVX2, into the vLLM that this interpreter has. vLLM's Python stays as it is.
"""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# An older release lacks some of these.
SOURCES = [
    "cpu_attn", "torch_bindings", "utils", "block_table", "input_batch", "sampling_kernels",
    "activation", "layernorm", "pos_encoding", "cpu_isa", "topk_topp_sampler", "topk_topp_exact",
]  # fmt: skip
FLAGS = [
    "-O2", "-fPIC", "-w", "-std=gnu++20", "-fopenmp", "-mavx2", "-mf16c", "-DVLLM_CPU_EXTENSION",
    "-DVLLM_STANDALONE_CPU_MRV2", "-DTORCH_EXTENSION_NAME=_C", "-DPy_LIMITED_API=3",
]  # fmt: skip
PREFIX = Path(sys.prefix)
COMPILER = PREFIX / "bin/x86_64-conda-linux-gnu-g++"


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout


def trim(sources: Path) -> None:
    generator = runpy.run_path(str(sources / "generate_cpu_attn_dispatch.py"))
    generator["HEAD_DIMS_32"][:], generator["HEAD_DIMS_16"][:] = [64], []
    (sources / "cpu_attn_dispatch_generated.h").write_text(generator["generate_header_file"]())
    bindings = sources / "torch_bindings.cpp"
    # Without an operator of this name, vLLM multiplies matrices with PyTorch.
    text = bindings.read_text().replace('"create_onednn_mm_handler(', '"no_onednn(')
    # The standalone runner's top-k and top-p, which x86 builds leave out.
    bindings.write_text(text.replace("#if !defined(__x86_64__) && !defined(_M_X64)", "#if 1"))


def compile_one(source: Path) -> Path:
    includes = [source.parents[1], PREFIX / "include", PREFIX / "include/torch/csrc/api/include"]
    paths = [f"-I{path}" for path in [*includes, sysconfig.get_path("include")]]
    run(COMPILER, *FLAGS, *paths, "-c", source, "-o", source.with_suffix(".o"))
    return source.with_suffix(".o")


def link(library: Path, inputs: list[Path]) -> None:
    libraries = [f"-L{PREFIX}/lib", "-lnuma", "-ltorch", "-ltorch_cpu", "-lc10"]
    run(COMPILER, "-shared", "-fPIC", "-fopenmp", *inputs, *libraries,
        f"-Wl,-rpath,{PREFIX}/lib", "-o", library)  # fmt: skip


def write_stubs(library: Path, stubs: Path) -> None:
    """The operators left out must exist for the library to load. Calling one aborts."""
    missing = re.findall(r"undefined symbol: (_Z\w+)", run("ldd", "-r", library))
    stubs.write_text(
        "".join(f'extern "C" void {name}() {{ __builtin_abort(); }}\n' for name in set(missing))
    )


def main() -> None:
    spec = importlib.util.find_spec("vllm")
    assert spec and spec.origin, "install vLLM's Python first"
    with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1]) as sdist:
        sdist.extractall(
            folder, [entry for entry in sdist if "/csrc/" in entry.name], filter="data"
        )
        sources = next(Path(folder).glob("*/csrc/cpu"))
        trim(sources)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            files = [file for file in sources.glob("*.cpp") if file.stem in SOURCES]
            objects = list(pool.map(compile_one, files))
        library, stubs = sources / "extension.so", sources / "stubs.cpp"
        link(library, objects)
        write_stubs(library, stubs)
        link(library, [*objects, stubs])
        for name in ("_C", "_C_AVX512", "_C_AVX2"):  # vLLM picks one by the CPU
            shutil.copy(library, Path(spec.origin).with_name(f"{name}.abi3.so"))


if __name__ == "__main__":
    main()
