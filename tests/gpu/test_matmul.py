"""`gemmprof.matmul` on CuPy arrays and PyTorch tensors."""

import numpy as np
import pytest

import gemmprof
from gemmprof.measure.nvidia import cupti

pytestmark = pytest.mark.needs("triton", "cuda")

SLEEP_CYCLES = 200_000_000


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("float32")


def kernels_of(call):
    import cupy

    cupy.cuda.runtime.deviceSynchronize()
    with cupti.recording() as spans:
        call()
        cupy.cuda.runtime.deviceSynchronize()
    return [span.name for span in sorted(spans, key=lambda span: span.start_s)]


@pytest.mark.parametrize("kernel", ["cuda_register", "triton_split_k", "packed"])
def test_cupy_views(kernel):
    import cupy

    a, b = whole_numbers(90, 120), whole_numbers(91, 120)
    A, B, out = cupy.asarray(a), cupy.asarray(b), cupy.zeros((90, 182), "float32")
    result = gemmprof.matmul(A[:, ::2], B[::-1, :60].T, kernel)
    np.testing.assert_array_equal(result.get(), a[:, ::2] @ b[::-1, :60].T)
    gemmprof.matmul(A[:, ::2], B[::-1, :60].T, kernel, out=out[:, ::-2])
    assert (out[:, ::-2] == result).all() and not out[:, ::2].any()
    with pytest.raises(gemmprof.InputError, match="overlaps"):
        gemmprof.matmul(A[:, :90], B[:90, :90], kernel, out=A[:, 30:])


def test_out_launches_nothing_more():
    import cupy

    whole, B = cupy.ones((256, 512), "float16"), cupy.ones((256, 256), "float16")
    A, out = whole[:, :256], whole[:, 256:]  # their rows alternate in memory
    gemmprof.matmul(A, B, "auto", out=out)
    assert kernels_of(lambda: gemmprof.matmul(A, B, "auto", out=out)) == ["matmul_half"]
    assert (out == 256).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn"])
def test_tensors(dtype):
    import torch

    a, b = whole_numbers(40, 24), whole_numbers(56, 24)
    A, B = (torch.from_numpy(one).cuda().to(getattr(torch, dtype)) for one in (a, b))
    C = gemmprof.matmul(A, B.T, "auto")
    assert C.is_cuda and C.dtype == (torch.bfloat16 if "8" in dtype else A.dtype)
    np.testing.assert_array_equal(C.float().cpu(), a @ b.T)
    assert torch.is_grad_enabled() and gemmprof.auto_choice(A, B.T)["rung"] != "packed"
    assert gemmprof.auto_choice(a, b.T)["rung"] == "packed"


def test_auto_never_calls_a_library():
    import torch

    for M, N, K, expected in ((2048, 2048, 2048, "fp16x3"), (64, 64, 50_000, "split_k")):
        A, B = torch.ones((M, K), device="cuda"), torch.ones((K, N), device="cuda")
        names = kernels_of(lambda: gemmprof.matmul(A, B, "auto"))  # noqa: B023
        assert set(names) <= {"split_operands", "split_ahead", f"matmul_{expected}", "add_parts"}


@pytest.mark.parametrize("kernel", ["auto", "triton_split_k", "cuda_register", "cupy", "packed"])
@pytest.mark.parametrize("package", ["torch", "cupy"])
def test_the_current_stream_sees_the_work_as_its_own(package, kernel):
    """A is filled late on a stream that no other waits for, and C is copied straight after."""
    import cupy
    import torch

    if package == "torch":
        xp, stream = torch, torch.cuda.Stream()
        A, B, on_stream = *torch.ones((2, 96, 96), device="cuda"), torch.cuda.stream(stream)
        handle = stream.cuda_stream
    else:
        xp, on_stream = cupy, cupy.cuda.Stream(non_blocking=True)
        (A, B), handle = cupy.ones((2, 96, 96), "float32"), on_stream.ptr
    xp.add(gemmprof.matmul(A, B, kernel), 0)
    xp.add(A, 0, out=A)  # compiling takes longer than the sleep
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(handle)):
        torch.cuda._sleep(SLEEP_CYCLES)
    with on_stream:
        xp.add(A, 1, out=A)
        copy = xp.add(gemmprof.matmul(A, B, kernel), 0)
    torch.cuda.synchronize()
    assert (copy == 192).all()


@pytest.mark.parametrize(
    ("shape", "params"),
    [((512, 512, 2048), {"rung": "triton_fp16x3"}), ((40, 64, 9000), {"rung": "cuda_register"})],
)
def test_a_graph_captures_the_call(shape, params):
    import torch

    M, N, K = shape
    A, B = torch.ones((M, K), device="cuda"), torch.ones((K, N), device="cuda")
    gemmprof.matmul(A, B, "auto", **params)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        C = gemmprof.matmul(A, B, "auto", **params)
    A *= 2
    graph.replay()
    assert (C == 2 * K).all()
