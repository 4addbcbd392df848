"""A gate passes only when every point is right and a slowdown is ruled out."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gemmprof
from gemmprof.core.run import Runs, Verification
from gemmprof.measure import tasks
from gemmprof.measure.race import Entrant
from gemmprof.study import heats
from gemmprof.worker.process import Worker

QUICK = {"reps": 6, "counters": "none", "threads": 1}
ANY_SPEED = 1e9


def ended(run, status):
    passed = False if status in ("wrong", "invalid") else None
    threads = run.threads if passed is False else None
    return replace(
        run, status=status, time=None, gflops=None, threads=threads, error="the cause",
        verification=Verification(passed),
    )  # fmt: skip


def gate(old, new, limit=5):
    return gemmprof.compare(Runs(runs=old), Runs(runs=new), fail_if_slower=limit)


def table(name, *times):
    Path(name).write_text("kernel,N,time_s\n" + "".join(f"tiled,1024,{t}\n" for t in times))
    return name


@pytest.fixture
def study(make_run):
    return [make_run(N=N, samples=[1.0, 1.001] * 5) for N in (8, 16)]


@pytest.mark.parametrize("folders", [("", ""), ("old/", "new/")])
@pytest.mark.parametrize("status", ["wrong", "invalid", "crashed", "timeout", "skipped", "missing"])
def test_a_point_that_is_lost_fails_and_is_named(study, status, folders):
    old, new = ([replace(run, kernel=f"{at}own.py:f") for run in study] for at in folders)
    assert gate(old, new).gate == "passed"
    result = gate(old, new[:1] if status == "missing" else [new[0], ended(new[1], status)])
    assert result.failed and len(result.comparisons) == 1 and "N=16" in result.gate
    assert [one.status for one in result.failures] == [status]


def test_new_failures_count_and_old_ones_do_not(study, make_run):
    right, wrong = make_run(N=32), ended(make_run(N=32), "wrong")
    assert gate(study, [*study, wrong]).failed
    assert gate([*study, ended(right, "skipped")], [*study, wrong]).failed
    for new, words in ((wrong, "failed before too"), (right, "no baseline")):
        result = gate([*study, wrong], [*study, new])
        assert result.gate == "passed" and words in " ".join(result.warnings)
    assert gate([wrong], [right]).failed and gate([right], [ended(right, "skipped")]).failed
    assert "missing" in gate(study[:1], study[1:]).gate


def test_another_kernels_best_run_hides_no_wrong_one(study):
    new = [replace(run, kernel="other", params={"B1": 8}) for run in study]
    assert gate(study, new).gate == "passed"
    assert gate(study, [*new, ended(replace(new[0], params={"B1": 4}), "wrong")]).failed


def test_a_kernel_against_a_study_answers_for_its_own_points(fixtures, make_run):
    stored = Runs(runs=[make_run("numpy", 8), make_run("tiled", 8)])
    crashing = f"{fixtures}/misbehaving.py:raises"
    result = gemmprof.compare(stored, "numpy", crashing, fail_if_slower=ANY_SPEED, **QUICK)
    assert len(result.comparisons) == 1 and [one.status for one in result.failures] == ["crashed"]


def test_repeated_rows_are_samples(cli):
    files = table("old.csv", 0.1, 0.1, 0.1), table("new.csv", 0.1, 0.3, 0.31)
    (found,) = gemmprof.compare(*files).comparisons
    assert (found.verdict, found.conclusive, found.candidate_s) == ("same", False, 0.3)
    screen = cli("compare", *files, "--fail-if-slower", "5%", "-o", "out.csv", status=1).stdout
    assert "inconclusive" in screen.splitlines()[1] and "more samples" in screen
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert row["conclusive"] == "False" and float(row["ci95_low"]) == found.ci95[0]
    lost = gemmprof.compare(files[0], table("lost.csv", 0.1, "timeout", 0.1), fail_if_slower=5)
    assert "timed out" in lost.gate


def test_runs_with_other_settings_are_not_repeats(study):
    both = [study[0], replace(study[0], settings={"cold": True})]
    assert len(gate(both, both).comparisons) == 2 and "missing" in gate(both, both[:1]).gate


@pytest.mark.parametrize(
    ("time", "words"), [(1.01, "passed"), (1.04, "inconclusive"), (1.1, "slower by more")]
)
def test_a_tables_one_time_is_taken_to_be_nearly_right(time, words):
    result = gemmprof.compare(table("old.csv", 1), table("new.csv", time), fail_if_slower=5)
    assert words in result.gate and "Repeat its row" in " ".join(result.warnings)


def test_one_sample_passes_no_gate(make_run):
    result = gate([make_run(samples=[1.0])], [make_run()], ANY_SPEED)
    assert result.failed and "--reps" in result.comparisons[0].doubt


def test_a_limit_that_separate_runs_cannot_settle_has_its_remedy(study):
    assert "--kernel twice" in gate(study, study, 1).comparisons[0].doubt


def test_a_busy_machine_withholds_the_ratio(cli, study):
    study[0].save("old.json")
    Runs(runs=[replace(study[0], threads=2, cpu_wait=0.4)]).save("new.csv")
    result = gemmprof.compare("old.json", "new.csv", fail_if_slower=ANY_SPEED)
    (found,) = result.comparisons
    assert (found.speedup, found.ci95, found.verdict) == (None, None, "same") and result.failed
    screen = cli("compare", "old.json", "new.csv").stdout
    assert all(words in screen for words in ("withheld", "inconclusive", "busy", "1 and 2"))


@pytest.fixture
def raced(monkeypatch, make_run):
    """A gate of 5% on made-up heats in two processes, each given by its candidate's time."""

    def run(*times, waits=(), **settings):
        starts = enumerate(times)

        def race(cases, survive):
            number, time = next(starts)
            new = make_run("b", cpu_wait=0.5 if number in waits else 0)
            rounds = list(np.linspace(0.995, 1.005, 20) * (time or 1))
            entrant = Entrant(new, rounds, 1) if time else Entrant(ended(new, "wrong"), [], 1)
            return [Entrant(make_run("a"), [1.0] * 20, 0), entrant]

        monkeypatch.setattr(heats, "race", race)
        result = gemmprof.compare("naive", "tiled", fail_if_slower=5, **settings)
        assert next(starts, None) is None
        return result

    return run


