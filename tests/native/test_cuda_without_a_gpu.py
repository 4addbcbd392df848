import shutil
from pathlib import Path

import pytest

import gemmprof

pytestmark = pytest.mark.needs("nvcc", "c++")


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.parametrize("name", ["dynamic", pytest.param("solve", marks=pytest.mark.slow)])
def test_occupancy_has_the_files_own_launch(fixtures, name):
    kernel = f"{fixtures}/native/launched.cu:{name}"
    found = gemmprof.occupancy(kernel, N=100, M=40, params={"TILE": 8})
    assert (found.kernel, found.threads, found.blocks, found.shared_bytes) == (
        "dynamic",
        64,
        65,
        512,
    )


def test_a_block_is_never_made_up(fixtures):
    with pytest.raises(gemmprof.InputError, match="--block"):
        gemmprof.occupancy(f"{fixtures}/native/bare.cuh:by_columns<32,16,4>")


def test_graphs_are_of_one_kernel_by_line_whatever_its_path(fixtures):
    (folder := Path("`touch gotcha` $(touch gotcha)")).mkdir()
    shutil.copy(fixtures / "native/bare.cuh", folder)
    for level in ("ptx", "sass"):
        (graph,) = gemmprof.cfg(kernel=f"{folder}/bare.cuh:strided", level=level).graphs
        assert graph.name == "strided" and graph.loops and "sum +=" in graph.source[34]
    assert not list(Path().rglob("gotcha"))
