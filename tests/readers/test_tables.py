"""Tables of results, as scripts and people write them."""

import json
import tracemalloc
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof import InputError
from gemmprof.analysis.ranking import best_settings
from gemmprof.api.load import read_and_export
from gemmprof.api.sources import saved_runs
from gemmprof.cli.main import gemmprof as command
from gemmprof.core.problem import Problem


def write(text, name="table.csv"):
    """A slash between spaces stands for the end of a line."""
    Path(name).write_text(text.replace(" / ", "\n") + "\n", "utf-8")
    return name


def load(text, **options):
    return gemmprof.load(write(text), **options)


def one(text, **options):
    (run,) = load(text, **options).runs
    return run


def said(result):
    return " ".join(result.warnings)


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("time,unit", "105.2,ms"),
        ("value,Units", "105200,µs"),
        ("time,gflops", "105.2,20.4"),
        ("time,TFLOP/s", "105200,0.02"),
        ("time", "105.2 ms"),
        ("Execution Time [ms]", "105.2"),
        ("avgLatencyUs", "105200"),
        ("TIMEMS", "105.2"),
        ("milliseconds", "105.2"),
        ("std_ms,compile_time_s,min_ms,mean_ms,median_ms", "3,9,100,110,105.2"),
        ("gpu_time_ms,copy_ms", "105.2,7"),
        ("GFLOPS", "20.41334"),
        ("Time (x10^-3 s)", "105.2"),
        ("Time [1e-6 s]", "105200"),
        ("Time (10⁻² s)", "10.52"),
        ("Speed (10^9 FLOP/s)", "20.41334"),
        ("Time (min) [ms]", "105.2"),
        ("iterations,total_time_ms", "100,10520"),
        ("iterations,total_time_ms,gflops", "100,105.2,20.4"),
        ("time_ms", "105.2 ± 0.4"),
        ("time", "105.2 ms +/- 300 us"),
        ("time", "105.2 ± 0.4 ms"),
        ("time_ms", "105.2 (4.0x)"),
        ("time", "105.2 ms (135)"),
    ],
)
def test_the_time_and_its_unit(titles, cells):
    run = one(f"kernel,N,{titles} / tiled,1024,{cells}")
    assert run.time.median_s == pytest.approx(0.1052) and not run.params
    assert "inconsistent" not in run.warning_kinds.values()


def test_a_row_of_units():
    assert one("kernel,N,time / ,,[ms] / a,8,2").time.median_s == 0.002


def test_a_unit_is_never_assumed_in_silence():
    assert "Seconds are assumed" in said(load("kernel,N,time / a,8,1"))
    assert "Seconds are assumed" in said(load("kernel,N,time,unit / a,8,1,ms / a,8,1,"))
    assert "read in ms" in said(load("kernel,N,time,gflops / a,1024,105.2,20.4"))
    assert not load("kernel,N,dtype,time_s / a,8,fp32,1").warnings
    for text in ("kernel,N,time,unit / a,8,1,cycles", "kernel,N,time_ms,unit / a,8,1,us"):
        with pytest.raises(InputError, match=r"line 2.*unit"):
            load(text)