def test_an_open_gate_is_raced_again(raced):
    assert raced(1.0).gate == raced(1.03, 0.98).gate == "passed"
    assert "slower by more" in raced(1.08, 1.09).gate and "wrong" in raced(1.03, None).gate
    assert raced(2.0, 1.0, waits=[0]).gate == "passed"
    (found,) = raced(*[1.05] * heats.MOST_HEATS).comparisons
    assert "100 rounds" in found.method and "one file" in found.doubt
    assert "leave out --reps" in raced(1.03, reps=20).comparisons[0].doubt


@pytest.mark.parametrize(("factor", "passes"), [(1, range(95, 101)), (1.08, range(3))])
def test_error_rates_of_a_gate_between_two_files(monkeypatch, make_run, factor, passes):
    generator, run = np.random.default_rng(0), make_run()

    def race(cases, survive):
        old, new = generator.lognormal(0, 0.01, (2, 20))
        placement = generator.lognormal(0, 0.02)
        return [Entrant(run, list(old), 0), Entrant(run, list(new * placement * factor), 1)]

    monkeypatch.setattr(heats, "race", race)
    gates = [gemmprof.compare("naive", "tiled", fail_if_slower=5).gate for _ in range(100)]
    assert gates.count("passed") in passes


def test_several_sizes_and_a_crash_at_one(cli):
    Path("own.py").write_text(
        "import ctypes\ndef f(A, B):\n    return A @ B\n"
        "def g(A, B):\n    return ctypes.string_at(1) if len(A) == 24 else A @ B\n"
    )
    flags = ("--N", "12..24:x2", "--reps", 6, "--counters", "none", "--threads", 1, "--json")
    result = cli("compare", "--kernel", "numpy,own.py:g,own.py:f", *flags, status=1)
    compared = [(one["candidate"][-1], one["problem"][:4]) for one in result["comparisons"]]
    assert compared == [("g", "N=12"), ("f", "N=12"), ("f", "N=24")]
    (failure,) = result["failures"]
    assert failure["status"] == "crashed" and "SIGSEGV" in failure["detail"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"N": "8,0"}, "N"), ({"N": 8, "shapes": "llm"}, "both"), ({"N": "1..5000"}, "limit")],
)
def test_bad_sizes_are_refused_before_any_work(monkeypatch, options, words):
    monkeypatch.setattr(heats, "race", None)
    with pytest.raises(gemmprof.InputError, match=words):
        gemmprof.compare("naive", "tiled", **options)


def spoil(monkeypatch, change):
    """Pass what the worker returns through `change`, with the task and its first argument."""
    call = Worker.call

    def changed(self, task, *args, **options):
        return change(task, args and args[0], call(self, task, *args, **options))

    monkeypatch.setattr(Worker, "call", changed)


def test_a_kernel_that_fails_while_it_is_timed_gets_no_more_turns(monkeypatch):
    turns = []

    def change(task, key, value):
        if task is tasks.take_turn:
            turns.append(key)
            return (None, *value[1:]) if key == 1 and turns.count(1) == 2 else value
        return ended(value, "invalid") if task is tasks.finish and key == 1 else value

    spoil(monkeypatch, change)
    result = gemmprof.compare("numpy", "numpy", "numpy", shapes="8x4x2", **QUICK)
    assert [turns.count(key) for key in range(3)] == [6, 2, 6] and result.failed
    assert len(result.comparisons) == 1 and "invalid timing" in result.failures[0].detail


