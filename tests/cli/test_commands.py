import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gemmprof.cli.main import COMMANDS, gemmprof

QUICK = ("--kernel", "numpy", "--N", 32, "--reps", 3, "--threads", 1)


def test_the_three_commands(cli, root):
    run = cli("perf", "--kernel", "tiled", "--N", 1024, "-o", "run.json", "--json")
    assert run["verification"]["passed"] and run["flops"] == 2 * 1024**3
    assert run["gflops"] == pytest.approx(run["flops"] / run["time"]["median_s"] / 1e9)
    assert (
        run["baseline"]["kernel"] == "numpy" and run["counters"]["fp-ops"]["value"] == run["flops"]
    )
    (graph,) = cli("cfg", root / "dumps/tile_demo_cfg.txt", "--json")["graphs"]
    assert [loop["depth"] for loop in graph["loops"]] == [1, 2, 3, 4, 5, 6]
    points = cli(
        "roofline",
        "run.json",
        "--kernel",
        "numpy",
        "--N",
        256,
        "--threads",
        1,
        "-o",
        "r.svg",
        "--json",
    )["points"]
    assert [point["source"] for point in points] == ["simulated", "modelled"]
    assert {"tile_demo_cfg.svg", "r.svg"} <= set(os.listdir())


@pytest.mark.parametrize(
    "page", ["tutorial", pytest.param("tutorial-gpu", marks=pytest.mark.needs("cuda"))]
)
@pytest.mark.slow
def test_the_tutorial(cli, root, page):
    """Its commands run, and each `explain` finds the rule that the text goes on to name."""
    shutil.copytree(root / "examples", "examples")
    text = (root / f"docs/{page}.md").read_text()
    steps = re.findall(r"^    gemmprof (.*)\n((?:(?!    gemmprof).*\n)*)", text, re.M)
    assert len(steps) >= 4
    for command, after in steps:
        done = cli(*shlex.split(command.replace("--N 1024", "--N 256")), "--reps", 6)
        for rule in re.findall(r"\*\*`([a-z-]+)`\*\*", after):
            assert rule in done.stdout, command


def test_every_flag_in_the_docs_exists(root):
    pages = [root / "README.md", *(root / "docs").glob("*.md")]
    lines = [
        m
        for page in pages
        for m in re.findall(r"(?:^    |`)gemmprof (\w+)([^`\n#]*)", page.read_text(), re.M)
    ]
    assert {name for name, _ in lines} == set(COMMANDS)
    for name, rest in lines:
        known = {
            flag
            for p in gemmprof.get_command(None, name).params
            for flag in (*p.opts, *p.secondary_opts)
        }
        assert set(re.findall(r"(?<= )--[\w-]+", rest.partition(" -- ")[0])) <= known | {
            "--help"
        }, rest


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("perf --kernel tiledd", "Did you mean 'tiled'"),
        ("perf --N 0", "1 or more"),
        ("perf --N 2000000", "of memory"),
        ("perf --kernel numpy --layout strided:999999999", "of memory in this layout"),
        ("perf --param B9=1", "Did you mean 'B1'"),
        ("perf --kernel absent.py:f", "no file"),
        ("perf --kernel notes.py -o notes.py", "is an input"),
        ("perf -o nowhere/run.json", "does not exist"),
        ("explain --fix new.py -o new.py", "the same file"),
        ("cfg notes.py", "notes.py"),
        ("prf", "Did you mean 'perf'"),
        ("report", "nothing to report"),
    ],
)
def test_bad_input(cli, words, message):
    Path("notes.py").write_text("# no dump\n")
    assert message in cli(*words.split(), "--json", status=2)["error"]
    assert os.listdir() == ["notes.py"]


def test_script_modes(cli):
    flags = ("--benchmark", "numpy_add", "--N", 32, "--B1", 0, "--B2", 8, "--reps", 3)
    assert re.search(
        r"^avg_time_sec=0\.\d{9}$", cli("perf", *flags, "--mode", "multi_run_timing").stdout, re.M
    )


def test_help_imports_nothing_heavy(cli):
    imported = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "click" in imported and not re.search(r" (numpy|numba|matplotlib|rich)\b", imported)


def test_completion(cli):
    env = {
        "_GEMMPROF_COMPLETE": "bash_complete",
        "COMP_WORDS": "gemmprof perf --kernel pa",
        "COMP_CWORD": "3",
    }
    assert cli(env=env).stdout.split() == ["plain,parallel", "plain,packed"]


@pytest.mark.slow
def test_no_home_no_utf8_one_cpu_and_an_odd_path(cli, root):
    Path("dossier été").mkdir()
    shutil.copy(root / "examples/mine.py", "dossier été/mon noyau.py")
    env = dict.fromkeys(("HOME", "GEMMPROF_CACHE_DIR", "XDG_CACHE_HOME"), "/proc/absent")
    env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    one = {min(os.sched_getaffinity(0))}
    flags = ("--kernel", "dossier été/mon noyau.py", "--kernel", "numpy", "--N", 24, "--reps", 3)
    done = cli("roofline", *flags, env=env, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert "1 thread" in done.stdout and "2 threads" not in done.stdout
    assert cli("cfg", root / "dumps/tile_demo_cfg.txt", env=env).stderr == ""


def test_a_corrupt_cache_is_measured_again(cli):
    cli("perf", *QUICK)
    being_written = shutil.ignore_patterns("*.partial")
    shutil.copytree(os.environ["GEMMPROF_CACHE_DIR"], "cache", ignore=being_written)
    for path in Path("cache").rglob("*.*"):
        path.write_bytes(path.read_bytes()[:50])
    assert cli(
        "perf", *QUICK[2:], "--json", env={"GEMMPROF_CACHE_DIR": str(Path("cache").resolve())}
    )["peak_share"]


def test_a_full_disk_is_a_clear_error(cli):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = cli(
        "occupancy", "--cc", "9.0", "--block", 64, "--registers", 32, status=2, preexec_fn=no_room
    )
    assert "Cannot write" in done.stderr and not os.listdir()


def test_a_closed_pipe_is_quiet():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run(
        [sys.executable, "-m", "gemmprof", "kernels"], stdout=write, stderr=subprocess.PIPE
    )
    os.close(write)
    assert done.stderr == b""


def test_ncu_errors_and_command(cli):
    line = cli("ncu", "--kernel", "cuda_naive", "--set", "full", "--print-command").stdout
    assert "--nvtx-include gemmprof@measure/" in line and "--set full" in line
    Path("ncu").write_text("#!/bin/sh\necho '==ERROR== ERR_NVGPUCTRPERM'\nexit 1\n")
    Path("ncu").chmod(0o755)
    done = cli("ncu", "--", "true", env={"GEMMPROF_NCU": "./ncu"}, status=3)
    assert "NVreg_RestrictProfilingToAdminUsers" in done.stderr
