import os
import subprocess
import sys

import numpy as np
import pytest

import gemmprof
from gemmprof.core.tools import find_all

pytestmark = pytest.mark.needs("cuda")

AWKWARD = "1x1x1,67x45x131,200x136x72"
VECTORS = "1x1000x131,1x77x4099,1000x1x136,77x1x33"
BLOCKS = {"block_size_m": 32, "block_size_n": 64, "block_size_k": 16}


def needing(stack, *values):
    return pytest.param(*values, marks=pytest.mark.needs(stack))


@pytest.mark.parametrize(
    ("kernels", "dtypes", "shapes", "more"),
    [
        ("cuda_naive,cuda_coalesced,cuda_shared", "float32,float64", AWKWARD, {}),
        ("cuda_register", "float32", f"{AWKWARD},1000x1000x1000,1801x1796x20,1801x1799x17", {}),
        ("cuda_register", "float64", f"{AWKWARD},1000x1000x100", {}),
        ("cupy", "float16,bfloat16,float32,tf32,float64", AWKWARD, {"batch": "1,3"}),
        ("cupy_raw,cupy_elementwise", "float32,float64", AWKWARD, {"batch": "1,3"}),
        ("add_ufunc,cupy_add", "float32,float64", AWKWARD, {"batch": "1,3"}),
        ("cuda_gemv", "float16,float32,float64", VECTORS, {}),
        ("gemv_int8", "int8", "1x77x384,1x1000x4224", {}),
        ("gemv_int4", "int4", "1x77x384,1x1000x4224", {}),
        needing("pycuda", "pycuda_naive,pycuda_shared", "float32,float64", AWKWARD, {"batch": 2}),
        needing("triton", "triton_basic", "float32,tf32,float16,bfloat16,float64", "67x45x131", {}),
        needing("triton", "triton_autotuned", "float16", "200x136x72", {}),
        needing(
            "triton",
            "triton_2d_grid,triton_grouped",
            "float32",
            AWKWARD,
            {"batch": 3, "params": BLOCKS},
        ),
        needing("triton", "triton_half", "float16,bfloat16", "200x136x72,2000x2504x136", {}),
        needing("triton", "triton_half", "float16", "67x45x131", {"params": BLOCKS}),
        needing("triton", "triton_half", "float16", "200x136x72", {"layout": "F"}),
        ("cuda_register", "float32,float64", f"{AWKWARD},3x40x9000", {"params": {"splits": 20}}),
        ("gemm_int8", "int8", "2x77x384,33x1000x4224", {}),
        ("gemm_int4", "int4", "2x77x384,33x1000x4224,16x8200x128", {}),
        needing("triton", "triton_split_k", "float16,float64", f"{AWKWARD},40x24x30000", {}),
        needing("triton", "triton_split_k", "float32,tf32", "1x1x1,3x45x131,200x136x72", {}),
        needing("triton", "triton_tf32x3", "float32", f"{AWKWARD},40x24x30000,9000x40x72", {}),
        needing("triton", "triton_fp16x3", "float32", "67x45x131,1801x1799x1700", {}),
        needing("triton", "triton_ozaki", "float64", "1x1x1,267x145x1131", {}),
        needing("triton", "triton_fp8", "fp8", "67x45x131,256x512x1024,16x64x20000", {}),
        needing("triton", "auto", "float32,bfloat16", "67x45x131,512x256x384", {"batch": "1,3"}),
        needing("triton", "auto", "float32,float64", "200x136x72,9001x24x17", {"layout": "F"}),
        needing("triton", "auto,cupy", "bfloat16", "7x4915x104", {"layout": "strided:3:2"}),
        needing("triton", "auto", "int4,int8,fp8,tf32", "1x77x384,9x80x384", {}),
        needing("triton", "triton_split", "float32", f"{AWKWARD},1801x1799x170", {}),
    ],
)
def test_right_on_awkward_shapes(kernels, dtypes, shapes, more):
    runs = gemmprof.sweep(kernels, dtype=dtypes, shapes=shapes, reps=1, **more).runs
    failed = [(r.label, str(r.problem), r.error or r.verification) for r in runs if not r.gflops]
    assert runs and not failed


@pytest.mark.parametrize(
    ("kernel", "backend", "flags"),
    [
        ("own_cuda.py:matmul", "cuda", []),
        ("own.cu", "cupy", []),
        needing("pycuda", "own.cu:matmul", "pycuda", ["--backend", "pycuda"]),
        needing("pycuda", "own_pycuda.py:matmul", "pycuda", []),
        needing("triton", "own_triton.py:matmul", "triton", []),
    ],
)
def test_own_kernel(cli, root, kernel, backend, flags):
    shape = ["--M", 70, "--N", 100, "--K", 33, "--no-baseline", "--reps", 3]
    run = cli("perf", "--kernel", root / "examples/stacks" / kernel, *shape, *flags, "--json")
    assert (run["backend"], run["time"]["clock"]) == (backend, "CUPTI")


