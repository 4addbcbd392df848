"""What `auto` chooses on a GPU. Choosing needs none."""

import random

import pytest

from gemmprof import InputError, Problem
from gemmprof.hardware import current_gpu

pytest.importorskip("triton")

from gemmprof.kernels import model
from gemmprof.kernels.grid import blocks
from gemmprof.kernels.triton import auto, fp8, half

SMALL_GPU = current_gpu.GpuFacts(28, 8.6, 99 << 10, 3 << 20, 3.6e11)


@pytest.fixture(autouse=True)
def on_an_h100(monkeypatch):
    monkeypatch.setattr(current_gpu, "_facts", lambda *_: current_gpu.H100)


def choice(M, N, K, dtype="float32", by_columns="", batch=1, **given):
    return auto.plan(Problem(M, N, K, batch, dtype), by_columns, given)


@pytest.mark.parametrize(
    ("problem", "rung"),
    [
        ((4096, 4096, 4096), "triton_fp16x3"),
        ((48, 8192, 8192), "triton_tf32x3"),
        ((4096, 4096, 4096, "bfloat16"), "triton_half"),
        ((64, 64, 200_000, "float16"), "triton_split_k"),
        ((4096, 4096, 4096, "float64"), "triton_ozaki"),
        ((10**7, 1, 3, "float64"), "triton_split_k"),
        ((4096, 4096, 70_000, "float64"), "triton_split_k"),
        ((1, 8192, 8192, "int4"), "gemv_int4"),
        ((32, 32, 32, "float32", "", 500), "triton_grouped"),
    ],
)
def test_the_rung(problem, rung):
    assert choice(*problem)["rung"] == rung


@pytest.mark.parametrize("shape", [(56_344, 64, 472), (163_760, 72, 448), (32, 8192, 8192)])
def test_only_the_small_operand_is_split_ahead(shape):
    params = choice(*shape, by_columns="B")
    assert not params.get("ahead") or params["swap"] == (shape[0] < shape[1])


def test_accuracy_comes_before_speed():
    assert "x3" not in choice(50_000, 256, 24)["rung"]
    assert choice(4096, 4096, 4096, "fp8")["promote"] == 1
    problems = [Problem(4096, 4096, K, dtype="fp8") for K in (8192, 8320)]
    assert [fp8.plan(problem, "B", {})["promote"] for problem in problems] == [0, 1]


@pytest.mark.parametrize("gpu", [current_gpu.H100, SMALL_GPU], ids=["H100", "small"])
def test_every_shape_gets_a_tiling_that_fits(monkeypatch, gpu):
    monkeypatch.setattr(current_gpu, "_facts", lambda *_: gpu)
    generator = random.Random(0)
    for _ in range(80):
        M, N, K = (round(2 ** generator.uniform(0, 17)) for _ in "MNK")
        dtype = generator.choice(["float32", "float16", "float64", "tf32", "fp8"])
        params = choice(M, N, K, dtype, generator.choice(["", "B", "AB"]))
        rung, splits = params.pop("rung"), params.pop("splits", 1)
        listed = model.tilings(rung.replace("half", "split_k"), dtype)
        (tiling,) = (one for one in listed if one.params == params)
        assert tiling.shared_bytes <= gpu.shared_bytes
        assert splits <= blocks(K, model.tile_of(params)[2])
        assert gpu.capability == 9 or "x3" not in rung
        assert auto.function_of(rung).__gemmprof__.constraint(params) is True


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "fp8"])
@pytest.mark.parametrize("batch", [1, 50])
def test_its_own_parameters_give_the_same_choice(dtype, batch):
    """As they must for `--tuned`."""
    for shape in ((4096, 4096, 4096), (64, 64, 30_000), (100, 90, 20)):
        params = choice(*shape, dtype, "", batch)
        assert choice(*shape, dtype, "", batch, **params) == params


def test_given_parameters_hold():
    assert choice(4096, 4096, 4096, rung="triton_tf32x3")["rung"] == "triton_tf32x3"
    assert choice(512, 512, 512, "float16", block_size_m=128, splits=3)["block_size_m"] == 128
    with pytest.raises(InputError, match="with those values"):
        choice(512, 512, 512, "float16", block_size_m=48)
    plan, problem = half.triton_half.__gemmprof__.plan, Problem(8, 4096, 4096, dtype="float16")
    assert plan(problem, "", {})["block_size_n"] < 128 and "splits" not in plan(problem, "", {})
    assert plan(problem, "", {"block_size_m": 256, "block_size_n": 256}) == {}
