import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmprof.checking.operands import fill_random
from gemmprof.checking.verify import tolerance, verify
from gemmprof.checking.weights import fill_quantized
from gemmprof.core.problem import Problem


@pytest.mark.parametrize(
    ("kernel", "N", "words"),
    [
        ("transposed", 64, "transpose of the product"),
        ("partial", 64, "rows 63 to 63"),
        ("short_sum", 64, "without its last term"),
        ("one_nan", 600, "C[5, 7] is nan"),
        ("one_element", 600, "C[200, 11]"),
        ("half_precision", 64, "less accurate"),
        ("first_call_only", 64, "first call was right"),
        ("changes_input", 64, "changed its input A"),
        ("out_of_bounds", 64, "just after C"),
        ("returns_nothing", 64, "returns no array"),
    ],
)
def test_a_wrong_kernel_gets_no_speed(measure, fixtures, kernel, N, words):
    run = measure(f"{fixtures}/misbehaving.py:{kernel}", N)
    assert words in run.verification.detail
    assert (run.verification.passed, run.time, run.gflops) == (False, None, None)


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.integers(1, 3000),
    st.sampled_from(["float32", "float64"]),
)
def test_plain_summation_passes_and_a_dropped_term_does_not(M, N, K, dtype):
    A, B, generator = np.empty((M, K), dtype), np.empty((K, N), dtype), np.random.default_rng(K)
    fill_random(A, generator)
    fill_random(B, generator)
    C, problem = np.cumsum(A[:, :, None] * B, axis=1)[:, -1], Problem(M, N, K, dtype=dtype)
    assert verify(problem, A, B, C).passed
    C[-1, -1] -= A[-1, K // 2] * B[K // 2, -1]
    assert not verify(problem, A, B, C).passed


@pytest.mark.parametrize("bits", [4, 8])
def test_quantized_weights_stand_for_b_exactly(bits):
    B = np.empty((256, 3), "float16")
    codes, scales = fill_quantized(B, bits, np.random.default_rng(0))
    for k, n in np.ndindex(B.shape):
        code = int(codes[n, k * bits // 8]) >> k * bits % 8 & 2**bits - 1
        assert B[k, n] == (code - 2 ** (bits - 1)) * float(scales[n, k // 128])


@pytest.fixture(scope="module", params=["float16", "bfloat16"])
def narrow_product(request):
    pytest.importorskip("ml_dtypes")
    problem, generator = Problem(96, 512, 4096, dtype=request.param), np.random.default_rng(0)
    A, B = (np.empty(shape, request.param) for shape in problem.shapes[:2])
    fill_random(A, generator)
    fill_random(B, generator)
    return problem, A, B, (A.astype("f4") @ B.astype("f4")).astype(request.param)


@pytest.mark.parametrize("rank", [20, 200, 2000, 20000])
def test_one_zeroed_element_shows_in_a_narrow_format(narrow_product, rank):
    problem, A, B, right = narrow_product
    C = right.copy()
    C.flat[np.argsort(abs(C.astype("f4")), axis=None)[rank]] = 0  # the smallest are the hardest
    assert not verify(problem, A, B, C).passed


def test_one_element_just_beyond_the_tolerance_shows(narrow_product):
    problem, A, B, right = narrow_product
    C = right.astype("f4")
    C[40, 100] += 1.5 * tolerance(problem) * 37  # the size of a typical element
    assert "C[40, 100]" in verify(problem, A, B, C.astype(right.dtype)).detail


def test_zeros_from_rounded_partial_sums_pass(narrow_product):
    problem, A, B, right = narrow_product
    halves = [A[:, k : k + 2048].astype("f4") @ B[k : k + 2048].astype("f4") for k in (0, 2048)]
    C = halves[0].astype(right.dtype) + halves[1].astype(right.dtype)
    assert (
        (C == 0).any() and verify(problem, A, B, C).passed and verify(problem, A, B, right).passed
    )


def test_a_large_product_is_checked_alike_on_several_threads(monkeypatch):
    A = np.random.default_rng(0).random((2048, 2048), "float32") - 0.5
    C, problem = A @ A, Problem(2048, 2048, 2048)
    alone = verify(problem, A, A, C)
    monkeypatch.setattr("gemmprof.hardware.cpu.usable", lambda: 8)
    assert alone.passed and verify(problem, A, A, C) == alone
    C[1500, 7] += 1
    assert "C[1500, 7]" in verify(problem, A, A, C).detail