def test_times_are_held_against_speeds():
    result = load("kernel,N,time_s,gflops / a,1024,0.1,21.5 / b,1024,0.1,43 / c,128,0.001,5.9")
    assert "disagree in 1 of 3 rows" in said(result) and "line 3" in said(result)
    guessed = one("kernel,N,K,time_s,gflops / a,1024,512,0.1,0.01")
    assert guessed.time and guessed.gflops is None and guessed.problem is None
    assert "no device reaches" in said(load("kernel,size,time_us / a,4194304,55"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("kernel,size_m,size_n,size_k,time_s / a,2,3,4,1", Problem(2, 3, 4)),
        ("kernel,shape,time_s / a,2x3x4,1", Problem(2, 3, 4)),
        ("kernel,MxKxN,time_s / a,2x4x3,1", Problem(2, 3, 4)),
        ('kernel,"Size (n, k, m)",time_s / a,3x4x2,1', Problem(2, 3, 4)),
        ("kernel,shape (MxKxN),time_s / a,2x4x3,1", Problem(2, 3, 4)),
        ("kernel,M,NxK,time_s / a,2,3x4,1", Problem(2, 3, 4)),
        ("kernel,MxK,time_s / a,2x4,1", None),
        ("kernel,size,time_s / a,8²,1", Problem(8, 8, 8)),
        ("kernel,size,time_s / a,2K,1", Problem(2048, 2048, 2048)),
        ("kernel,time_s / a_m2_k4_n3,1", Problem(2, 3, 4)),
        ("method,Matrix Size,time_s / a,8 x 8,1", Problem(8, 8, 8)),
        ("kernel,M,shape,time_s / a,2,4x3,1", Problem(2, 3, 4)),
        ("kernel,shape,time_s / a,4x3,1", None),
        ("kernel,N,time_s,batch_size / bmm,8,1,64", Problem(8, 8, 8, 64)),
        ("kernel,N,time_s,dtype / a,8,1,torch.float16", Problem(8, 8, 8, 1, "float16")),
        ("kernel,N,time_s,precision / a,8,1,double", Problem(8, 8, 8, 1, "float64")),
        ("kernel,N,time_s,precision,rows / a,8,1,highest,4", Problem(8, 8, 8)),
        ("kernel,N,time_s,dtype / a,8,1,complex64", None),
        ("kernel,op,N,time_s / a,softmax,8,1", None),
        ("kernel,op,N,time_s / a,sgemm,8,1", Problem(8, 8, 8)),
        ("kernel,N,time_s / matmul_bias_add,8,1", Problem(8, 8, 8)),
        ("kernel,N,time_s / mul-add,8,1", Problem(8, 8, 8)),
        ("kernel,N,time_s / numba_tiled_add,8,1", Problem(8, 8, 1, op="add")),
    ],
)
def test_the_problem(text, problem):
    run = one(text)
    assert run.problem == problem and run.time.median_s == 1
    assert run.gflops or "no speed" in said(run)


@pytest.mark.parametrize(
    ("title", "good", "bad", "status"),
    [
        ("status", "PASS", "FAIL", "wrong"),
        ("status", "success", "FAILED (error 0.3)", "wrong"),
        ("status", "ok", "out of memory", "crashed"),
        ("status", "ok", "compilation failed", "crashed"),
        ("status", "done", "not supported", "skipped"),
        ("Correctness", "REFERENCE", "not correct", "wrong"),
        ("matches_numpy", "yes", "no", "wrong"),
        ("status", "OK (error 1e-6)", "no match", "wrong"),
        ("status", "PASS (0 mismatches)", "failed to launch", "crashed"),
        ("check", "✓", "✗", "wrong"),
        ("failed", "False", "True", "wrong"),
        ("mismatch_count", "0", "17", "wrong"),
        ("whatever", "OK", "FAIL", "wrong"),
        ("error", "", "CUDA error: invalid configuration argument", "crashed"),
        ("error", "no error", "RuntimeError: bad", "crashed"),
        ("error", "0", "700", "crashed"),
        ("error", "1e-6", "nan", "wrong"),
        ("error", "False", "True", "crashed"),
        ("Error Message", "cudaSuccess", "timed out", "timeout"),
        ("exception", "None", "KeyError", "crashed"),
        ("failure_reason", "", "too many registers", "crashed"),
        ("exit_code", "0", "139", "crashed"),
        ("returncode", "0", "-11", "crashed"),
        ("rc", "0", "1", "crashed"),
        ("status", "0", "139", "crashed"),
        ("timed_out", "0", "1", "timeout"),
        ("timeout", "False", "True", "timeout"),
        ("oom", "no", "yes", "crashed"),
        ("mismatches", "0.0", "17.0", "wrong"),
        ("num_errors", "0", "3", "wrong"),
        ("max_abs_err", "1e-6", "inf", "wrong"),
        ("relerr", "1e-6", "-nan", "wrong"),
        ("notes", "out of place; no crash", "Segmentation fault", "crashed"),
        ("comment", "error 1e-6", "wrong result", "wrong"),
    ],
)
def test_a_row_that_failed_gets_no_speed(title, good, bad, status):
    right, wrong = load(f"kernel,N,time_s,{title} / a,8,1,{good} / b,8,0.1,{bad}").runs
    assert (right.status, right.params) == ("ok", {}) and right.gflops
    assert (wrong.status, wrong.time, wrong.gflops) == (status, None, None) and bad in wrong.failure


