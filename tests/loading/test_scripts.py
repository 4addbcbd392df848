import ast
import subprocess
import sys
import textwrap
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.core.settings import Case
from gemmprof.loading import statements
from gemmprof.loading.selection import Script, Selection
from gemmprof.measure.path import measure as measure_case
from gemmprof.measure.path import settled

QUICK = {"reps": 6, "counters": "none", "threads": 1}
KERNEL = "def f(A, B):\n    return A @ B * SCALE\n"
ENGINE = """
class E:
    def use(self, x): self.x = x
    def show(self, text): print(self.x, text)
    def time(self, n): self.last = self()
    def __call__(self): return self.x
"""
MARK = "open('ran', 'w').close()\n"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))


def run_selected(text):
    """What the kernel `f` returns, and whether a statement with `demo` in it was kept."""
    write("script.py", text)
    selection = Selection(Script(Path("script.py")), {"f"}, is_kernel=True)
    kept = sorted(selection.kept, key=selection.script.place.get)
    namespace = {}
    exec(compile(ast.Module([one.node for one in kept], []), "script.py", "exec"), namespace)
    return namespace["f"](), any("demo" in ast.unparse(one.node) for one in kept)


@pytest.mark.parametrize(
    "text",
    [
        "X = 7\ndef f(): return X\nprint(f(), demo)",
        "X = demo()\nX = 7\ndef f(): return X",
        "X = 3\nX += 4\ndef f(): return X\nfor X in demo: f()",
        "X = 7\ndef f(): return X\nfor X in demo: other(X)",
        "X = 7\ndef f(): return X\nX = int(input(demo))",
        "def f(): return X\nif __name__ == '__main__':\n    X = 7\n    demo(f)",
        "T = {}\nT['x'] = 7\ndef f(): return T['x']\nprint(T, demo)",
        "T = []\nfor n in (3, 4): T.append(n)\ndef f(): return sum(T)",
        "T = [0]\ndef fill(t): t[0] = 7\nfill(T)\ndef f(): return T[0]",
        "X = 0\ndef init():\n    global X\n    X = 7\ninit()\ndef f(): return X",
        "T = {}\ndef reg(g): T[g.__name__] = g\n@reg\ndef g(): return 7\ndef f(): return T['g']()",
        "T = {}\ndef get(): return T.setdefault(0, 7)\ndef f(): return get()\ndemo(get())",
        "def f(): return f.x\nf.x = 7\nf.report(demo)",
        "def f(): return 3\ndef twice(g): return lambda: g() + 4\nf = twice(f)\ndemo(f)",
        "X = 7\ndef make(): return X\nY = make()\nX = 3\ndef f(): return Y",
        "for name in 'fg': globals()[name] = lambda: 7",
        "T = {}\nU = T\nU['x'] = 7\ndef f(): return T['x']",
        "T = {'a': {}}\nU = T.get('a')\nU.update(x=7)\ndef f(): return T['a']['x']",
        "T = {}\ndef f(): return T['x']\nfor one in [T]: one['x'] = 7",
        "T = {}\ndef init():\n    own = T\n    own['x'] = 7\nok = init()\ndef f(): return T['x']",
        "T = {}\ndef fill(t): t['x'] = 7\nok = fill(T)\ndef f(): return T['x']",
        ENGINE + "e = E()\nok = e.use(7)\ne.show(demo)\ndef f(): return e()",
        ENGINE + "f = E()\nok = f.use(7)\nf.show(demo)\nf.time(demo)",
        "class A:\n    def __init_subclass__(cls): A.last = cls\nclass B(A): x = 7\n"
        "def f(): return A.last.x",
        "import logging\nL = logging.getLogger()\ndef f(): return L.debug('') or 7\nL.info(demo())",
        "import io\nS = io.StringIO('7')\ndef f(): return int(S.read())\nS.close()",
        "N = 7\ndef f(): return N\ndef other(c, n): c[0] = n\nother(demo, N)",
        "def g(): return 7\ndef f(): return globals()['g']()",
        "import os\nos.environ['SEVEN'] = '7'\nos.system(demo)\n"
        "def f(): return int(os.getenv('SEVEN'))",
        "def f(): return 7\nimport timeit\ntimeit.timeit('f(demo)', globals=globals())",
        "def f(): return 7\nprint 'demo'\n%timeit demo\nfor x in demo\n    f()",
    ],
)
def test_what_the_kernel_needs_runs_and_the_demo_does_not(text, monkeypatch):
    monkeypatch.setenv("SEVEN", "0")
    assert run_selected(text) == (7, False)


@given(st.lists(st.sampled_from(["def f():", " x = (", "x", "if x:", "\t@g", ")", "!ls", " pass"])))
def test_any_text_is_parsed_or_is_a_syntax_error(lines):
    try:
        tree, broken = statements.parse("\n".join(lines).encode(), "x.py")
    except SyntaxError as error:
        assert error.filename == "x.py"
    else:
        assert len(list(statements.statements(tree.body))) + len(broken) <= len(lines)