@pytest.mark.needs("triton")
def test_tf32_is_not_passed_off_as_float32(root):
    kernel = f"{root}/examples/stacks/own_triton.py:matmul"
    wrong, right = gemmprof.sweep(
        kernel, 256, dtype="float32,tf32", params={"PRECISION": "tf32"}, reps=1
    ).runs
    assert "--dtype tf32" in wrong.verification.detail and wrong.gflops is None
    assert right.gflops


@pytest.mark.needs("triton")
def test_triton_half_keeps_its_parameters_on_ragged_rows():
    shape = {"M": 67, "K": 131, "reps": 1, "baseline": False, "dtype": "float16"}
    run = gemmprof.perf("triton_half", 45, params=BLOCKS | {"persistent": 0}, **shape)
    assert run.gflops and run.occupancy.blocks == 3


@pytest.mark.needs("triton")
def test_auto_says_what_it_chose(cli):
    shown = cli("perf", "--kernel", "auto", "--N", 2048, "--reps", 3).stdout
    assert "auto rung=triton_fp16x3 block_size_m=" in shown and "correct" in shown


@pytest.mark.needs("triton")
def test_the_launch_of_a_split_product_is_that_of_its_main_kernel():
    shape = {"M": 64, "K": 50_000, "dtype": "float16", "reps": 1, "baseline": False}
    run = gemmprof.perf("triton_split_k", 64, params=BLOCKS | {"splits": 5}, **shape)
    assert run.occupancy.blocks == 2 * 5


@pytest.mark.parametrize(
    ("kernel", "dtype", "most"),
    [
        ("cuda_register", "float32", 4),
        needing("triton", "triton_split", "float32", 1),
        needing("triton", "triton_tf32x3", "float32", 1.5),
        needing("triton", "triton_fp16x3", "float32", 1.5),
        needing("triton", "triton_ozaki", "float64", 1.5),
    ],
)
def test_hard_inputs(kernel, dtype, most, hard_inputs):
    """Each element's error counts against the size of its own terms."""
    cases = hard_inputs(1024)
    (A, B), rows = cases["normal"], slice(0, 24)
    scales = np.exp2(np.arange(1024, dtype="float32") % 64 - 32)
    cases["scales that undo each other"] = A * scales, B / scales[:, None]
    cases["tiny rows and huge columns"] = A * np.float32(2**-90), B * np.float32(2**100)
    cases["near the smallest"] = A * np.float32(2**-111), B * np.float32(2**100)
    cases["subnormal"] = A * np.float32(2**100), B * np.float32(2**-135)
    cases["near the largest"] = np.sign(A) * np.float32(3.4025e38), B * np.float32(2**-30)
    for name, operands in cases.items():
        A, B = (one.astype(dtype) * (1 + np.finfo(dtype).eps * 777) for one in operands)
        exact = A[rows].astype(np.longdouble) @ B.astype(np.longdouble)
        size = np.abs(A[rows]).astype("f8") @ np.abs(B)
        ours, theirs = (gemmprof.matmul(A, B, one)[rows] for one in (kernel, "cupy"))
        finite = np.isfinite(exact)
        np.testing.assert_array_equal(ours[~finite], exact[~finite], name)
        errors = [np.abs((C - exact) / size)[finite].max() for C in (ours, theirs)]
        assert errors[0] <= most * errors[1], (name, errors)


@pytest.mark.needs("triton")
@pytest.mark.parametrize(
    "params", [{"swap": 1, "ahead": 1}, {"persistent": 1}, {"direct": 1}, {"splits": 3}]
)
def test_tf32x3_hands_over_what_two_parts_cannot_hold(params):
    generator = np.random.default_rng(0)
    A, B = (generator.standard_normal(shape, "float32") for shape in ((300, 200), (200, 136)))
    A[7] *= np.float32(2**-130)
    A[200], B = np.float32(3.4025e38) * np.eye(200)[199], B * np.float32(0.1)
    B[:, 100] *= np.float32(2**-125)
    A[:7] *= np.float32(2**60)
    C, A, B = gemmprof.matmul(A, B, "triton_tf32x3", **params), A.astype("f8"), B.astype("f8")
    allowed = 4e-7 * (np.abs(A) @ np.abs(B)) + 200 * 2.0**-149
    assert (np.abs(C - A @ B) <= allowed).all()


@pytest.mark.needs("triton", "compute-sanitizer")
def test_no_access_out_of_bounds(fixtures):
    sanitizer = [find_all("compute-sanitizer")[0], "--report-api-errors", "no"]
    done = subprocess.run(
        [*sanitizer, sys.executable, fixtures / "every_gpu_shape.py"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
    )
    assert "all right" in done.stdout and " 0 errors" in done.stdout, done.stdout + done.stderr
