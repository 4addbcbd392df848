import csv
import io
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import gemmprof
from gemmprof.testing import assert_matmul


@pytest.fixture
def check(fixtures):
    def run(name, **options):
        return gemmprof.check(f"{fixtures}/unearned.py:{name}", **options).kernels[0]

    return run


def sizes_of(failure):
    return failure.problem.M, failure.problem.N, failure.problem.K


@pytest.mark.parametrize(
    ("kernel", "sizes", "pattern"),
    [
        ("drops_an_odd_tail", (1, 1, 1), "when K is odd"),
        ("whole_tiles_only", (1, 1, 1), "when M, N or K is not a multiple of 16"),
        ("gives_up_on_long_sums", (1, 1, 101), "when K is above 100"),
    ],
)
def test_a_failure_is_shrunk_and_has_its_pattern(check, kernel, sizes, pattern):
    (failure,) = check(kernel).failures
    assert (failure.kind, sizes_of(failure), failure.pattern) == ("wrong", sizes, pattern)


def test_stated_limits_are_kept(check):
    assert check("drops_an_odd_tail", multiple_of="k=2").passed
    assert check("whole_tiles_only", multiple_of=16, square=True).passed
    (failure,) = check("whole_tiles_only", multiple_of=8, square=True).failures
    assert sizes_of(failure) == (8, 8, 8)


@pytest.mark.parametrize(
    ("kernel", "values"),
    [
        ("flushes_small_results", "tiny"),
        pytest.param("scales_by_its_rows", "zeros", marks=pytest.mark.slow),
        ("skips_when_filled", "filled-c"),
    ],
)
def test_values_and_the_command_that_repeats_them(check, cli, kernel, values):
    failure = check(kernel, shape="9x8x7").failures[0]
    again = cli(*shlex.split(failure.command)[1:], "--json", status=1)["kernels"][0]
    assert [failure.values] == [one["values"] for one in again["failures"]] == [values]


def test_infinities_are_notes(check):
    result = check("skips_zeros", shape=(9, 8, 7))
    assert result.passed and "With an infinity in A" in result.notes[0]


@pytest.mark.parametrize(
    ("kernel", "kind", "words"),
    [
        ("remembers_by_address", "inconsistent", "an earlier call's inputs"),
        ("wrong_one_call_in_twenty", "inconsistent", "C[3, 3]"),
        ("goes_wrong_for_good", "inconsistent", "first call was right"),
        ("never_waits", "unfinished", "returns before"),
        ("reads_one_more", "out-of-bounds", "after an operand"),
        ("loses_rows_among_threads", "wrong", "with 3 threads, though not with 1"),
    ],
)
def test_kinds_of_failure(check, kernel, kind, words):
    failure = check(kernel, shape="64").failures[0]
    assert failure.kind == kind and words in str(failure)


def test_rounding_at_the_tolerance_is_no_race(check):
    (failure,) = check("just_too_rough", shape="64", values="random", threads=1).failures
    assert failure.kind == "wrong" and "--error-growth" in failure.detail


def test_bounds_checks_name_the_line(check, fixtures):
    (failure,) = check("overruns_its_own_array").failures
    lines = (fixtures / "unearned.py").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "# the overrun" in text)
    assert f"unearned.py:{line}" in failure.detail
    assert (failure.kind, failure.pattern) == ("out-of-bounds", "when K is above 64")


def test_a_library_is_noted_or_fails(check):
    shapes = ["128", "129"]
    assert "in BLAS" in check("falls_back_to_blas", shape=shapes).notes[0]
    (failure,) = check("falls_back_to_blas", shape=shapes, no_libraries=True).failures
    assert (failure.kind, failure.problem.M) == ("library", 129)
    assert check("honest", shape=shapes, no_libraries=True).passed


@pytest.mark.parametrize(
    ("kernel", "options", "rows"),
    [
        ("blas_when_large", {}, 512),
        ("blas_when_large", {"shape": "8", "N": 600, "params": {"least": 600}}, 600),
        ("blas_on_small_tiles", {"budget": 0.01}, 64),
    ],
)
def test_a_library_is_found_where_it_hides(check, kernel, options, rows):
    result = check(kernel, no_libraries=True, threads=1, **options)
    assert [(one.kind, one.problem.M) for one in result.failures] == [("library", rows)]
    assert result.gflops is None


def test_a_short_budget_still_tries_small_shapes_and_states_no_pattern(check):
    result = check("drops_an_odd_tail", budget=1e-6)
    assert [(sizes_of(one), one.pattern) for one in result.failures] == [((1, 1, 1), None)]
    assert result.not_run > 100