def test_one_failure_among_many_rows_fails_the_gate():
    rows = [f"a,8,1,{n + 1}e-9" for n in range(2500)]
    old = write(" / ".join(["kernel,N,time_s,max_error", *rows]), "old.csv")
    rows[1234] = "a,8,0.1,nan"
    new = write(" / ".join(["kernel,N,time_s,max_error", *rows]), "new.csv")
    assert gemmprof.compare(old, new, fail_if_slower=5).failed


def test_limits_are_no_failures():
    run = one("kernel,N,time_s,timeout,rc,fail_threshold,error / a,8,1,60,4,3,0.002")
    assert run.status == "ok" and {"timeout", "rc", "fail_threshold"} <= set(run.params)


@pytest.mark.parametrize(
    "title",
    ["Time (min)", "Time (cycles)", "Time [мс]", "Time (100 ms)", "Time x1000 (s)", "time_ticks"],
)
def test_an_unclear_unit_is_an_error_whose_remedy_works(title):
    with pytest.raises(InputError, match=r"(?s)minutes|no known unit.*--columns"):
        load(f"kernel,N,{title} / a,8,2")
    run = one(f"kernel,N,{title} / a,8,2", columns=f"time={title}:min")
    assert run.time.median_s == 120 and "least" not in said(run)


def test_a_size_that_is_missing_or_ambiguous_is_named():
    assert "rows with no size" in said(load("kernel,N,time_s / a,8,1 / b,,2"))
    with pytest.raises(InputError, match="could be 2 or 2000"):
        load("kernel,N,time_s / a,2.000,1")


def test_rows_with_no_time():
    result = load("kernel,N,time_ms / a,8,0.00 / b,8, / b,16, / Average,,5.25")
    assert [(run.status, run.time) for run in result.runs] == [
        ("invalid", None),
        *[("ok", None)] * 2,
    ]
    assert "line 3 and 1 more: b has no time" in said(result)
    assert "1 row left out" in said(result)


def test_settings_that_only_sound_like_roles():
    run = one("kernel,NS,N,time,valid_rows,batch_size,data_type / a,4,8,1,0,auto,dense")
    assert run.params == {"NS": 4, "valid_rows": 0, "batch_size": "auto", "data_type": "dense"}
    assert (run.status, run.time.median_s, run.problem) == ("ok", 1, Problem(8, 8, 8))


def test_rows_that_differ_only_in_outcomes_are_samples_of_one_point():
    def table(name, *times):
        rows = (f"a,64,16,{n},{t},{t / 9:.5f},{1 / t:.6f}" for n, t in enumerate(times))
        return write(" / ".join(["kernel,N,tile,trial,time_s,stddev,score", *rows]), name)

    files = table("old.csv", 0.101, 0.102, 0.103), table("new.csv", 0.1, 0.301, 0.31)
    result = gemmprof.compare(*files, fail_if_slower=5)
    assert result.failed and [c.candidate_s for c in result.comparisons] == [0.301]
    gemmprof.load(files[0], output="out.csv")
    run = gemmprof.load("out.csv").runs[1]
    assert run.params == {"tile": 16} and run.observed["trial"] == 1


def test_no_measured_row_is_left_out_in_silence():
    result = load("kernel,N,time_s / a,8,1 / # a note / #b,8,2 / Total,,3 / c,8,")
    assert [run.kernel for run in result.runs] == ["a", "c"]
    assert "the first on line 4" in said(result) and "line 6: c has no time" in said(result)
    with pytest.raises(InputError, match="line 3: another table begins"):
        load("kernel,M,N,time_s / a,8,8,1 / kernel,M,N,time_ms / a,8,8,1")