def test_a_demo_is_not_run_unless_asked_for(measure):
    write("helper.py", f"SCALE = 1\n{MARK}")
    write("own.py", f"import absent.plots as plt\nfrom helper import SCALE\n{KERNEL}{MARK}input()")
    assert measure("own.py:f", 8).gflops and not Path("ran").exists()
    write("whole.py", f"SCALE = 1\n{KERNEL}{MARK}")
    assert measure("whole.py", 8, whole_file=True).gflops and Path("ran").exists()
    assert not Path("__pycache__").exists()


def test_a_wrong_kernel_or_name_does_not_start_the_demo(measure):
    write("own.py", f"SCALE = 2\n{KERNEL}{MARK}")
    assert "without running line 4 of own.py" in measure("own.py:f", 8).convention.loaded
    with pytest.raises(gemmprof.InputError, match="Did you mean 'f'"):
        measure("own.py:ff", 8)
    assert not Path("ran").exists()


@pytest.mark.parametrize("use", ["SCALE = int(open('made').read())\n" + KERNEL, "late"])
def test_more_of_the_file_runs_where_the_kernel_needs_it(measure, use):
    late = "def f(A, B):\n    return A @ B * int(open('made').read())\n"
    write(
        "own.py",
        "import os\nos.system('echo 1 > made')\n" + (late if use == "late" else use) + MARK,
    )
    assert measure("own.py:f", 8).gflops and not Path("ran").exists()


def test_a_library_that_the_script_builds_is_built_again(measure):
    write(
        "own.py",
        "import ctypes, subprocess\n"
        "subprocess.run('gcc -shared -fPIC scale.c -o scale.so'.split(), check=True)\n"
        f"SCALE = ctypes.CDLL('./scale.so').scale()\n{KERNEL}{MARK}",
    )
    write("scale.c", "int scale(void) { return 2; }")
    subprocess.run(["gcc", "-shared", "-fPIC", "scale.c", "-o", "scale.so"], check=True)
    write("scale.c", "int scale(void) { return 1; }")
    assert measure("own.py:f", 8).gflops and not Path("ran").exists()


def test_the_whole_file_is_the_last_resort_and_later_workers_know_it():
    late = "def f(A, B):\n    return A @ B * int(open(f'made{os.getpid()}').read())\n"
    write("own.py", f"import os\n{late}os.system(f'echo 1 > made{{os.getpid()}}')\n")
    case = settled(Case.of("own.py:f", 8, QUICK | {"baseline": False}))
    assert "its whole file" in case.convention.loaded and measure_case(case).gflops


@pytest.mark.parametrize("use", ["", "SCALE = ONE\n"])
def test_a_missing_star_import_is_named_only_where_it_is_needed(measure, use):
    write("fine.py", f"from absent import *\nSCALE = 1\n{KERNEL}")
    assert measure("fine.py:f", 8).gflops
    write("own.py", f"from absent import *\n{use}{KERNEL}")
    with pytest.raises(gemmprof.GemmprofError, match="absent"):
        measure("own.py:f", 8)


def test_helpers_that_only_python_itself_can_find(measure):
    write("far/away/helper.py", f"SCALE = 1\n{MARK}")
    write("a/own.py", f"import sys\nsys.path.append('far/away')\nfrom helper import *\n{KERNEL}")
    assert measure("a/own.py:f", 8).gflops and not Path("ran").exists()
    write("b/own.py", f"SCALE = __import__('far.away.helper').away.helper.SCALE\n{KERNEL}")
    assert measure("b/own.py:f", 8).gflops


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("import sys\nSCALE = int(sys.argv[1])\n" + KERNEL, gemmprof.InputError, "SCALE.*line 2"),
        (KERNEL + "def f(A, B):\n    return A @\n", gemmprof.KernelError, "SyntaxError"),
        ("from absent import SCALE\n" + KERNEL, gemmprof.UnavailableError, "imports absent"),
        (KERNEL.encode("utf-16"), gemmprof.InputError, "Save it as UTF-8"),
    ],
)
def test_what_cannot_be_loaded_says_why(measure, text, error, words):
    Path("own.py").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(error, match=words):
        measure("own.py:f", 8)


@pytest.mark.parametrize(
    "line", ["from xml.dom.minidom import parse", "import xml.dom.expatbuilder as p"]
)
def test_a_submodule_that_another_import_loads(measure, line):
    write("own.py", f"import xml\n{line}\nSCALE = bool(xml.dom.minidom)\n{KERNEL}{MARK}")
    assert measure("own.py:f", 8).gflops and not Path("ran").exists()


