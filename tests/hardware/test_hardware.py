import csv

import pytest

import gemmprof
from gemmprof.hardware import cpu, occupancy


def test_every_row_of_the_reference(samples):
    with open(samples / "occupancy/reference.csv") as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        launch = (row["cc"], *(int(row[name]) for name in ("threads", "registers", "shared_bytes")))
        assert min(occupancy.block_limits(*launch).values()) == int(row["blocks_per_sm"]), row
        assert occupancy.percent(*launch) == pytest.approx(float(row["occupancy_pct"]), abs=1e-4)


def test_occupancy_from_numbers(cli):
    result = cli(
        "occupancy",
        "--gpu",
        "H100",
        "--block",
        256,
        "--registers",
        64,
        "--shared",
        "8K",
        "--grid",
        600,
        "--json",
    )
    assert (result["occupancy_pct"], result["blocks_per_sm"], result["limiters"]) == (
        50,
        4,
        ["registers"],
    )
    assert (result["changes"][0]["value"], round(result["waves"], 2)) == (48, 1.14)


@pytest.mark.parametrize(
    "bad", [{"cc": "1.3"}, {"block": 2048}, {"registers": 300}, {"shared": -1}]
)
def test_impossible_launches(bad):
    with pytest.raises(gemmprof.InputError):
        gemmprof.occupancy(**{"cc": "9.0", "block": 256, "registers": 32} | bad)


def test_a_quota_limits_the_threads(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("150000 100000")
    (tmp_path / "memory.max").write_text("1000000")
    monkeypatch.setattr(cpu, "CGROUP", tmp_path)
    assert (cpu.usable(), cpu.available_memory()) == (1, 1_000_000)


def test_hidden_caches_are_said_to_be_assumed(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "SYSFS", tmp_path)
    assert cpu.describe().caches_assumed
    assert not {check.name: check.ok for check in gemmprof.doctor().checks}["cache sizes"]
    cpu.caches.cache_clear()


def test_a_handicapped_blas_is_named(cli):
    if cpu.instruction_set() not in ("avx2", "avx512"):
        pytest.skip("this is not a recent x86 CPU")
    assert "Unset OPENBLAS_CORETYPE" in cli("doctor", env={"OPENBLAS_CORETYPE": "Nehalem"}).stdout