@pytest.mark.parametrize(
    "given", [{"N": 16}, {"M": 8}, {"K": 8}, {"batch": 3}, {"dtype": "float64"}], ids=str
)
def test_a_flag_that_contradicts_a_file_is_an_error(given):
    write("kernel,M,N,K,batch,dtype,time_s / a,2,8,4,2,fp16,1")
    gemmprof.load("table.csv", N=8, dtype="half", output="saved.json")
    for name in ("table.csv", "saved.json"):
        with pytest.raises(InputError, match=f"contradicts --{next(iter(given))}"):
            gemmprof.load(name, **given)
    with pytest.raises(InputError, match="contradicts"):
        gemmprof.compare("table.csv", "saved.json", **given)
    assert saved_runs("table.csv", given, among=["table.csv", "tiled"])


def test_flags_fill_in_what_a_table_lacks():
    assert one("kernel,N,time_s / a,8,1", K=2, batch=3).problem == Problem(8, 8, 2, 3)
    assert one("threads,time_s / 2,1", N=8).label == "table"


@pytest.mark.parametrize(
    ("titles", "missing", "columns"),
    [
        ("what,N,time_ms", "the kernel", "kernel=what"),
        ("kernel,order,time_ms", "the size, N", {"N": "order"}),
        ("kernel,N,cost", "the time", ["time=cost:ms"]),
        ("kernel,N,cost", "the time", "time=Cost,unit=ms"),
        ("ядро,размер,час", "the time", "kernel=ядро, N=размер, time=час:ms"),
    ],
)
def test_a_missing_column_is_named_and_can_be_mapped(titles, missing, columns):
    with pytest.raises(InputError, match=rf"(?s)no column for {missing}.*--columns"):
        load(f"{titles} / a,8,2")
    run = one(f"{titles} / a,8,2", columns=columns)
    assert (run.kernel, run.problem.N, run.time.median_s) == ("a", 8, 0.002)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ("tim=cost", "Did you mean"),
        ("cost", "ROLE=COLUMN"),
        ("time=cots", "cots"),
        ("time=cost:h", "unit"),
    ],
)
def test_bad_mappings(columns, words):
    with pytest.raises(InputError, match=words):
        load("kernel,N,cost / a,8,2", columns=columns)


@pytest.mark.parametrize("name", ["import", "compare"])
def test_columns_on_the_command_line(name):
    path = write("kernel,order,cost / a,8,2")
    flags = ["--columns", "N=order", "--columns", "time=cost:us", "--json"]
    done = CliRunner().invoke(command, [name, path, path, *flags], catch_exceptions=False)
    assert json.loads(done.stdout)["runs"][0]["time"]["median_s"] == 2e-6


def test_any_column_can_name_the_gpu():
    assert one("kernel,N,ms,card / a,8,2,H100", columns="gpu=card").machine.gpu.name == "H100"


def test_markdown_and_json_tables():
    rows = json.dumps([{"name": "a", "n": 8, "ms": 2}])
    for text in ("| Name | **N** | ms | / |:--|--:|---| / | a | 8 | 2 |", rows):
        assert (one(text).problem.N, one(text).time.median_s) == (8, 0.002)


def test_workbooks():
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes on the runs"])
    for title, time in (("before", 1.234), ("after", 0.5)):
        sheet = book.create_sheet(title)
        for row in (["Results"], [], [None, "Kernel", "N", "Time\n(ms)"], [None, "a, b", 8, time]):
            sheet.append(row)
    book.save("book.xlsx")
    result = gemmprof.load("book.xlsx")
    assert [(run.label, run.time.median_s) for run in result.runs] == [
        ("a, b sheet=before", 0.001234),
        ("a, b sheet=after", 0.0005),
    ]
    assert "A sheet is left out" in said(result)
    Path("cut.xlsx").write_bytes(Path("book.xlsx").read_bytes()[:2000])
    with pytest.raises(InputError, match="not a readable"):
        gemmprof.load("cut.xlsx")