def test_tune_drops_invalid_settings_and_gives_no_speed_up_when_busy(monkeypatch):
    def change(task, key, value):
        if task is tasks.screen:
            seconds = {1: 1e-9, 2: 1.0, 3: 1.1, 4: 1.2}[value.params["step"]]
            return replace(value, status="invalid" if seconds < 1 else "ok", seconds=seconds)
        if task is tasks.finish and value.params["step"] == 2:
            return ended(value, "invalid")
        if task is tasks.finish:
            return replace(value, cpu_wait=0.5 if value.params["step"] == 3 else 0)
        return value

    spoil(monkeypatch, change)
    Path("own.py").write_text("def f(A, B, step=4):\n    return A @ B\n")
    result = gemmprof.tune("own.py:f", 8, budget=600, params={"step": "1..4"}, reps=2, threads=1)
    statuses = {one.params["step"]: one.status for one in result.candidates}
    assert statuses == {1: "invalid", 2: "invalid", 3: "ok", 4: "ok"}
    assert {run.params["step"] for run in result.finalists} == {3, 4}
    assert result.speedup is None and "busy" in result.warnings[0]


@pytest.mark.parametrize(
    ("column", "good", "bad"), [("correct", "True", "False"), ("Result", "PASS", "FAIL")]
)
def test_a_column_of_verdicts_counts_by_any_usual_name(column, good, bad):
    for name, verdict in (("old.csv", good), ("new.csv", bad)):
        Path(name).write_text(f"kernel,N,time_s,{column}\nmine,8,1,{verdict}\n")
    assert "wrong" in gemmprof.compare("old.csv", "new.csv", fail_if_slower=10).gate


def test_points_that_are_not_compared_are_counted():
    for name in ("old", "new"):
        Path(f"{name}.csv").write_text(f"kernel,N,B1,time_s\n{name},8,2,1\n{name},8,4,2\n")
    assert "out 1 point of new.csv" in " ".join(gemmprof.compare("old.csv", "new.csv").warnings)


def test_a_study_that_is_not_there_is_not_taken_for_a_kernel():
    with pytest.raises(gemmprof.InputError, match="no study, file or kernel named 'new_study'"):
        gemmprof.compare(table("old.csv", 1), "new_study")


def test_a_repeated_row_without_a_time_is_named():
    result = gemmprof.compare(table("old.csv", 1, 1), table("new.csv", 1, "nan", 1))
    assert "new.csv, line 3: tiled has no time." in result.warnings


def test_a_column_with_one_value_in_each_file_keeps_no_points_apart():
    for commit, slower in (("old", 12), ("new", 36)):
        rows = f"{commit},t,512,16,10\n{commit},t,512,32,{slower}\n"
        Path(f"{commit}.csv").write_text("commit,kernel,N,tile,time_ms\n" + rows)
    result = gemmprof.compare("old.csv", "new.csv", fail_if_slower=10)
    assert [one.speedup for one in result.comparisons] == pytest.approx([1, 1 / 3])
    assert not result.failures and "Runs that differ in commit are compared." in result.warnings


@pytest.mark.parametrize(("error", "is_failure"), [(9e-5, False), (37.5, True)])
def test_a_tables_error_may_not_grow_by_much(error, is_failure):
    for name, value in (("old.csv", 2e-5), ("new.csv", error)):
        Path(name).write_text(f"kernel,N,time_ms,max_abs_err\na,512,10,{value}\n")
    assert gemmprof.compare("old.csv", "new.csv", fail_if_slower=10).failed == is_failure


@pytest.mark.parametrize(
    ("old", "new", "is_failure"),
    [("0,1e3", "1e-6,1e3", False), ("0,1e3", "512,1e3", True), ("5e-4,1e-3", "2e-2,1e-3", True)],
)
def test_an_error_beside_none_and_beside_a_tolerance(old, new, is_failure):
    for name, cells in (("old.csv", old), ("new.csv", new)):
        Path(name).write_text(f"kernel,N,time_ms,max_err,tolerance\na,512,10,{cells}\n")
    assert gemmprof.compare("old.csv", "new.csv", fail_if_slower=10).failed == is_failure


def test_a_status_that_is_not_understood_does_not_pass():
    for name, row in (("old.csv", "10,ok"), ("new.csv", "1,gave up")):
        Path(name).write_text(f"kernel,N,time_ms,status\na,512,{row}\n")
    result = gemmprof.compare("old.csv", "new.csv", fail_if_slower=10)
    assert result.failed and result.failures[0].status == "in-doubt"
