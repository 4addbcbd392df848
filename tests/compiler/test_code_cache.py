import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from gemmprof.kernels.cpu import packed, simd, textbook

import gemmprof
from gemmprof.compiler import code_files, code_keys
from gemmprof.core.settings import Case
from gemmprof.measure import path
from gemmprof.render.text.run_text import summary

QUICK = {"reps": 1, "counters": "none", "baseline": False, "threads": 1}
SIMULATED = QUICK | {"counters": "simulated"}


def test_a_second_process_loads_the_code_and_counts_the_same():
    first, second = (path.measure(Case.of("naive", 40, SIMULATED)) for _ in "12")
    assert second.code_from_cache == "all" and "from the cache" in dict(summary(second))["compile"]
    assert second.counter("fp-ops") == first.counter("fp-ops") == 2 * 40**3
    places = [{line.place for line in run.simulation.lines} for run in (first, second)]
    assert places[0] == places[1] and any(file.endswith("naive.py") for file, _ in places[1])
    assert "naive" in gemmprof.dump("naive", "ir", N=40).stages[0].text


def test_the_instrumented_copy_of_packed_is_kept(measure):
    """It calls its code through a twin of the function that was compiled."""
    assert measure("packed", 40, counters="simulated").counter("fp-ops")
    kept = (file.read_bytes()[32:] for file in code_files._path("any").parent.glob("*.code"))
    assert any(code.startswith(b"\x7fELF") and b"6packed5share" in code for code in kept)


def test_a_kernel_of_the_users_is_never_kept(measure, root, tmp_path):
    shutil.copy(root / "examples/mine.py", tmp_path / "never_kept.py")
    run = measure("never_kept.py:matmul", 40, counters="simulated")
    assert run.counter("fp-ops") and run.code_from_cache is None
    files = code_files._path("any").parent.glob("*.code")
    assert not any(b"never_kept" in file.read_bytes() for file in files)


def test_closures_that_two_processes_compiled_stay_apart():
    """Numba would give both of these one symbol."""
    script = """if True:
        import sys, numba
        from gemmprof.compiler.code_cache import cached_callback
        from gemmprof.core.catalogue import PACKAGE
        scope = {"__name__": PACKAGE + ".made"}
        sys.modules[scope["__name__"]] = sys.modules["__main__"]
        exec("def make(n):\\n return lambda: n", scope)
        kept = [cached_callback(scope["make"](int(n)), numba.int64()) for n in sys.argv[1:]]
        print([(one.ctypes(), one.cache_hits) for one in kept])"""
    for numbers in ("1", "2", "12"):
        done = subprocess.run([sys.executable, "-c", script, *numbers], capture_output=True)
    assert done.stdout.strip() == b"[(1, 1), (2, 1)]", done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NUMBA_OPT", "1"),
        ("NUMBA_LOOP_VECTORIZE", "0"),
        ("NUMBA_SLP_VECTORIZE", "1"),
        ("NUMBA_DEBUGINFO", "1"),
        ("NUMBA_BOUNDSCHECK", "1"),
        ("NUMBA_CPU_NAME", "generic"),
        ("GEMMPROF_FASTMATH", "1"),
    ],
)
def test_the_key_has_the_compilers_settings(name, value):
    usual = code_keys.key_of(packed.share)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(name, value)
        changed = code_keys.key_of(packed.share)
    assert changed != usual == code_keys.key_of(packed.share)


def test_the_key_has_what_the_sources_do_not_settle(monkeypatch):
    keys = {code_keys.key_of(textbook.build(name)) for name in textbook.TEXTBOOK}
    assert len(keys) == len(textbook.TEXTBOOK)
    usual = code_keys.key_of(packed.share)
    monkeypatch.setattr(simd, "VECTOR_BYTES", 8)
    assert code_keys.key_of(packed.share) != usual
    monkeypatch.undo()
    monkeypatch.setattr(numba, "__version__", "0.1")
    assert code_keys.key_of(packed.share) != usual


def test_the_key_has_every_file_that_a_kernel_may_draw_on(monkeypatch, tmp_path):
    def sources():
        code_keys._files_at_first.cache_clear()
        code_keys.sources.cache_clear()
        return code_keys.sources()

    assert {simd.__file__, sys.modules[simd.Vectors.__module__].__file__} <= {
        file for file, *_ in code_keys._files()
    }
    (helper := tmp_path / "helper.py").write_text("LANES = 4")
    with monkeypatch.context() as patch:
        patch.setattr(gemmprof.kernels, "__path__", [str(tmp_path)])
        before = sources()
        helper.write_text("LANES = 16")
        assert code_keys.sources_have_changed() and sources() != before
    sources()


def test_a_damaged_or_unwritable_file_is_only_a_miss(monkeypatch):
    monkeypatch.setenv("GEMMPROF_CACHE_DIR", "cache")
    code_files.write("one", b"machine code")
    assert code_files.read("one") == b"machine code"
    (file,) = Path("cache").rglob("one.*")
    shutil.copy(file, file.with_stem("other"))
    file.write_bytes(file.read_bytes().replace(b"code", b"cod!"))
    assert code_files.read("one") is code_files.read("other") is None
    monkeypatch.setenv("GEMMPROF_CACHE_DIR", str(file))
    code_files.write("one", b"machine code")
    assert code_files.read("one") is None


def test_the_cache_does_not_grow_without_end(monkeypatch):
    monkeypatch.setenv("GEMMPROF_CACHE_DIR", "cache")
    monkeypatch.setattr(code_files, "MOST_FILES", 2)
    for key in "abcd":
        code_files.write(key, b"")
    assert len(list(Path("cache").rglob("*.code"))) == 2
