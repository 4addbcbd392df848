import ctypes
import mmap
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from gemmprof.kernels.cpu import packed
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.core import catalogue

SHAPES = ((1, 1, 1), (1, 67, 5), (37, 1, 41), (53, 131, 97), (4, 300, 1))
sides = st.integers(1, 150)


def check(kernel, M, N, K, dtype, lead=(), **params):
    generator = np.random.default_rng([M, N, K])
    A, B = (generator.standard_normal((*lead, *s)).astype(dtype) for s in ((M, K), (K, N)))
    guarded = np.full(np.prod(lead, dtype=int) * M * N + 256, 7, dtype)
    C = gemmprof.matmul(A, B, kernel, out=guarded[128:-128].reshape(*lead, M, N), **params)
    exact = np.einsum("...ik,...kj->...ij", A.astype("f8"), B.astype("f8"))
    np.testing.assert_allclose(C, exact, rtol=0, atol=40 * K * np.finfo(dtype).eps)
    assert (guarded[:128] == 7).all() and (guarded[-128:] == 7).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("kernel", "params"),
    [
        *((name, {}) for name in ("naive", "transposed", "reordered", "numpy")),
        ("tiled", {"B1": 24}),
        ("tiled2", {"B1": 24, "B2": 5}),
        ("parallel", {"B1": 24}),
    ],
)
def test_ladder(kernel, params, dtype):
    for shape in SHAPES:
        check(kernel, *shape, dtype, **params)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(sides, sides | st.sampled_from([16, 32, 64, 700]), sides, st.integers(1, 200), sides)
def test_packed_on_any_shape_and_blocks(dtype, M, N, K, KC, NC):
    check("packed", M, N, K, dtype, KC=KC, NC=NC, threads=1)


def fenced(count, dtype, at_end):
    """An array that starts or ends beside a page which it is fatal to read."""
    page, size = mmap.PAGESIZE, count * np.dtype(dtype).itemsize
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for fence in (0, page + inside):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (inside - size if at_end else 0)
    return memory[start : start + size].view(dtype)


