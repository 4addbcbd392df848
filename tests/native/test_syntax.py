import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmprof import InputError
from gemmprof.csyntax.code import Code, Target
from gemmprof.csyntax.files import File
from gemmprof.csyntax.parameters import Parameters
from gemmprof.csyntax.sites import sites
from gemmprof.csyntax.threads import ThreadUse
from gemmprof.csyntax.values import Scope

KERNEL = "template <int T> __global__ void k(float* A, float* B, float* C, int m, int n) {}\n"
SIZES = {"M": 100, "N": 200, "K": 300}


def code_of(text):
    return Code([File("a.cu", text)])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("k<8><<<dim3((w + 7) / 8, h / 8), dim3(8, 8)>>>(a, b, c, h, w);", ((25, 12), (8, 8), 0)),
        (
            "const int S = 32; k<S><<<h / S, S * S, S * sizeof(double)>>>(a, b, c, h, w);",
            ((12,), (64,), 64),
        ),
        (
            "dim3 t(W, W), g(up(w, t.x), up(h, t.y)); k<8><<<g, t>>>(a, b, c, h, w);",
            ((50, 25), (4, 4), 0),
        ),
        ("int N = 4096; k<8><<<N / W, W>>>(a, b, c, h, w);", ((50,), (4,), 0)),
        ("k<8><<<ceil(w / 64.0f), 64>>>(a, b, c, h, w);", ((4,), (64,), 0)),
        ("k<8><<<blocks, 64, bytes()>>>(a, b, c, h, w);", (None, (64,), None)),
        ("k<16><<<1, 256>>>(a, b, c, h, w);", (None, None, None)),
    ],
)
def test_a_launch_follows_the_arguments(body, expected):
    code = code_of(
        f"#define W 16\nint up(int a, int b) {{ return (a + b - 1) / b; }}\n{KERNEL}"
        f"void run(int blocks) {{ int h = 512, w = 512; {body} }}"
    )
    (kernel,) = code.named("k")
    (site,) = sites(kernel, [code])
    assert site.launch(kernel, {"m": 100, "n": 200, "T": 8, "W": 4}, SIZES) == expected


expressions = st.recursive(
    st.integers(1, 99).map(str),
    lambda inner: st.tuples(inner, st.sampled_from("+*/%"), inner).map(
        lambda t: f"({' '.join(t)})"
    ),
    max_leaves=8,
)


@given(expressions)
def test_arithmetic_is_that_of_whole_numbers(text):
    try:
        expected = eval(text.replace("/", "//"))
    except ZeroDivisionError:
        expected = None
    assert Scope(code_of(f"#define X {text} // note\n")).value("X") == expected


def test_macros_that_refer_to_each_other_have_no_value():
    doubling = "".join(f"#define D{n + 1} (D{n} + D{n})\n" for n in range(60))
    scope = Scope(code_of(f"#define X Y\n#define Y X\n#define D0 1\n{doubling}"))
    assert (scope.value("X"), scope.value("D60"), scope.value("D3")) == (None, None, 8)


PIECES = ["void f(", "float* a", "int n", ",", ")", "{", "}", "<", ">", "template", "#define X 1\n"]
PIECES += ["#if X\n", "#endif\n", "/*", "*/", "namespace n", ";", "struct S", "[", "]", "=", " é "]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_text_is_read_and_keeps_its_lines(pieces):
    code = code_of(text := "".join(pieces))
    for function in code.files[0].functions:
        try:
            Parameters(code, function).defaults()
        except InputError as error:
            assert error.remedy
    changed = code.files[0].changed({"X": 2}, needed={"f"})
    assert changed.count("\n") == text.count("\n")


def test_only_what_the_function_uses_is_a_parameter():
    code = code_of(
        "#define REPS 10\n#define N 512\n#define HALF (1 << 3)\n#define TILE (2 * HALF)\n"
        "#ifdef BIG\n#define STEP 8\n#else\n#define STEP 4\n#endif\nconst int PAD = 1;\n"
        "void f(float* RESTRICT A, float B[][N], float* /* out */ C) { A[TILE + STEP + PAD]; }"
    )
    (function,) = code.named("f")
    parameters = Parameters(code, function)
    assert [one.name for one in function.arguments] == ["A", "B", "C"]
    assert parameters.defaults() == {"N": 512, "HALF": 8, "PAD": 1}
    assert parameters.sizes == {"N": "N"}


def test_a_name_with_template_values():
    assert Target.of("'a::f< 32, std::array<int,2> >'") == ("a::f", ("32", "std::array<int,2>"), "")


@pytest.mark.parametrize(
    ("head", "body", "threads"),
    [
        ("__launch_bounds__(T * 4)", "", [128]),
        ("", "const int each = T / 4; assert(T * each == blockDim.x);", [256]),
        ("", "constexpr int numThreads = 2 * T;", [64]),
        ("", "// __launch_bounds__(64)\n", []),
    ],
)
def test_stated_threads(head, body, threads):
    code = code_of(f"template <int T> __global__ void {head} k(float* A) {{ {body} }}")
    assert ThreadUse(code, code.named("k")[0], {"T": 32}).stated_threads == threads
