import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.analysis.timeline import group_of

TABLE = """benchmark_name,N,B1,threads,vectorize_enabled,cycles,avg_time_sec
numba_tiled_mul,1024,32,2,False,854172263,0.0625
"""


def read(text, encoding="utf-8", **options):
    Path("file.txt").write_text(text, encoding, **options)
    return gemmprof.load("file.txt").runs


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "decimal_comma.csv",
            {"task-clock": 0.8124, "cycles": 2950113402, "instructions": 7012554980},
        ),
        ("hybrid.csv", {"cycles": 1840220117, "instructions": 4411907263, "LLC-loads": None}),
        ("repeat.txt", {"cycles": 9120448310, "L1-dcache-load-misses": 135002114}),
    ],
)
def test_perf_samples(samples, name, expected):
    (run,) = gemmprof.load(samples / "perf" / name).runs
    assert {name: run.counters[name].value for name in expected} == {
        name: value and pytest.approx(value, rel=1e-12) for name, value in expected.items()
    }
    assert run.counters["cycles"].scope == "process" and run.verification.passed is None


@pytest.mark.parametrize("name", ["details.csv", "raw.csv", "details.txt"])
def test_ncu_samples(samples, name):
    runs = gemmprof.load(samples / "ncu" / name, N=1024).runs
    assert [run.time.median_s for run in runs] == pytest.approx(
        [1.63e-3, 1.77e-3, 61.38e-6], rel=0.004
    )
    assert [(r.occupancy.registers, r.occupancy.theoretical_pct) for r in runs] == [
        (28, 100),
        (32, 100),
        (224, 12.5),
    ]
    assert not any(run.gflops for run in runs)
    assert [one.occupancy_pct for one in gemmprof.occupancy(samples / "ncu" / name).launches] == [
        100,
        100,
        12.5,
    ]


def test_sweep_samples(samples):
    for path in (samples / "sweeps").iterdir():
        runs = gemmprof.load(path).runs
        assert len(runs) == len(path.read_text().splitlines()) - 1
        assert all(c.scope == "process" for run in runs for c in run.counters.values())


def test_recorded_perf_forms(fixtures):
    """Each file is from a program that keeps one CPU busy for a few tenths of a second."""
    for path in (fixtures / "recorded").glob("perf_*"):
        (run,) = gemmprof.load(path).runs
        assert 0.05 < run.counter("task-clock") < 2 and run.counter("page-faults") > 100, path
        assert run.counters["cycles"].source == "unavailable"


@given(
    st.integers(1000, 10**15),
    st.sampled_from([(",", "."), (".", ","), ("\u202f", ","), ("'", ".")]),
)
def test_perf_in_any_locale(tmp_path_factory, count, marks):
    group, point = marks
    path = tmp_path_factory.getbasetemp() / "perf.txt"
    path.write_text(
        f" Performance counter stats for 'x':\n\n {count:_} cycles:u\n".replace("_", group)
        + f" 1{group}234{point}50 msec task-clock\n\n 2{point}501400000 seconds time elapsed\n",
        "utf-8",
    )
    (run,) = gemmprof.load(path).runs
    assert (run.counter("cycles"), run.counter("task-clock"), run.time.median_s) == pytest.approx(
        (count, 1.2345, 2.5014), rel=1e-14
    )


@pytest.mark.parametrize("name", ["ncu_details.csv", "ncu_details.txt"])
def test_recorded_ncu(fixtures, name):
    (run,) = read(
        f"==PROF== Connected\nmy print\n{(fixtures / 'recorded' / name).read_text()}done\n"
    )
    assert (run.kernel, run.occupancy.registers, run.occupancy.threads) == (
        "cuda_coalesced",
        32,
        256,
    )
    assert run.time.median_s == pytest.approx(48.54e-6)


def test_recorded_raw_ncu_under_theoretical_roofs(fixtures):
    result = gemmprof.roofline(fixtures / "recorded/ncu_raw.csv", 256)
    assert [run.occupancy.registers for run in result.runs] == [80, 72, 80, 72]
    assert {point.source for point in result.points} == {"hardware"}


def test_recorded_nsys(fixtures):
    with closing(sqlite3.connect("x.sqlite")) as database:
        database.executescript((fixtures / "recorded/nsys.sql").read_text())
    timeline = gemmprof.nsys(export="x.sqlite", output="t.png")
    assert (timeline.kernels[0].name, timeline.kernels[0].count) == ("cuda_shared", 6)
    assert sum(copy.bytes for copy in timeline.copies) == 3 * 4 * 512**2
    assert "measure" in {e["name"] for e in json.loads(Path("t.json").read_text())["traceEvents"]}
    for path in ("x.sqlite", fixtures / "recorded/nsys_stats.csv"):
        assert gemmprof.load(path).runs[0].time.median_s == pytest.approx(38735.5e-9)


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("nvjet_sm90_hsh_128x128_64x6_2x1_v_bz_NNT", "GEMM"),
        ("nvjet_sm90_hsh_64x8_64x16_4x1_v_bz_NNT", "GEMV"),
        ("fmha_cutlassF_f16", "attention"),
        ("ncclDevKernel_AllReduce_Sum_f16", "communication"),
        ("vectorized_layer_norm_kernel", "the rest"),
    ],
)
def test_kinds_of_work(name, group):
    assert group_of(name) == group


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TABLE, {}),
        (TABLE, {"encoding": "utf-16", "newline": "\r\n"}),
        (TABLE.replace(",", ";").replace("0.0", "0,0"), {"encoding": "utf-8-sig"}),
        ("My sweep\n\n" + TABLE.replace(",", "\t").replace("avg_time", "Avg_Time") + "\n\n", {}),
    ],
)
def test_tables_as_people_save_them(text, options):
    (run,) = read(text, **options)
    assert (run.problem.N, run.params, run.threads, run.settings["vectorize"]) == (
        1024,
        {"B1": 32},
        2,
        False,
    )
    assert (run.time.median_s, run.counter("cycles")) == (0.0625, 854172263)


@pytest.mark.parametrize(
    "text", ["", "hello\n", "{", TABLE.replace("0.0625", "fast"), TABLE.replace("1024", "-4")]
)
def test_bad_files(text):
    with pytest.raises(gemmprof.InputError, match=r"file\.txt"):
        read(text)


@pytest.mark.parametrize(
    "name",
    [
        "ncu_details.csv",
        "ncu_details.txt",
        "ncu_raw.csv",
        "perf_text.txt",
        "perf_json.txt",
        "nsys_stats.csv",
    ],
)
@given(st.randoms(use_true_random=True))
def test_any_damage_gives_runs_or_a_clear_error(tmp_path_factory, fixtures, name, random):
    data = bytearray((fixtures / "recorded" / name).read_bytes())
    for _ in range(random.randint(1, 6)):
        at = random.randrange(len(data))
        data[at : at + random.randrange(9)] = random.choice(
            [b"0", b",", b'"', b"\n", b"-", b"9e999", b"\xff"]
        )
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(data)
    try:
        assert gemmprof.load(path).to_json()
    except gemmprof.InputError as error:
        assert error.remedy