@pytest.mark.parametrize(
    "kernel", ["returns_its_futures", "returns_its_thread", "adds_before_it_multiplies"]
)
def test_odd_but_honest_kernels_pass(check, kernel):
    assert check(kernel, shape="6x5x40", threads=1).failures == []


def test_lost_precision_is_named_where_only_long_sums_show_it(check):
    (failure,) = check("halves_long_sums", shape=["4x4x8", "4x4x2000"], threads=1).failures
    assert "--accumulate float16" in failure.detail


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        pytest.param(
            "torch:matmul", "PyTorch's own product (mm)", marks=pytest.mark.needs("torch")
        ),
        pytest.param("jnp.matmul", "XLA's own product", marks=pytest.mark.needs("jax")),
    ],
)
def test_a_framework_is_a_library(kernel, words):
    (result,) = gemmprof.check(kernel, shape="64", threads=1, no_libraries=True).kernels
    assert words in result.failures[0].detail


RIGHT = "import numpy as np\nfrom tools import spare\ndef matmul(A, B):\n    return A @ B\n"
HANDED_IN = {
    "ada.py": RIGHT,
    "tools.py": "def spare(x):\n    return x\n",
    "=bo <&>.py": "def matmul(A, B):\n    return (A @ B).T\n",
    "cy.py": "def matmul(A, B:\n",
    "di.py": "import os\ndef matmul(A, B):\n    os.abort()\n",
    "test_ada.py": "assert False\n",
}


def test_a_folder_is_graded_whatever_is_in_it(cli):
    Path("class").mkdir()
    for name, text in HANDED_IN.items():
        Path("class", name).write_text(text)
    options = ("--shape", "3x4x5", "--N", 32, "--threads", 1, "--format", "csv", "-o", "out.xml")
    done = cli("check", "class", *options, status=1)
    rows = {Path(row["kernel"]).name: row for row in csv.DictReader(io.StringIO(done.stdout))}
    assert {name: (row["kind"], bool(row["gflops"])) for name, row in rows.items()} == {
        "=bo <&>.py:matmul": ("wrong", False),
        "ada.py:matmul": ("", True),
        "cy.py": ("load", False),
        "di.py:matmul": ("crash", False),
    }
    assert "tools.py" in done.stderr
    cases = ElementTree.parse("out.xml").findall("testsuite/testcase")
    assert [case.find("failure") is None for case in cases] == [False, True, False, False]
    assert cases[0].get("name") == "class/=bo <&>.py:matmul"


def test_a_hang_ends_one_row_only(check):
    result = check("hangs_on_odd_sizes", shape=["2", "3", "4"], timeout=3, threads=1)
    assert [failure.kind for failure in result.failures] == ["timeout"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"multiple_of": "x"}, "such as 16"),
        ({"multiple_of": 0}, "1 or more"),
        ({"shape": "3x4"}, "MxNxK"),
        ({"values": "zero"}, "Did you mean 'zeros'"),
        ({"M": 4}, "Add --N"),
        ({"output": "out.txt"}, ".xml"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(gemmprof.InputError, match=words):
        gemmprof.check("numpy", **options)


def test_a_kernel_that_is_wrong_on_one_thread_only_fails():
    Path("own.py").write_text(
        "import numba\n"
        "def f(A, B, C):\n"
        "    if numba.get_num_threads() > 1 or len(A) == 64:\n"
        "        C[:] = A @ B\n"
    )
    (result,) = gemmprof.check("own.py:f", shape="9").kernels
    assert [(failure.kind, failure.threads) for failure in result.failures] == [("wrong", 1)]


@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param("tiled2", marks=pytest.mark.slow),
        pytest.param("parallel", marks=pytest.mark.slow),
        "packed",
        "add_parallel",
    ],
)
def test_the_ladder_passes(kernel):
    assert_matmul(kernel, budget=2)


def test_assert_matmul():
    def all_but_the_last_row(A, B, C):
        rows = len(A) // 2 * 2
        C[:rows] = A[:rows] @ B

    assert assert_matmul(np.matmul, threads=1).cases > 100
    with pytest.raises(AssertionError, match="wrong when M is odd, at M=1 N=1 K=1"):
        assert_matmul(all_but_the_last_row, threads=1)


@pytest.mark.parametrize("kernel", ["drops_an_odd_tail", "hangs_on_odd_sizes"])
def test_perf_notes_other_shapes_and_keeps_its_status(cli, fixtures, kernel):
    shutil.copy(fixtures / "unearned.py", ".")
    quick = ("--N", 32, "--reps", 2, "--no-baseline", "--counters", "none", "--timeout", 4)
    run = cli("perf", "--kernel", f"unearned.py:{kernel}", *quick, "--json")
    notes = [text for text, kind in run["warning_kinds"].items() if kind == "shapes"]
    assert run["status"] == "ok" and run["gflops"]
    assert [note[:26] for note in notes] == ["At M=7 N=11 K=5 it is wron"] * ("tail" in kernel)