def scattered(generator, shape, dtype, fill, steps):
    """A view with its axes in any order and direction, and all the memory that it spans."""
    strides, span = [0] * len(shape), 1
    for axis in generator.permutation(len(shape)):
        step = int(generator.choice(steps))
        gap = int(generator.choice([0, 3])) if span > 1 else 0
        strides[axis] = step * (span + gap)
        span += abs(strides[axis]) * (shape[axis] - 1)
    memory = fenced(span, dtype, at_end=generator.random() < 0.7)
    memory[:] = fill
    first = sum(-stride * (n - 1) for stride, n in zip(strides, shape, strict=True) if stride < 0)
    in_bytes = [stride * memory.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(memory[first:], shape, in_bytes), memory


def check_strides(generator, M, N, K, dtype, lead=(), **blocks):
    """Small whole numbers multiply exactly, and a NaN between them spoils any sum."""
    steps = [1, 1, 1, 1, 1, 1, -1, 2, -2]
    A, B = (
        scattered(generator, (*lead, *s), dtype, np.nan, [*steps, 0])[0] for s in ((M, K), (K, N))
    )
    for operand in (A, B):
        operand[...] = generator.integers(-4, 5, operand.shape)
        if generator.random() < 0.5:
            operand.flags.writeable = False
    C, memory = scattered(generator, (*lead, M, N), dtype, 0.5, steps)
    packed.packed(A, B, C, **blocks)
    case = (M, N, K, A.strides, B.strides, C.strides, blocks)
    assert np.array_equal(C, A.copy() @ B.copy()), case
    assert np.count_nonzero(memory != 0.5) == C.size, case


@pytest.fixture
def one_thread():
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    yield
    numba.set_num_threads(before)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_packed_on_any_strides(one_thread, dtype):
    generator = np.random.default_rng(0)
    for _ in range(600):
        M, N, K = (int(side ** generator.random()) for side in (300, 300, 900))
        KC, NC = (int(generator.choice([1, 7, 32, 100, 256])) for _ in range(2))
        check_strides(generator, M, N, K, dtype, KC=KC, NC=NC)
    for M, N in ((520, 530), (1, 270_000), (70_000, 4)) * 3:  # more than C's buffer takes
        check_strides(generator, M, N, 2, dtype)
    layouts = {one[0].layout for one in packed.share.signatures + packed.on_threads.signatures}
    assert layouts == {"A"}


def test_packed_on_batches_of_any_strides():
    generator = np.random.default_rng(0)
    for _ in range(60):
        batch, M, N, K = (int(side ** generator.random()) for side in (10, 70, 70, 70))
        check_strides(generator, M, N, K, "float32", (batch,))
    for M, N, K in ((150, 130, 70), (1, 700, 300), (700, 3, 300), (20, 300, 170)) * 5:
        check_strides(generator, M, N, K, "float32", (1,))  # enough for threads to divide C
    A, B, C = np.ones((3, 4, 5), "f4"), np.ones((5, 6), "f4"), np.zeros((3, 4, 6), "f4")
    packed.packed(A, B, C)
    assert (C == 5).all()


def test_packed_on_empty_unaligned_and_unfit_operands():
    A, B, C = (np.ones(shape, "u1,f4")["f1"] for shape in ((4, 5), (5, 6), (4, 6)))
    packed.packed(A, B, C)
    assert (C == 5).all()
    packed.packed(A[:, :0], B[:0], C)
    assert not C.any()
    with pytest.raises(ValueError, match="does not give C"):
        packed.packed(A, B, C.T)


def test_packed_batches_and_threads():
    for batch, side in ((2, 16), (3, 130), (9, 64)):
        check("packed", side, side, side, "float32", (batch,))


@given(sides, sides, sides, st.integers(0, 2))
def test_strassen_on_any_shape(M, N, K, levels):
    check("strassen", M, N, K, "float32", levels=levels)


@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", pytest.param("", marks=pytest.mark.slow)])
def test_packed_with_narrower_vectors(features):
    if features and gemmprof.machine(measure=False).machine.cpu.isa not in ("avx2", "avx512"):
        pytest.skip("this CPU has no AVX2")
    script = (
        "import gemmprof; print(*(r.status for r in gemmprof.sweep('packed', threads=1, reps=1,"
        "shapes='53x131x97,3x600x700,32x32x32', counters='none').runs))"
    )
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"ok ok ok\n"


def test_packed_on_hard_inputs(hard_inputs):
    for name, (A, B) in hard_inputs(192).items():
        exact, size = A.astype("f8") @ B.astype("f8"), np.abs(A).astype("f8") @ np.abs(B)
        C, finite = gemmprof.matmul(A, B, threads=1), np.isfinite(exact)
        np.testing.assert_array_equal(C[~finite], exact[~finite], name)
        assert np.abs((C - exact) / size)[finite].max() < 2e-6, name


@pytest.mark.parametrize(
    "kernel",
    [
        *(alias for alias in catalogue.ALIASES if alias.startswith("num")),
        *(
            "numba_naive_mul",
            "numba_tiled_mul_transposed",
            "numba_parallel_tiled2_mul",
            "numpy_add",
        ),
    ],
)
def test_script_names(measure, kernel):
    run = measure(kernel, 45, M=70, params={"B1": 16, "B2": 6}, lenient=True, threads=2)
    assert run.verification.passed
    assert run.flops == (70 * 45 if kernel.endswith("add") else 2 * 70 * 45 * 45)


@pytest.mark.parametrize(("N", "M"), [(77, None), (1, 77)])
def test_gemv(measure, N, M):
    run = measure("gemv", N, M=M, K=33)
    assert run.verification.passed
    assert (run.flops, run.least_bytes) == (2 * 77 * 33, 4 * (77 * 33 + 77 + 33))
