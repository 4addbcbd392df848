"""What release 4e3f7a1 offered keeps working: names, arguments, flags, fields and stored files."""

import json
import os
import runpy
import shutil
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import msgspec
import pytest

import gemmprof
from gemmprof.core.machine import Machine
from gemmprof.core.reference import refer
from gemmprof.core.storage import digest
from gemmprof.hardware import cpu
from gemmprof.loading.fingerprint import REWRITTEN, fingerprint

FOLDER = Path(__file__).parents[1] / "fixtures/released"
RELEASED = json.loads((FOLDER / "4e3f7a1.json").read_text())


@pytest.fixture(scope="module")
def today():
    return runpy.run_path(FOLDER / "surface.py")["surface"]()


def takes_the_same_calls(old, new):
    """Positions and names stay, nothing loses its default, and whatever is new has one."""
    positional = [name.rstrip("=") for name in old[: old.index("*")]]
    kept = all(name in new or f"{name}=" in new for name in old)
    added_have_defaults = all(name in old or name.endswith("=") for name in new)
    in_place = [name.rstrip("=") for name in new[: len(positional)]] == positional
    return kept and added_have_defaults and in_place


@pytest.mark.parametrize("part", ["names", "modules"])
def test_names_and_arguments(today, part):
    for home, names in RELEASED[part].items():
        for name, old in names.items():
            if name not in today[part][home]:  # it may be defined elsewhere, and imported
                assert attrgetter(name)(import_module(home if "." in home else "gemmprof"))
            new = today[part][home].get(name)
            assert not (old and new) or takes_the_same_calls(old, new), f"{home}: {name}"


@pytest.mark.parametrize("part", ["flags", "documents"])
def test_flags_and_json_fields(today, part):
    for name, old in RELEASED[part].items():
        assert set(old) <= set(today[part][name]), name


@pytest.mark.parametrize("name", ["Settings", "Problem", "Param", "Counter"])
def test_fields_keep_their_positions(today, name):
    old = RELEASED["fields"][name]
    assert today["fields"][name][: len(old)] == old


def test_results_of_built_in_kernels_are_still_theirs():
    """A kernel counts as rewritten only when its code really changes."""
    for name, released in RELEASED["fingerprints"].items():
        assert (fingerprint(refer(name)) == released) != (released in REWRITTEN), name


def as_if_measured_here(study):
    (shard,) = Path(study).glob("*.jsonl")
    runs = [json.loads(line) for line in shard.read_text().splitlines()]
    for run in runs:
        run["machine"]["cpu"] = msgspec.to_builtins(cpu.describe())
    shard.write_text("".join(json.dumps(run) + "\n" for run in runs))


def test_a_released_study_resumes():
    shutil.copy(FOLDER / "own.py", ".")
    shutil.copytree(FOLDER / "study", "study")
    as_if_measured_here("study")
    options = {"params": {"step": [4, 8]}, "reps": 2, "counters": "none", "threads": 1}
    study = gemmprof.sweep(["own.py:product", "tiled", "numpy"], [16, 24, 8], "study", **options)
    assert (study.resumed, [run.status for run in study.runs]) == (8, ["ok"] * 12)
    assert not study.warnings


def test_a_released_study_of_a_rewritten_kernel_resumes_and_says_so():
    shutil.copytree(FOLDER / "study_of_packed", "study")
    as_if_measured_here("study")
    study = gemmprof.sweep("packed", [16, 8], "study", reps=2, counters="none", threads=1)
    assert study.resumed == 1 and "an earlier release's code" in study.warnings[0]


def test_a_released_study_of_a_package_resumes_and_says_what_it_cannot_know():
    shutil.copytree(FOLDER / "package", ".", dirs_exist_ok=True)
    as_if_measured_here("study")
    study = gemmprof.sweep("gemm.py:f", 16, "study", reps=2, counters="none", threads=1)
    assert study.resumed == 1 and "do not record all the files" in study.warnings[0]


@pytest.mark.parametrize(
    ("kernel", "stored"),
    [("own.py:product", "own"), ("gemm.py:f", "package"), ("tiled", "tiled"), ("packed", "packed")],
)
def test_released_tuned_settings_apply(kernel, stored):
    shutil.copy(FOLDER / "own.py", ".")
    shutil.copytree(FOLDER / "package", ".", dirs_exist_ok=True)
    tuning = json.loads((FOLDER / f"tuned_{stored}.json").read_text())
    file, _, function = kernel.partition(":")
    name = [str(Path(file).resolve()), function] if function else kernel
    stem = digest([Machine(cpu=cpu.describe()).id, name, tuning["run"]["problem"]])
    folder = Path(os.environ["GEMMPROF_DATA_DIR"], "tuned")
    folder.mkdir(parents=True)
    (folder / f"{stem}-{digest([1, None])}.json").write_text(json.dumps(tuning))
    run = gemmprof.perf(kernel, 16, tuned=True, reps=1, counters="none", baseline=False)
    assert run.tuned and run.gflops and run.params == tuning["params"]