def test_runs_of_like_rows_can_be_changed_apart():
    first, second = load("kernel,N,B1,time_s / a,8,2,1 / a,8,2,2").runs
    first.params["tag"], first.machine.host, first.verification.passed = 1, "here", True
    first.warnings.clear()
    assert (second.params, second.machine.host, second.verification.passed) == (
        {"B1": 2},
        None,
        None,
    )
    assert second.warnings and type(second) is gemmprof.Run


def test_a_long_table_is_small_in_memory_and_is_exported_whole():
    rows = 1200
    write(" / ".join(["kernel,N,time_s", *(f"é{n % 5},64,{n + 1}" for n in range(rows))]))
    ordinary = gemmprof.load("table.csv")
    tracemalloc.start()
    result = read_and_export(["table.csv"], None, {}, shared=True)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 700 * rows
    assert result.to_json().isascii() and json.loads(result.to_json()) == ordinary.to_dict()
    assert len(result.save("out.csv").read_text("utf-8").splitlines()) == rows + 1


@given(
    st.tuples(*[st.integers(1, 9999)] * 3),
    st.floats(1e-3, 1e3),
    st.sampled_from([1, 1e-3, 1e-6, 1e-9]),
    st.permutations(range(6)),
)
def test_a_speed_settles_any_unit(tmp_path_factory, sizes, seconds, scale, order):
    M, N, K = sizes
    rows = [
        ["kernel", "M", "N", "K", "time", "gflops"],
        ["a", M, N, K, seconds / scale, f"{2 * M * N * K / seconds / 1e9:.3g}"],
    ]
    path = tmp_path_factory.getbasetemp() / "units.csv"
    path.write_text("".join(",".join(str(row[n]) for n in order) + "\n" for row in rows))
    (run,) = gemmprof.load(path).runs
    assert run.time.median_s == pytest.approx(seconds) and run.problem == Problem(M, N, K)


def test_parameters_of_any_name_come_back_from_an_export(make_run):
    params = {"power": 2, "method": "a", "precision": "half", "seed": 3, "k": 4, "ok": False}
    gemmprof.Runs(runs=[make_run(params=params)]).save("own.csv")
    (run,) = gemmprof.load("own.csv").runs
    assert (run.params, run.status) == (params, "ok") and not run.warnings


def test_counters_come_back_from_an_export_with_their_limits(make_run):
    counters = {
        "cycles": gemmprof.Counter(10, "hardware", running=0.5, levels="kernel"),
        "instructions": gemmprof.Counter(90, "hardware", levels="user"),
        "power/energy-pkg/": gemmprof.Counter(1.5, "hardware", scope="process", unit="joules"),
    }
    gemmprof.Runs(runs=[make_run(counters=counters)]).save("own.csv")
    (run,) = gemmprof.load("own.csv").runs
    assert run.counters.pop("IPC").value is None and run.counters == counters


@pytest.mark.parametrize("title", ["within_tol", "WithinTolerance", "is_close", "equal", "agrees"])
@pytest.mark.parametrize(("right", "wrong"), [("True", "False"), ("1", "0")])
def test_more_words_for_a_verdict(title, right, wrong):
    runs = load(f"kernel,N,ms,{title} / a,64,2,{right} / b,64,1,{wrong}").runs
    assert [(run.status, run.params) for run in runs] == [("ok", {}), ("wrong", {})]


@pytest.mark.parametrize(("title", "is_in_doubt"), [("fine", True), ("use_tma", False)])
def test_a_column_of_truths_with_an_unknown_title(title, is_in_doubt):
    result = load(f"kernel,N,ms,{title} / a,64,2,True / b,64,1,False")
    assert (f"verified={title}" in said(result)) == is_in_doubt
    assert result.runs[1].params == {title: False}