def test_a_module_for_annotations_may_be_missing(measure):
    text = "from task import input_t\ndef f(data: input_t):\n    a, b = data\n    return a @ b\n"
    Path("own.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert measure("own.py:f", 8).gflops


def test_packages_and_module_names(measure):
    write("pkg/__init__.py", "from .plots import show\n")
    write("pkg/plots.py", "import absent\n")
    write("pkg/sizes.py", "SCALE = 1\n")
    write("pkg/numba/__init__.py", "")
    write("pkg/numba/ops.py", f"import numba\nnumba.njit\nfrom ..sizes import SCALE\n{KERNEL}")
    write("deep/er/own.py", f"import pkg.sizes as sizes\nSCALE = sizes.SCALE\n{KERNEL}")
    write("loose/ops.py", f"from . import sizes\nSCALE = sizes.SCALE\n{KERNEL}")
    write("loose/sizes.py", "SCALE = 1\n")
    for kernel in ("pkg/numba/ops.py:f", "pkg.numba.ops:f", "deep/er/own.py:f", "loose.ops:f"):
        assert measure(kernel, 8).gflops, kernel
    with pytest.raises(gemmprof.InputError, match="no file or module"):
        measure("absent.ops:f", 8)


def checkouts():
    for name, scale in (("old", 1), ("new", -1)):
        write(f"{name}/inner.py", f"SCALE = {scale}\n")
        write(f"{name}/gemm.py", f"from inner import SCALE\n{KERNEL}")
    return ["old/gemm.py:f", "new/gemm.py:f"]


def test_two_files_never_share_a_helper():
    result = gemmprof.compare(*checkouts(), N=8, fail_if_slower=5, **QUICK)
    assert result.failed and [run.status for run in result.runs] == ["ok", "wrong"]
    assert [run.status for run in gemmprof.sweep(checkouts(), 8, **QUICK).runs] == ["ok", "wrong"]


def test_a_comparison_of_two_files_allows_for_their_placement():
    for name in ("old", "new"):
        write(f"{name}/own.py", f"SCALE = 1\n{KERNEL}")
    (found,) = gemmprof.compare("old/own.py:f", "new/own.py:f", N=8, **QUICK).comparisons
    assert found.method == "interleaved, 6 rounds, in two processes"


def test_two_kernels_of_one_file_each_get_what_they_need():
    write("helper.py", "SCALE = 1\nOTHER = 1\n")
    write(
        "own.py",
        f"import helper\nSCALE = helper.SCALE\n{KERNEL}g = lambda A, B: A @ B * helper.OTHER",
    )
    assert not gemmprof.compare("own.py:f", "own.py:g", N=8, **QUICK).failed


def test_objects_from_modules_of_one_name_stay_apart(monkeypatch):
    functions = []
    for folder, scale in (("old", 1), ("new", -1)):
        write(f"{folder}/gemm.py", f"SCALE = {scale}\n{KERNEL}")
        spec = spec_from_file_location("gemm", Path(folder, "gemm.py").resolve())
        monkeypatch.setitem(sys.modules, "gemm", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        functions.append(module.f)
    runs = gemmprof.sweep(functions, 8, **QUICK).runs
    assert [(run.kernel, run.status) for run in runs] == [("f", "ok"), ("f#2", "wrong")]


def test_two_closures_of_one_name_are_two_kernels():
    def scaled(scale):
        return lambda A, B: A @ B * scale

    result = gemmprof.compare(scaled(1), scaled(2), N=8, **QUICK)
    assert [run.status for run in result.runs] == ["ok", "wrong"] and "#2" in result.warnings[-1]
    gemmprof.sweep(scaled(1), 8, "study", **QUICK)
    assert gemmprof.sweep(scaled(1), 8, "study", **QUICK).resumed == 1
    with pytest.raises(gemmprof.InputError, match="has changed"):
        gemmprof.sweep(scaled(2), 8, "study", **QUICK)


def test_np_dot_without_scipy_gets_its_remedy(cli):
    write("hide/sitecustomize.py", "import sys\nsys.modules['scipy'] = None\n")
    write("own.py", "import numba, numpy\n@numba.njit\ndef f(A, B):\n    return numpy.dot(A, B)\n")
    done = cli("perf", "--kernel", "own.py", "--N", 8, env={"PYTHONPATH": "hide"}, status=3)
    assert "pip install scipy" in done.stderr


def test_a_file_named_like_a_library_does_not_hide_it(measure):
    write("bench/numba.py", f"import numba\nSCALE = numba.njit(lambda: 1)()\n{KERNEL}")
    write("bench/threadpoolctl.py", "raise SystemExit")
    write("bench/colorsys.py", "SCALE = 1\n")
    write("bench/own.py", f"from colorsys import SCALE\n{KERNEL}")
    assert measure("bench/numba.py:f", 8).gflops and measure("bench/own.py:f", 8).gflops


@pytest.mark.parametrize(
    ("body", "words"), [("A[99]", "IndexError"), ("typo", "NameError"), ("{}['key']", "KeyError")]
)
def test_the_kernels_own_error_is_shown_and_not_the_demos(measure, body, words):
    write("own.py", f"import time\ntime.time()\ndef f(A, B):\n    return {body}\n{MARK}input()")
    with pytest.raises(gemmprof.KernelError, match=words):
        measure("own.py:f", 8)
    assert Path("ran").exists() == (words == "KeyError")  # only that could be for lack of the rest
