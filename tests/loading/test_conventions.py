from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.backends.arrays import matrix_in, stored_shape
from gemmprof.core import convention, names
from gemmprof.core.problem import Problem

pytestmark = pytest.mark.xdist_group("conventions")  # one worker loads each file once
OBLONG = {"N": 12, "M": 9, "K": 10}


@pytest.fixture
def forms(fixtures):
    return fixtures / "forms"


@pytest.mark.parametrize(
    ("kernel", "flags"),
    [
        ("conventions.py:blas_order", "--args alpha,beta,C,A,B"),
        ("conventions.py:takes_transposed", "--transpose B"),
        ("conventions.py:sizes_and_return", "--args A,B,M,N,K"),
        ("conventions.py:optional_bias", "--args A,B"),
        ("conventions.py:factory(4)", ""),
        ("conventions.py:'factory(step=4)'", ""),
        ("arguments.py:result_first", "--args C,A,B"),
        ("arguments.py:unnamed_result_first", "--args C,A,B"),
        ("arguments.py:b_before_a", "--args B,A"),
        ("arguments.py:blas", "--args M,N,K,alpha,A,lda,B,ldb,beta,C,ldc --layout F --flat"),
        ("arguments.py:sizes_turned", "--args A,B,C,M,K,N"),
        ("arguments.py:depth_called_n", "--args A,B,C,M,K,N"),
        ("arguments.py:sizes_in_words", "--args A,M,K,B,N"),
        ("arguments.py:one_tuple", "--args '(A,B,C)'"),
        ("arguments.py:one_pair", "--args '(A,B)'"),
        ("arguments.py:returns_instead", ""),
        ("arguments.py:lists_and_seconds", "--args A,B"),
        ("arguments.py:scaled_by_default", "--args A,B,C,alpha,beta"),
        ("arguments.py:only_batches", "--args A,B"),
        ("arguments.py:only_float64", "--args A,B --dtype float64"),
        ("arguments.py:keeps_its_workspace", "--args C,A,B"),
        ("arguments.py:typed", "--dtype float64"),
        ("arguments.py:typed_by_columns", "--layout F"),
        ("arguments.py:generalised", "--dtype float64"),
        ("arguments.py:Engine", "--args A,B"),
        ("arguments.py:Engine(3).multiply", "--args A,B"),
        ("arguments.py:Engine.multiply", "--args A,B"),
        ("arguments.py:Engine.plain", "--args A,B"),
        ("arguments.py:BY_NAME['plain']", "--args A,B"),
        ("arguments.py:result_by_keyword", "--args A,B"),
        ("arguments.py:on_lists", "--args A,B"),
        ("arguments.py:with_switches", "--args _,_,A,B"),
        ("arguments.py:decorated", "--args C,A,B"),
    ],
)
def test_taken_with_no_flag(measure, forms, kernel, flags):
    run = measure(f"{forms}/{kernel}", **OBLONG)
    assert run.gflops, run.verification.detail
    assert run.convention.flags == flags


def test_the_flags_that_are_shown_repeat_the_call(cli, forms):
    words = ["perf", "--kernel", f"{forms}/arguments.py:blas", "--N", 6, "--M", 5, "--reps", 1]
    found = cli(*words, "--no-baseline", "--json")["convention"]
    assert cli(*words, *found["flags"].split(), "--json")["convention"] == found
    assert "f(M, N, K, alpha, A, lda, B, ldb, beta, C, ldc)" in cli(*words).stdout


def test_a_plain_kernel_is_called_on_its_own_problem_only(measure):
    Path("own.py").write_text(
        "def f(A, B, C):\n    print(*C.shape, file=open('shapes', 'a'))\n    C[:] = A @ B\n"
    )
    assert measure("own.py:f", **OBLONG).convention.call == ""
    assert set(Path("shapes").read_text().splitlines()) == {"9 12"}


def test_limits_are_found_and_said(measure, forms):
    square = measure(f"{forms}/conventions.py:flat", 20)
    assert square.gflops and square.convention.square and "squares" in square.convention.notes[-1]
    with pytest.raises(gemmprof.InputError, match="only squares"):
        measure(f"{forms}/conventions.py:flat", **OBLONG)
    tiled = measure(f"{forms}/arguments.py:needs_a_tile", 64)
    assert (tiled.params, tiled.convention.multiple_of) == ({"block_size": 32}, 32)
    wrong = measure(f"{forms}/arguments.py:needs_a_tile", 20, params={"block_size": 8})
    assert not wrong.gflops and "multiples of 8" in wrong.verification.detail


def test_powers_of_two_are_not_called_squares(measure, forms):
    found = measure(f"{forms}/arguments.py:powers_of_two", 16).convention
    assert found.some_sizes_only and not found.square