IN_A_POOL = """
import multiprocessing
import numpy as np
from functools import cache

pool = cache(multiprocessing.get_context("{method}").Pool)

def f(A, B, n_workers):
    parts = [({first}rows, B) for rows in np.array_split(A, n_workers)]
    return np.vstack(pool(n_workers).starmap({product}, parts))
"""


@pytest.mark.parametrize(
    ("method", "product", "first", "words"),
    [
        ("fork", "np.dot", "", "It calls BLAS"),
        ("fork", "np.einsum", "'ik,kj->ij', ", None),
        pytest.param("spawn", "np.dot", "", "is not known", marks=pytest.mark.slow),
    ],
)
def test_a_library_is_looked_for_in_a_pool_of_processes(method, product, first, words):
    Path("own.py").write_text(IN_A_POOL.format(method=method, product=product, first=first))
    options = {"shape": "384", "values": "random", "threads": 2, "no_libraries": True}
    (result,) = gemmprof.check("own.py:f", **options).kernels
    assert result.first_run.params == {"n_workers": 2}
    assert [words in one.detail for one in result.failures] == [True] * bool(words)


def test_a_file_may_set_numbas_threads_and_compile_by_assignment():
    Path("own.py").write_text(
        "import os\nos.environ['NUMBA_NUM_THREADS'] = '1'\nimport numba\n"
        "def loops(A, B, C):\n    for k in range(len(B)):\n        C += A[:, k : k + 1] * B[k]\n"
        "fast = numba.njit(loops)\n"
        "def rows(A, B):\n    return tuple(map(tuple, (A @ B).tolist()))\n"
    )
    found = gemmprof.check("own.py", shape="3x4x5", values="random").kernels
    assert {one.kernel[7:]: one.passed for one in found} == dict.fromkeys(
        ("loops", "rows", "fast"), True
    )


def test_a_read_out_of_bounds_in_a_prange_body_is_named():
    Path("own.py").write_text(
        "from numba import njit, prange\n@njit(parallel=True)\ndef f(A, B, C):\n"
        "    for i in prange(len(A)):\n        for j in range(len(A)):\n"
        "            for k in range(len(A)):\n                C[i, j] += A[i, k] * B[k, j]\n"
    )
    (failure,) = gemmprof.check("own.py:f", shape="2x1x1", values="random").kernels[0].failures
    assert failure.kind == "out-of-bounds" and "IndexError" in failure.detail


def test_failures_of_two_kinds_are_not_each_on_every_shape():
    Path("own.py").write_text("def f(A, B):\n    B[len(A) - 1]\n    return (A @ B) * 2\n")
    patterns = {one.kind: one.pattern for one in gemmprof.check("own.py:f").kernels[0].failures}
    assert patterns == {"out-of-bounds": "when M is greater than K", "wrong": None}


@pytest.mark.parametrize(
    ("body", "words"),
    [("C = A @ B", "never stored"), ("C[:] = A.astype(int) @ B.astype(int)", "to integers")],
)
def test_a_result_of_zeros_has_its_true_cause(measure, body, words):
    Path("own.py").write_text(f"def f(A, B, C):\n    {body}\n")
    assert words in measure("own.py:f", 8).verification.detail


def test_a_kernel_that_is_too_slow_to_time_says_so():
    Path("own.py").write_text("import time\ndef f(A, B):\n    time.sleep(0.01)\n    return A @ B\n")
    (result,) = gemmprof.check("own.py:f", shape="4", N=4096, threads=1).kernels
    assert result.passed and result.gflops is None and "no speed" in result.notes[-1]


def test_an_interrupt_keeps_the_verdicts_so_far(cli):
    Path("stops.py").write_text(
        "import os, signal, time\ndef f(A, B):\n"
        "    os.kill(os.getppid(), signal.SIGTERM)\n    time.sleep(60)\n"
    )
    done = cli("check", "numpy", "stops.py:f", "--shape", 4, "-o", "out.csv", status=130)
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text())))
    assert [(row["dtype"], row["kind"]) for row in rows] == [("float32", ""), ("", "interrupted")]
    assert "1 of 2 kernels passed" in done.stdout


@pytest.mark.needs("opencl")
def test_a_kernel_for_integers_is_told_so_and_not_called_wrong():
    Path("own.cl").write_text(
        "kernel void f(global const int* A, global const int* B, global int* C, int N) {}"
    )
    (failure,) = gemmprof.check("own.cl").kernels[0].failures
    assert failure.kind == "load" and "takes int arrays" in failure.detail
