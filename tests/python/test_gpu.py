"""The GPU back ends, as far as they can be checked without a GPU. Each test has a process of its own, with its device.

Those marked `slow` run if LISSE_TEST_GPU_TOOLS is set.
"""

import ctypes.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SUITE = ROOT / "tests" / "gpu"
KERNELS_AND_RUNTIME = SUITE / "test_kernels.py", SUITE / "test_runtime.py"
CUDA_HEADERS = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
POCL = Path("/etc/OpenCL/vendors/pocl.icd")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
ON_POCL = {"LISSE_DEVICE": "opencl", "OCL_ICD_VENDORS": str(POCL)}

slow = pytest.mark.skipif(not os.environ.get("LISSE_TEST_GPU_TOOLS"), reason="LISSE_TEST_GPU_TOOLS isn't set")
needs_pocl = pytest.mark.skipif(not POCL.exists(), reason="PoCL isn't installed")
needs_cuda = pytest.mark.skipif(not (CUDA_HEADERS / "nccl.h").exists(), reason="CUDA's and NCCL's headers are missing")


def python(*arguments, status=0, **variables):
    environment = os.environ | {"LISSE_DEVICE": ""} | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def run_suite(*selection, **variables):
    return python("-m", "pytest", "-q", "-s", "-p", "no:cacheprovider", *selection, **variables)


@needs_pocl
def test_kernels_and_runtime_on_pocl():
    assert "skipped" not in run_suite(*KERNELS_AND_RUNTIME, **ON_POCL, POCL_DEVICES="pthread pthread")


@needs_pocl
def test_a_part_of_the_tables_on_pocl():
    assert "kernels ran on the device" in python(SUITE / "tables.py", "--parts=300", "-q", **ON_POCL)


@needs_pocl
def test_device_put_beside_the_cpu_and_the_cache_on_disk(tmp_path):
    # Lisse's LLVM compiles before and after PoCL's own has.
    script = """if True:
        import lisse, numpy as np
        f = lisse.jit(lambda x: x * x + 1)
        x, device = np.arange(3, dtype=np.float32), lisse.devices("opencl")[0]
        results = f(x), f(lisse.device_put(x, device)), f(x.astype(np.int32))
        assert [y.devices() == {device} for y in results] == [False, True, False]
        assert all(y.tolist() == [1, 2, 5] for y in results) and device.stats().kernels_launched == 1
        print(lisse.stats().kernels_compiled, lisse.stats().disk_cache_hits)
        lisse.jit(lisse.numpy.tan)(results[1])  # still queued at exit
    """
    counts = [python("-c", script, OCL_ICD_VENDORS=POCL, LISSE_CACHE_DIR=tmp_path, JAX_PLATFORMS="cpu") for _ in "12"]
    assert counts == ["3 0\n", "0 3\n"]


@needs_pocl
def test_a_cpu_is_listed_but_not_chosen():
    lines = python("-m", "lisse", "devices", OCL_ICD_VENDORS=POCL, CUDA_VISIBLE_DEVICES="").splitlines()
    assert lines[0].startswith("cpu:0") and lines[0].endswith("(default)")
    assert lines[1].startswith("cuda      missing: ")
    assert lines[2].startswith("opencl:0") and lines[2].endswith("only on request")


@pytest.mark.parametrize(
    ("wish", "message"), [("opencl", "opencl has no device: the OpenCL loader"), ("cuda:x", "must be cpu, gpu")]
)
def test_a_device_that_is_not_there(wish, message, tmp_path):
    script = "import lisse.numpy as lnp; lnp.ones(3)"
    assert message in python("-c", script, status=1, LISSE_DEVICE=wish, OCL_ICD_VENDORS=tmp_path)


def compile_cpp(*arguments):
    folders = [f"-I{folder}" for folder in (ROOT / "src", ROOT / "include", CUDA_HEADERS)]
    subprocess.run(["c++", "-std=c++20", "-w", *folders, *arguments], check=True)