def test_stated_flags_leave_the_rest_to_be_found(measure, forms):
    assert measure(f"{forms}/arguments.py:result_by_keyword", 8, args="A,B").gflops
    run = measure(f"{forms}/arguments.py:blas", **OBLONG, layout="strided")
    assert run.gflops and "--layout F+strided" in run.convention.flags


@pytest.mark.slow
def test_advice_follows_the_layout_and_sees_into_a_gufunc(forms):
    kernel, quick = f"{forms}/arguments.py:generalised", {"reps": 2, "baseline": False}
    for layout, order in (("C", "`i`, `k`, `j`"), ("F", "`j`, `k`, `i`")):
        findings = gemmprof.explain(kernel, 96, layout=layout, **quick).findings
        assert order in next(one.advice for one in findings if one.rule == "strided-access")


def test_mishandled_factors_get_a_warning(measure, forms):
    for kernel, warned in (
        ("mistakes.py:ignores_beta", True),
        ("conventions.py:blas_order", False),
    ):
        run = measure(f"{forms}/{kernel}", 8)
        assert run.gflops and ("convention" in run.warning_kinds.values()) == warned


def test_a_tuple_parameter(measure):
    Path("own.py").write_text("def f(A, B, tiling):\n    m, n = tiling\n    return A @ B * m / n\n")
    with pytest.raises(gemmprof.InputError, match="--param tiling=VALUE"):
        measure("own.py", 8)
    assert measure("own.py", 8, params={"tiling": (2, 2)}).gflops
    runs = gemmprof.sweep("own.py", 8, params={"tiling": "(4,4),(1,2)"}, reps=1).runs
    assert [run.status for run in runs] == ["ok", "wrong"]


def test_a_mixed_order_is_taken_with_a_warning(measure, forms):
    run = measure(f"{forms}/arguments.py:flat_with_b_by_columns", **OBLONG)
    assert run.convention.layout == {"B": "F"} and "convention" in run.warning_kinds.values()


@pytest.mark.parametrize(
    ("kernel", "settings", "words"),
    [
        ("b_transposed", {}, "pass --transpose B"),
        ("swapped", {}, "pass --args B,A"),
        ("result_first_and_short", {}, "without its last term"),
        ("ignores_beta", {"alpha": 2, "beta": 0.5}, "missing beta times C"),
        ("rounds_its_result", {}, "pass --dtype float16"),
        ("wrong_in_float32", {}, "twice the right result"),
        ("wrong_into_out", {}, "without its first term"),
        ("loses_digits", {}, "pass --error-growth"),
        ("wrong_with_a_tile", {"params": {"tile": 4}}, "without its last term"),
    ],
)
def test_discovery_excuses_no_bug(measure, forms, kernel, settings, words):
    run = measure(f"{forms}/mistakes.py:{kernel}", 16, **settings)
    assert (run.status, run.gflops) == ("wrong", None) and words in run.verification.detail


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ("b_transposed", {"transpose": "b"}),
        ("swapped", {"args": ["B", "A"]}),
        ("loses_digits", {"error_growth": 200}),
        ("unknown_extra", {"args": "A,B,C,None"}),
    ],
)
def test_a_flag_says_what_was_meant(measure, forms, kernel, settings):
    assert measure(f"{forms}/mistakes.py:{kernel}", **OBLONG, **settings).gflops


def test_an_error_from_a_transposed_operand_names_the_flag(measure, forms):
    with pytest.raises(gemmprof.KernelError, match="pass --transpose B"):
        measure(f"{forms}/mistakes.py:b_transposed", **OBLONG)


@pytest.mark.parametrize(
    ("kernel", "settings", "words"),
    [
        ("mistakes.py:wrong_with_a_tile", {}, r"(?s)Tried:.*tile=32.*--param tile=VALUE"),
        ("mistakes.py:unknown_extra", {}, "--param mode=VALUE"),
        ("arguments.py:result_first", {"alpha": 2}, "None of its arguments gets alpha"),
        ("arguments.py:in_parts", {}, "--param G=VALUE"),
        ("arguments.py:in_parts", {"transpose": True}, "Give A, B or C"),
        ("arguments.py:fixed_size", {}, "try --N 24"),
        ("arguments.py:typed", {"dtype": "float32"}, "Pass --dtype float64"),
        ("arguments.py:result_first", {"args": "A,B,C,M"}, "takes 3: z, x, y"),
        ("arguments.py:b_before_a", {"beta": 1}, "takes no C"),
        ("conventions.py:factory", {}, r"factory\(\.\.\.\).*step"),
        ("conventions.py:factory(open('x'))", {}, "has no function"),
        ("conventions.py:fused", {}, "bias got None"),
    ],
)
def test_a_guess_of_ours_is_never_called_wrong(measure, forms, kernel, settings, words):
    with pytest.raises(gemmprof.InputError, match=words):
        measure(f"{forms}/{kernel}", 32, **settings)