def test_a_verdict_is_of_the_kernels_that_have_its_word():
    runs = load("N,cpu_ms,gpu_naive_ms,gpu_tiled_ms,naive_ok,tiled_correct / 64,9,2,1,1,0").runs
    assert [run.verification.passed for run in runs] == [None, True, False]


def test_what_a_failed_row_has_in_place_of_a_time():
    assert one("kernel,N,ms,status / a,64,>60,TIMEOUT").status == "timeout"
    assert one("kernel,N,ms / a,64,CUDA error: gemm(handle, m, n, k)").status == "crashed"
    assert (run := one("kernel,N,ms / a,64,-1.000")).status == "invalid" and not run.time


def test_a_list_of_times_is_samples():
    rows = [{"name": "a", "size": 64, "times_ms": [1, 2, 4]}]
    runs = gemmprof.load(write(json.dumps(rows), "rows.json")).runs
    assert [run.time.median_s for run in runs] == [0.001, 0.002, 0.004]


def test_cycles_are_no_setting_and_the_choice_of_a_time_is_said():
    result = load("kernel,N,sim_ms,sim_cycles,wall_ms / a,64,1,100,2 / a,64,1,101,2")
    assert not result.runs[0].params and "wall_ms, not sim_ms" in said(result)


def test_a_boxed_table_has_no_empty_cells():
    rule = "+---+---+---+"
    text = f"{rule} / | N | kernel | ms | / {rule} / | 64 | a | 2 | / | 64 | b | 1 | / {rule}"
    assert "empty cells" not in said(load(text))


def test_a_report_gives_no_limit_to_a_file_that_is_above_this_machines_peak():
    report = gemmprof.report(write("kernel,N,ms / a,4096,2 / b,4096,9000"), format="md")
    assert [one.limit for one in report.verdicts] == [None, None]
    assert "faster than the peak" in report.text


@pytest.mark.parametrize("title", ["matches_cpu", "gpu vs cpu ok", "correct_vs_cpu"])
def test_the_reference_is_not_the_one_that_failed(title):
    runs = load(f"N,cpu_ms,gpu_ms,{title} / 64,9,2,False").runs
    assert [run.status for run in runs] == ["ok", "wrong"]


@pytest.mark.parametrize(("cell", "gpu"), [("Tesla T4", "Tesla T4"), ("cuda:0", None)])
def test_a_column_of_devices(cell, gpu):
    run = one(f"kernel,N,ms,device / a,64,2,{cell}")
    assert (run.machine.gpu and run.machine.gpu.name, "device" in run.params) == (gpu, not gpu)


@pytest.mark.parametrize("title", ["State", "job", "exit_status"])
@pytest.mark.parametrize("word", ["FAILED", "OUT_OF_MEMORY", "CANCELLED", "timeout"])
def test_a_word_of_failure_counts_under_any_title(title, word):
    done, failed = load(f"kernel,N,ms,{title} / a,64,2,COMPLETED / b,64,1,{word}").runs
    assert done.gflops and failed.status != "ok" and not failed.time


@pytest.mark.parametrize("title", ["avg_ms", "mean_time_ms", "time_per_iter_ms"])
def test_the_time_of_a_call_is_preferred_to_a_plain_time(title):
    result = load(f"kernel,N,elapsed_s,{title} / a,64,2.1,210")
    assert result.runs[0].time.median_s == 0.21 and "not elapsed_s" in said(result)


@pytest.mark.parametrize(
    ("text", "have_speeds"),
    [
        ("op,N,ms / matmul,64,1 / transpose,64,1", [True, False]),
        ("op,N,ms / naive,64,1 / transpose,64,1 / softmax,64,1", [True, True, False]),
        ("kernel,N,ms / h2d_pinned,64,1 / relu_gemm,64,1 / tiled_relu,64,1", [False, True, True]),
    ],
)
def test_other_work_gets_no_speed(text, have_speeds):
    assert [bool(run.gflops) for run in load(text).runs] == have_speeds


