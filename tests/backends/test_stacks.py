import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof import backends
from gemmprof.backends.source import SourceKernel

opencl = pytest.mark.needs("opencl")


@opencl
@pytest.mark.parametrize(
    ("kernel", "dtype"), [("opencl_naive", "float64"), ("opencl_local", "float32")]
)
def test_opencl_on_rectangles(measure, kernel, dtype):
    run = measure(kernel, 45, M=67, K=131, batch=2, dtype=dtype, params={"TILE": 8})
    assert run.gflops and run.time.clock == "OpenCL event" and run.machine.gpu.most_threads


@opencl
def test_own_opencl_file(measure, root):
    source = root / "examples/stacks/own.cl"
    assert measure(source, 30, M=17).gflops
    with pytest.raises(gemmprof.InputError, match="--dtype float32"):
        measure(source, 30, dtype="float64")
    Path("broken.cl").write_text(
        source.read_text().replace("total = 0", "total = nothing"), "utf-16"
    )
    with pytest.raises(gemmprof.KernelError, match="nothing"):
        measure("broken.cl", 30)


@opencl
@pytest.mark.parametrize("ending", ["return event", "pass"])
def test_own_pyopencl_function(measure, root, ending):
    source = (root / "examples/stacks/own.cl").read_text()
    Path("own.py").write_text(f"""
import functools, numpy, pyopencl
@functools.cache
def build(context):
    return pyopencl.Program(context, {source!r}).build().matmul
def matmul(A, B, C):
    sizes = numpy.int32([*C.shape, len(B)])
    event = build(C.context)(C.queue, C.shape[::-1], None, *sizes, A.data, B.data, C.data)
    {ending}
""")
    run = measure("own.py:matmul", 30, M=17)
    assert run.backend == "opencl" and run.gflops


@opencl
def test_opencl_device_choice(cli):
    assert (
        "Choose from 0:" in cli("perf", "--kernel", "opencl_naive", "--device", 99, status=2).stderr
    )
    assert (
        "platform" in cli("perf", "--kernel", "opencl_naive", "--platform", "zz", status=2).stderr
    )


@opencl
@pytest.mark.slow
def test_opencl_roofline():
    result = gemmprof.roofline("opencl_naive", 64, reps=3)
    assert "OpenCL" in result.ceilings.device and result.points[0].source == "modelled"


def test_c_signatures():
    source = SourceKernel(
        """#define TILE 16 // __global__ void no(int x)
        template <int T> __global__ void __launch_bounds__(256) mul(
            float *C, float *A, float *B, int wA, int wB, float gain) {}""",
        "mul<32>",
        "x.cu",
    )
    assert list(source.__signature__.parameters)[3:] == ["gain", "T", "TILE"]
    assert (source.line, source.macros) == (2, {"TILE": 16})
    with pytest.raises(gemmprof.InputError, match="Did you mean 'mul'"):
        SourceKernel(source.text, "mull", "x.cu")


@given(
    st.lists(
        st.sampled_from(["__kernel void f(", "float* a", "int", "for", ",", ")", "/*", "{", " "])
    )
)
def test_any_c_text_gives_a_kernel_or_an_input_error(pieces):
    try:
        assert len(SourceKernel("".join(pieces), None, "x.cl").__signature__.parameters) >= 3
    except gemmprof.InputError as error:
        assert error.remedy


@pytest.mark.parametrize("kernel", ["cuda_naive", "triton_matmul_basic", "pycuda_naive"])
def test_no_gpu_is_status_3(cli, kernel):
    assert (
        "GPU" in cli("perf", "--kernel", kernel, env={"CUDA_VISIBLE_DEVICES": ""}, status=3).stderr
    )


def test_a_missing_stack_names_its_install_command(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda _: None)
    assert 'pip install ".[opencl]"' in backends.obstacle("opencl").remedy
    assert not {rung.name: rung.available for rung in gemmprof.kernels().kernels}["opencl_local"]


def test_outside_program(cli):
    line = '{"gemmprof": {"M": 2, "N": 3, "K": 4, "seconds": [0.5, 0.25, 1]}}'
    run = cli("perf", "--json", "--", sys.executable, "-c", f"print({line!r}); sum(range(10**6))")
    assert (run["flops"], run["time"]["median_s"], run["verification"]["passed"]) == (48, 0.5, None)
    assert (
        run["counters"]["task-clock"]["scope"] == "process"
        and run["counters"]["task-clock"]["value"] > 0
    )
    assert "whole-process" in cli("perf", "--N", 8, "--", "echo", "$(touch x); a").stdout
    assert not Path("x").exists()
    assert "status 1" in cli("perf", "--", "false", status=1).stderr
    assert "Cannot run" in cli("perf", "--", "no-such-program", status=3).stderr
    assert "--kernel tiled" in cli("perf", "tiled", status=2).stderr


@pytest.mark.skipif(not shutil.which("julia"), reason="Julia is not installed")
def test_julia(root):
    run = gemmprof.perf(command=["julia", str(root / "examples/outside/gemm.jl"), "64"])
    assert (run.kernel, run.flops, len(run.time.samples_s)) == ("julia mul!", 2 * 64**3, 10)


def test_dgemm_on_the_cpu_imports_no_cuda(cli):
    flags = ("--nsize", 100, "--niterations", 3, "--accelerator", "False", "--shownumpy")
    done = cli("dgemm", *flags, "-o", "d.json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(word in done.stdout for word in ("correct", "creation", "median", "blas"))
    assert (
        "numba.core" in done.stderr
        and "cupy" not in done.stderr
        and "numba.cuda" not in done.stderr
    )
    assert len(gemmprof.load("d.json").runs[0].time.samples_s) == 3
    cli("dgemm", "--accelerator", env={"CUDA_VISIBLE_DEVICES": ""}, status=3)