def test_a_guess_that_crashes_costs_only_a_worker(measure):
    Path("own.py").write_text(
        "import ctypes\n"
        "def f(a, b, c, m, n, k):\n"
        "    if a.shape != (m, n):\n"
        "        ctypes.string_at(1)\n"
        "    c[:] = a @ b\n"
    )
    assert measure("own.py:f", **OBLONG).convention.flags == "--args A,B,C,M,K,N"


@pytest.mark.parametrize("settings", [{"alpha": -2, "beta": 0.5}, {"params": {"alpha": 3}}])
def test_alpha_and_beta_are_checked(measure, forms, settings):
    run = measure(f"{forms}/conventions.py:blas_order", 600, batch=2, K=200, M=700, **settings)
    assert run.gflops and run.convention.alpha in (-2, 3) and "Freivalds" in run.verification.method


@pytest.mark.parametrize(
    ("settings", "strides"),
    [
        ({"layout": "F"}, "(4, 36) (4, 40) (4, 36)"),
        ({"layout": {"B": "F"}, "batch": 2}, "(40, 4) (4, 40) (48, 4)"),
        ({"layout": "strided"}, "(168, 4) (176, 4) (176, 4)"),
    ],
)
def test_the_kernel_and_the_library_get_the_layout(settings, strides):
    Path("own.py").write_text(
        "import numpy\n"
        "product = numpy.matmul\n"
        "def spy(A, B, out):\n"
        "    print(*(x.strides[-2:] for x in (A, B, out)), file=open('library', 'a'))\n"
        "    product(A, B, out=out)\n"
        "numpy.matmul = spy\n"
        "def f(A, B, C):\n"
        "    if len(A) == 9:  # perf ends with a few other shapes\n"
        "        print(A.strides, B.strides, C.strides, file=open('kernel', 'a'))\n"
        "    numpy.copyto(C, A @ B)\n"
    )
    run = gemmprof.perf("own.py:f", **OBLONG, **settings, reps=1, counters="none", threads=1)
    seen = {line for name in ("kernel", "library") for line in Path(name).read_text().splitlines()}
    assert run.baseline and seen == {strides}


def test_built_in_kernels_take_a_layout_or_refuse_it(measure):
    for name in ("naive", "tiled", "numpy"):
        assert measure(name, **OBLONG, layout="A=strided,C=F", transpose="B").gflops
    with pytest.raises(gemmprof.InputError, match="C-ordered operands only"):
        measure("strassen", **OBLONG, layout="F")


def test_a_write_between_strided_rows_is_wrong(measure):
    Path("own.py").write_text(
        "def f(A, B, C):\n    C[:] = A @ B\n"
        "    __import__('ctypes').memset(C[0].ctypes.data + C[0].nbytes, 0, 4)\n"
    )
    assert "between the rows" in measure("own.py:f", 8, layout="strided").verification.detail


def test_a_declaration_states_the_convention(measure):
    @gemmprof.kernel(args="C,B,A", transpose="B")
    def product(p, q, u):
        p[:] = u @ q.T

    assert measure(product, **OBLONG).gflops
    with pytest.raises(gemmprof.InputError, match="Did you mean 'alpha'"):
        gemmprof.kernel(args="A,B,alfa")


@pytest.mark.parametrize("kernel", [np.matmul, "numpy:matmul", "np.matmul", "numpy:dot", np.dot])
def test_numpy_itself(measure, kernel):
    run = measure(kernel, **OBLONG)
    assert run.gflops and run.params == {}


@pytest.mark.slow
def test_every_command_takes_a_discovered_kernel(forms):
    kernel, quick = f"{forms}/conventions.py:takes_transposed", {"reps": 2, "threads": 1}
    found = gemmprof.explain(kernel, 96, **quick)
    assert "C[r, c] +=" in found.lines[0].text
    assert "handed over transposed" in gemmprof.report(found).text
    assert "5ArrayIfLi1E1C" in gemmprof.dump(f"{forms}/conventions.py:flat", "llvm").stages[0].text
    assert (
        "fmul double" in gemmprof.dump(f"{forms}/arguments.py:generalised", "llvm").stages[0].text
    )
    kernels = f"{forms}/conventions.py:factory(4),{forms}/arguments.py:only_float64,numpy"
    study = gemmprof.sweep(kernels, shapes="5x6x7,8x8x8", **quick)
    assert [run.status for run in study.runs] == ["ok"] * 6
    tuning = gemmprof.tune(f"{forms}/arguments.py:needs_a_tile", 32, budget=60, **quick)
    wrong = {one.params["block_size"] for one in tuning.candidates if one.status == "wrong"}
    assert wrong == {64, 128, 256, 512}


