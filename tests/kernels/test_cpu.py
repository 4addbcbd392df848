import os
import subprocess
import sys

import numpy as np
import pytest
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


def test_packed_batches_and_threads():
    for batch, side in ((2, 16), (3, 130), (9, 64)):
        check("packed", side, side, side, "float32", (batch,))


@given(sides, sides, sides, st.integers(0, 2))
def test_strassen_on_any_shape(M, N, K, levels):
    check("strassen", M, N, K, "float32", levels=levels)


@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", ""])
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


def test_matmul_takes_views_and_refuses_mistakes():
    X = np.random.default_rng(0).random((40, 60), "float32")
    out = np.zeros((40, 40), "float32")[::-1]
    assert gemmprof.matmul(X[:, ::2], X[:, :30].T, out=out) is out
    np.testing.assert_allclose(out, X[:, ::2] @ X[:, :30].T, rtol=1e-5)
    assert gemmprof.matmul(X[:, :0], X[:0]).shape == (40, 60)
    for arguments, words in (
        ({"A": X, "B": X}, "60 columns but B has 40 rows"),
        ({"A": X[:, :40], "B": X, "out": X}, "overlaps"),
        ({"A": X.astype(int), "B": X.T.astype(int)}, "int64"),
        ({"A": X, "B": X.T, "kernel": "add_naive"}, "not a matrix product"),
        ({"A": X, "B": X.T, "kernel": "tiled", "B1": 0}, "1 or more"),
    ):
        with pytest.raises(gemmprof.InputError, match=words):
            gemmprof.matmul(**arguments)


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