@needs_pocl
def test_a_driver_with_no_doubles_and_objects_for_each_thread(tmp_path):
    compile_cpp("-shared", "-fPIC", "-o", tmp_path / "libOpenCL.so.1", SUITE / "strict_opencl.cpp")
    loader = subprocess.check_output(["c++", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    script = """if True:
        import lisse, lisse.numpy as lnp, numpy as np
        try:
            lnp.ones(3, "float64")
        except lisse.errors.DTypeError as error:
            print(error)
        print(lnp.cumsum(np.float32([1, 2, 3])).tolist())
        lisse.device_put(np.ones(3), lisse.devices()[0])  # still queued at exit
    """
    output = python("-c", script, **ON_POCL, LD_LIBRARY_PATH=tmp_path, REAL_OPENCL=loader)
    assert "has no float64" in output and output.endswith("[1.0, 3.0, 6.0]\n")


@pytest.mark.parametrize("header", [Path("/usr/include/clblast_c.h"), CUDA_HEADERS / "nccl.h"], ids=["opencl", "cuda"])
def test_declarations_match_the_real_headers(header):
    if not header.exists():
        pytest.skip(f"there is no {header}")
    compile_cpp(
        "-fsyntax-only", "-DWITH_CUDA" if header.name == "nccl.h" else "-DWITH_OPENCL", SUITE / "declarations.cpp"
    )


@slow
@pytest.mark.skipif(not OCLGRIND.exists(), reason="Oclgrind isn't installed")
def test_oclgrind_finds_no_fault(tmp_path):
    (tmp_path / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    checks = dict.fromkeys(["OCLGRIND_DATA_RACES", "OCLGRIND_UNIFORM_WRITES", "OCLGRIND_CHECK_API"], 1)
    log = tmp_path / "faults.txt"
    run_suite(
        *(SUITE, "-k", "test_result or bad_index_reaches"),
        **checks,
        OCLGRIND_BUILD_OPTIONS="-cl-opt-disable",  # it lacks some instructions that the optimiser makes
        OCLGRIND_LOG=log,
        OCL_ICD_VENDORS=tmp_path,
        LISSE_DEVICE="opencl",
        LISSE_GPU_MEMORY_CACHE=0,
    )
    assert log.read_text() == ""


@slow
@needs_pocl
@pytest.mark.skipif(not ctypes.util.find_library("clblast"), reason="CLBlast isn't installed")
def test_clblast():
    run_suite(SUITE / "test_products.py", "-k", "float32", **ON_POCL, LISSE_GPU_LIBRARIES=1)


@slow
@needs_pocl
@needs_cuda
def test_nvrtc_compiles_each_family(tmp_path):
    run_suite(SUITE, "-k", "test_result or bad_index_reaches", **ON_POCL, LISSE_DUMP=tmp_path)
    python(ROOT / "tools" / "check_cuda_kernels.py", tmp_path, "--no-spills")


def description_of(capability, multiprocessors, shared_kib):
    """A GPU, as cuDNN takes it for planning where there is none."""
    return json.dumps(
        {"deviceVer": 10 * capability, "driverVer": 13000, "deviceName": "Fake GPU", "totalGlobalMem": 80 << 30}
        | {"multiProcessorCount": multiprocessors, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048}
        | {"maxSharedMemoryPerBlock": 48 << 10, "maxSharedMemoryPerBlockOptin": shared_kib << 10}
        | {"reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536}
        | {"maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2**31 - 1, 65535, 65535]}
        | {"smClockRateKHz": 1_400_000, "memClockRateKHz": 1_600_000, "l2CacheSize": 40 << 20, "supportCoopLaunch": 1}
        | {"pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0}
    )


@pytest.fixture(scope="module")
def on_fake_cuda(tmp_path_factory):
    """The variables to set. LISSE_DEVICE isn't one, since a GPU that is present is the default."""
    folder, libraries = tmp_path_factory.mktemp("fake_cuda"), CUDA_HEADERS.parent / "lib64"
    compile_cpp("-shared", "-fPIC", "-o", folder / "libcuda.so.1", *(SUITE / "fake_cuda").glob("*.cpp"))
    # It claims to be CUDA 12, which leaves the real NVRTC 13 to the real cuDNN.
    for name in ("libnvrtc.so.12", "libcublasLt.so.12", "libcudnn.so.9", "libnccl.so.2"):
        (folder / name).symlink_to("libcuda.so.1")
    shutil.copy(SUITE / "fake_cuda" / "threads.h", folder)
    return {
        "LD_LIBRARY_PATH": f"{folder}:{libraries}",
        "FAKE_CUDA_FOLDER": folder,
        "FAKE_CUDA_CUDNN": libraries,
        "FAKE_CUDA_DEVICE": description_of(90, 132, 227),
        "LISSE_CACHE_DIR": folder,
        "CUDA_CACHE_DISABLE": 1,  # NVRTC's cache needs the real driver
        "JAX_PLATFORMS": "",
    }


@slow
@needs_cuda
def test_cuda_on_a_fake_driver(on_fake_cuda):
    assert "skipped" not in run_suite(*KERNELS_AND_RUNTIME, **on_fake_cuda)
    run_suite(SUITE / "test_products.py", **on_fake_cuda, LISSE_GPU_LIBRARIES=1)


@slow
@needs_cuda
@pytest.mark.parametrize("variable", [0, 1])
def test_the_matmul_precision_chooses_tf32_for_each_call(variable, on_fake_cuda):
    script = """if True:
        import lisse, lisse.numpy as lnp, numpy as np
        x, f = np.full((4, 4), 1 + 2**-15, np.float32), lisse.jit(lnp.matmul)
        report = lambda: print(int(f(x, np.eye(4)).tolist()[0][0] == 1), end="")
        report()
        for name in ("high", "highest", None):
            with lisse.default_matmul_precision(name):
                report()
        lisse.config.update("jax_default_matmul_precision", "tensorfloat32")
        report()
    """
    assert (
        python("-c", script, **on_fake_cuda, LISSE_GPU_LIBRARIES=1, LISSE_TF32=variable) == f"{variable}10{variable}1"
    )


@slow
@needs_cuda
@pytest.mark.parametrize("device", [(80, 108, 163), (90, 132, 227)], ids=["sm_80", "sm_90"])
def test_the_real_cudnn_plans_attention(device, on_fake_cuda):
    variables = on_fake_cuda | {"FAKE_CUDA_DEVICE": description_of(*device)}
    run_suite(SUITE / "test_library_attention.py", **variables, LISSE_GPU_LIBRARIES=1)


@slow
@needs_cuda
def test_the_gpt_step_spills_no_registers(on_fake_cuda, tmp_path):
    assert "library_attention_backward" in python(SUITE / "explain_gpt_step.py", **on_fake_cuda, LISSE_DUMP=tmp_path)
    print(python(ROOT / "tools" / "check_cuda_kernels.py", tmp_path, "--no-spills"))
