import csv
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.core import ranges, stats, storage, symbols
from gemmprof.core.problem import Problem


@pytest.mark.parametrize(
    ("problem", "flops", "moved"),
    [
        (Problem(2, 3, 4, 5, "float64"), 240, 5 * 26 * 8),
        (Problem(2, 3, 1, op="add"), 6, 72),
        (Problem(1, 2, 128, dtype="int4"), 512, 256 + 128 + 4 + 4),
    ],
)
def test_counts(problem, flops, moved):
    assert (problem.flops, problem.bytes) == (flops, moved)


@pytest.mark.parametrize("count", [3, 6, 20, 600])
def test_the_interval_covers_the_median(count):
    samples = np.random.default_rng(count).lognormal(0, 0.3, (1000, count)).tolist()
    assert sum(low <= 1 <= high for low, high in map(stats.median_interval, samples)) >= 925


def test_ranges():
    assert ranges.values("4..32:x2, 7,1..5:+2") == [4, 8, 16, 32, 7, 1, 3, 5]
    for text in ("8..4", "0..8:x2", "1..9:x1", "1..99999999999", ""):
        with pytest.raises(gemmprof.InputError):
            ranges.values(text)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN8__main__5tiledB2v1B4abcdE5Array", "tiled"),
        ("_Z11gemm_sharedPKfS0_Pfiii", "gemm_shared"),
        ("void at::native::<unnamed>::layer_norm<c10::Half>(int)", "layer_norm"),
    ],
)
def test_readable_names(symbol, name):
    assert symbols.readable(symbol) == name


def test_a_failed_write_keeps_the_old_file(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("run.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gemmprof.InputError, match="No space left"):
        storage.write_atomic("run.json", "new")
    assert os.listdir() == ["run.json"] and Path("run.json").read_text() == "old"


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Z"]), max_size=8),
    st.sampled_from("=+-@'x"),
)
def test_exported_text_is_no_formula_and_reads_back(tmp_path_factory, text, first):
    run = gemmprof.Run(kernel=first + text)
    run.set_problem(Problem(4, 4, 4))
    run.set_time(gemmprof.core.run.Timing(math.pi))
    path = gemmprof.Runs(runs=[run]).save(tmp_path_factory.getbasetemp() / "runs.csv")
    with open(path, encoding="utf-8") as file:
        assert not list(csv.reader(file))[1][0].startswith(tuple("=+-@"))
    back = gemmprof.load(path).runs[0]
    assert (back.kernel, back.time.median_s) == (run.kernel, math.pi)


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items() if key != "schema")
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_files_of_every_format_version_open_whole(fixtures):
    from gemmprof.core.machine import Ceilings
    from gemmprof.core.study import Tuning

    folders = sorted((fixtures / "formats").iterdir())
    assert len(folders) == gemmprof.core.document.SCHEMA
    for folder in folders:
        old = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
        assert contains(gemmprof.load(folder / "run.json").runs[0].to_dict(), old["run"])
        assert contains(Tuning.from_dict(old["tuned"]).to_dict(), old["tuned"])
        assert contains(Ceilings.from_dict(old["ceilings"]).to_dict(), old["ceilings"])
        lines = [
            json.loads(line)
            for path in folder.glob("study/*.jsonl")
            for line in path.read_text().splitlines()
        ]
        assert lines and contains(gemmprof.load(folder / "study").to_dict()["runs"], lines)
        assert len(gemmprof.load(folder / "study/runs.csv").runs) == len(lines)


@pytest.mark.parametrize("name", ["run.json", "study/study.json"])
def test_a_newer_format_is_refused(name):
    Path("study").mkdir()
    Path(name).write_text('{"schema": 99, "kernel": "x"}')
    with pytest.raises(gemmprof.InputError, match="Upgrade gemmprof"):
        gemmprof.load(name.partition("/")[0])


def test_the_package_exports_what_type_checkers_see(root):
    source = (root / "gemmprof/__init__.py").read_text()
    for name in set(dir(gemmprof)) - {"kernels", "__version__"}:
        assert getattr(gemmprof, name) and f"{name} as {name}" in source