def test_sizes_under_other_titles():
    assert one("kernel,rows_A,cols_A,cols_B,ms / a,8,32,16,1").problem == Problem(8, 16, 32)
    assert "batch=B" in said(load("kernel,B,M,N,K,ms / bmm,32,8,8,8,1"))
    assert "K=inner_dim" in said(load("kernel,N,inner_dim,ms / a,8,32,1"))


def test_nvidia_smi_in_a_log_is_no_table():
    box = "| NVIDIA-SMI 525 | / |---+---| / | GPU Name | Perf | / | 0 | 44 | / +---+---+"
    assert one(f"{box} / running / N,ms / 64,2").time.median_s == 0.002


def test_perfs_output_in_a_comment():
    lines = ["Performance counter stats for './a':", "", "1,000 cycles", "2.5 seconds time elapsed"]
    run = one(" / ".join(f"##  {line}" for line in lines))
    assert (run.counter("cycles"), run.time.median_s) == (1000, 2.5)


def test_a_kernel_beside_cublas_is_not_taken_for_a_cpus():
    rows = " / ".join(f"{name},{N},1" for name in ("naive", "cublas") for N in (64, 128))
    drawn = gemmprof.plot(write(f"kernel,N,ms / {rows}")).figures
    assert "share" in drawn and "crossover" not in drawn


def test_sizes_of_an_unknown_operation_do_not_compete():
    runs = load("op,N,ms / softmax,64,1 / softmax,128,4").runs
    assert [(best.params["N"], best.of) for best in best_settings(runs)] == [(64, 1), (128, 1)]


def test_a_speed_gives_a_time_that_was_rounded_too_far():
    assert one("kernel,N,ms,gflops / a,128,0.01,290.0").gflops == pytest.approx(290)
    assert one("kernel,N,ms,gflops / a,128,0.0145,280").time.median_s == pytest.approx(1.45e-5)
    assert "few digits" in said(load("kernel,N,ms / a,128,0.01"))


@pytest.mark.parametrize(
    ("titles", "cells", "status"),
    [
        ("status", "cudaErrorInvalidConfiguration", "crashed"),
        ("status", "too many resources requested for launch", "crashed"),
        ("tests_passed", "3/10", "wrong"),
        ("tests_passed", "10/10", "ok"),
        ("passed,total", "3,10", "wrong"),
        ("passed,total", "10,10", "ok"),
        ("passed,num_tests", "1,10", "wrong"),
        ("correct", "Yes (max error 1e-4)", "ok"),
        ("correct", "no (max error 3)", "wrong"),
        ("status,notes", "ok,fallback when OOM", "ok"),
    ],
)
def test_verdicts_with_more_to_say(titles, cells, status):
    assert one(f"kernel,N,ms,{titles} / a,64,2,{cells}").status == status


def test_a_time_that_is_only_a_bound_is_a_timeout():
    runs = load("N,naive_s,tiled_s / 64,>60,2").runs
    assert [run.status for run in runs] == ["timeout", "ok"]


def test_whole_numbers_among_kernels_columns_are_a_setting():
    runs = load("N,chunk,static,dynamic / 64,8,30.1,28.5", columns="unit=ms").runs
    assert [run.label for run in runs] == ["static chunk=8", "dynamic chunk=8"]


def test_the_remedy_for_a_missing_kernel_works_at_once():
    text = "N,ms,warm,mask,mode / 64,2,True,0xf,x"
    with pytest.raises(InputError) as error:
        load(text)
    assert "param=mask,param=mode" in error.value.remedy
    assert one(text, columns="param=mask,param=mode").gflops


def test_a_row_with_a_doubtful_note_still_settles_the_unit():
    run = one("kernel,N,time,gflops,status,notes / a,1024,105.2,20.4,ok,fallback when OOM")
    assert run.time.median_s == pytest.approx(0.1052)


def test_compile_time_may_describe_a_kernel():
    runs = load("N,Naive (ms),Compile-Time Tiled (ms),Compile time (ms) / 64,2,1,900").runs
    assert [run.kernel for run in runs] == ["Naive", "Compile-Time Tiled"]
