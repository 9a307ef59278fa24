"""Compiles, with NVRTC and no GPU, every kernel under a folder that LISSE_DUMP filled while a program ran on OpenCL."""

import argparse
import ctypes
import re
import sys
from pathlib import Path

# As in src/runtime/gpu/nvrtc.cpp, and the assembler's report.
OPTIONS = ["--fmad=false", "--ftz=true", "--ptxas-options=-v"]
KERNELS_AT_ONCE = 200
REPORT = re.compile(r"Function properties for (\w+)\n.*?(\d+) bytes spill stores.*\n.*?Used (\d+) registers")


def gather(folder: Path) -> tuple[str, list[str]]:
    """The prelude, and each different kernel. A blank line comes before each."""
    prelude, kernels = "", set()
    for file in folder.rglob("*kernels.cu"):
        prelude, *texts = re.split(r"\n\n(?=typedef struct \{|KERNEL )", file.read_text())
        kernels.update(text.strip() for text in texts)
    return prelude, sorted(kernels)


def compile_log(nvrtc: ctypes.CDLL, source: str, architecture: str) -> str:
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    options = [option.encode() for option in [f"--gpu-architecture={architecture}", *OPTIONS]]
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if status != 0:
        sys.exit(f"NVRTC refused a kernel for {architecture}:\n{log.value.decode()}")
    return log.value.decode()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--architectures", nargs="+", default=["sm_80", "sm_90"])
    parser.add_argument("--no-spills", action="store_true", help="fail if a kernel spills registers")
    parser.add_argument("--nvrtc", default="libnvrtc.so.13", help="the library (default: %(default)s)")
    flags = parser.parse_args()
    prelude, kernels = gather(flags.folder)
    if not kernels:
        sys.exit(f"{flags.folder} has no kernels")
    nvrtc, has_spills = ctypes.CDLL(flags.nvrtc), False
    for architecture in flags.architectures:
        reports = []
        for first in range(0, len(kernels), KERNELS_AT_ONCE):
            source = "\n".join([prelude, *kernels[first : first + KERNELS_AT_ONCE]])
            reports += REPORT.findall(compile_log(nvrtc, source, architecture))
        reports = [report for report in reports if not report[0].startswith("_")]  # CUDA's own functions
        if len(reports) != len(kernels):
            sys.exit(f"the assembler reported on {len(reports)} of {len(kernels)} kernels")
        spilling = [name for name, spilled, _ in reports if int(spilled)]
        registers = max(int(count) for _, _, count in reports)
        print(
            f"{architecture}: {len(kernels)} kernels, at most {registers} registers, {len(spilling)} spill", *spilling
        )
        has_spills = has_spills or bool(spilling)
    return int(flags.no_spills and has_spills)


if __name__ == "__main__":
    sys.exit(main())