def test_compare_holds_both_sides_to_one_dtype(forms):
    result = gemmprof.compare("numpy", f"{forms}/arguments.py:typed", N=16, reps=6, threads=1)
    assert [run.problem.dtype for run in result.runs] == ["float64"] * 2 and not result.failed


@given(st.tuples(*[st.integers(1, 6)] * 3), st.booleans(), st.sampled_from(convention.LAYOUTS))
def test_strides_and_leading_dimensions_describe_the_memory(sizes, transposed, layout):
    roles = dict(zip(["row", "column", "ld"], ["stride_bk", "stride_bn", "ldb"], strict=True))
    found = convention.Convention(roles, transpose=("B",) * transposed, layout={"B": layout})
    problem, placement = Problem(*sizes), found.placements[1]
    memory = np.arange(np.prod(stored_shape(problem.shapes[1], placement)))
    B, values = matrix_in(memory, problem.shapes[1], placement), found.scalars(problem)
    rows, columns = np.indices((problem.K, problem.N))
    assert (rows * values["row"] + columns * values["column"] == B).all()
    assert values["ld"] == max(values["row"], values["column"])


@given(st.text("ABCMNKF=,() _alphstrided", max_size=12))
def test_any_flag_text_is_read_or_refused(text):
    for flag in ("args", "transpose", "layout"):
        try:
            spelt = getattr(gemmprof.Settings(**{flag: text}), flag)
        except gemmprof.InputError as error:
            assert error.remedy
        else:
            assert getattr(gemmprof.Settings(**{flag: spelt}), flag) == spelt


def test_customary_names():
    operands = {"d_A": "A", "b_ptr": "B", "matrixC": "C", "Bt": "B", "outputArr": "C", "x": None}
    assert {name: names.operand(name) for name in operands} == operands
    assert all(map(names.says_transposed, ["B_T", "Bt", "bT_ptr", "w_transposed"]))
    assert not any(map(names.says_transposed, ["B", "T", "mat", "out"]))
    sizes = {"m": "M", "wA": "K", "wB": "N", "numBRows": "K", "rows_a": "M", "BLOCK_M": None}
    assert {name: names.size(name) for name in sizes} == sizes


STRIDED = """
import numpy as np
def f(a, b, c, M, N, K, stride_am, stride_ak, stride_bk, stride_bn):
    i, j, k = np.ix_(range(M), range(N), range(K))
    terms = a[i * stride_am + k * stride_ak] * b[{} * stride_bk + {} * stride_bn]
    c[:] = terms.sum(2).ravel()
"""


def test_mixed_up_strides_are_not_read_as_other_names(measure):
    Path("right.py").write_text(STRIDED.format("k", "j"))
    Path("wrong.py").write_text(STRIDED.format("j", "k"))
    assert measure("right.py", **OBLONG, layout="A=strided,B=F").gflops
    assert measure("wrong.py", 8).status == "wrong"


def test_a_kernel_that_loops_to_a_size_of_its_file_is_told_that_size():
    Path("own.py").write_text(
        "from numba import njit\n"
        "SIZE = 2000\n"
        "@njit\n"
        "def f(A, B, C):\n"
        "    for i in range(SIZE):\n"
        "        for j in range(SIZE):\n"
        "            for k in range(SIZE):\n"
        "                C[i, j] += A[i, k] * B[k, j]\n"
    )
    with pytest.raises(gemmprof.InputError, match=r"(?s)out of bounds.*--N 2000"):
        gemmprof.perf("own.py:f", 64)


def test_tune_leaves_a_size_with_a_default_alone():
    Path("own.py").write_text("def f(A, B, C, n=4, step=8):\n    C[:n, :n] = A @ B\n")
    assert set(gemmprof.tune("own.py", 16, budget=3, reps=6, threads=1).params) == {"step"}


def test_an_argument_that_is_never_read_needs_no_value(measure, tmp_path):
    (tmp_path / "idle.py").write_text("def matmul(A, B, C, mode):\n    C[:] = A @ B\n")
    run = measure("idle.py:matmul", 8)
    assert run.verification.passed and "mode" in run.convention.guessed


def test_an_argument_that_counts_threads_follows_the_flag():
    Path("k.c").write_text(
        "void matmul(float *A, float *B, float *C, int n, int num_threads) {\n"
        "  for (int i = 0; i < n * n; i++)\n"
        "    for (int k = 0; k < n; k++) C[i] += A[i / n * n + k] * B[k * n + i % n];\n}"
    )
    runs = gemmprof.sweep("k.c", 8, threads="1,3", reps=1, counters="none").runs
    assert [run.params for run in runs] == [{"num_threads": 1}, {"num_threads": 3}]
    assert gemmprof.sweep("k.c", 8, reps=1, counters="none").runs[0].params == {"num_threads": 2}
