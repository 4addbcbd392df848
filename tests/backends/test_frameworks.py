"""PyTorch and JAX on the CPU, and recognising stacks with no GPU."""

import os
import shutil
from pathlib import Path

import pytest

import gemmprof
from gemmprof.core.reference import refer
from gemmprof.core.settings import Case
from gemmprof.hardware import cpu
from gemmprof.measure import tasks
from gemmprof.worker.process import run_task

OBLONG = {"N": 12, "M": 9, "K": 10}
torch, jax = pytest.mark.needs("torch"), pytest.mark.needs("jax")


@torch
@pytest.mark.xdist_group("torch")
@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ("Model", {}),
        ("Model(1).forward", {"layout": "F"}),
        ("Function", {"dtype": "bfloat16"}),
        ("names_no_package", {"layout": "strided"}),
        ("in_bfloat16", {"dtype": "bfloat16"}),
        pytest.param("compiled", {}, marks=pytest.mark.slow),
        ("says_its_threads", {}),
    ],
)
def test_torch_kernels(measure, fixtures, kernel, settings):
    run = measure(f"{fixtures}/forms/with_torch.py:{kernel}", **OBLONG, **settings)
    assert run.gflops and run.backend == "torch" and "torch" in run.machine.versions


@torch
@pytest.mark.xdist_group("torch")
def test_a_narrow_format_on_the_cpu_is_named_and_not_assumed(measure, fixtures):
    run = measure(f"{fixtures}/forms/with_torch.py:in_bfloat16", 64)
    assert run.status == "wrong" and "--dtype bfloat16" in run.verification.detail


@torch
@pytest.mark.slow
def test_torch_by_name_and_as_an_object(measure):
    import torch

    class Model(torch.nn.Module):
        def forward(self, A, B):
            return A @ B

    for kernel in ("torch:matmul", "torch.bmm", torch.mm, Model, Model()):
        assert measure(kernel, **OBLONG).backend == "torch"


@torch
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
@pytest.mark.slow
def test_a_torch_extension(cli, fixtures):
    env = {"TORCH_EXTENSIONS_DIR": os.getcwd(), "CUDA_VISIBLE_DEVICES": ""}
    for name in ("ModelNew", "extension.product"):
        kernel = f"{fixtures}/forms/torch_extension.py:{name}"
        run = cli("perf", "--kernel", kernel, "--N", 8, "--reps", 1, "--json", env=env)
        assert run["gflops"] and run["backend"] == "torch"


@jax
@pytest.mark.xdist_group("jax")
@pytest.mark.parametrize(
    ("kernel", "settings"),
    [("jitted", {"batch": 2}), ("scaled", {"alpha": 2, "beta": 3}), ("says_its_cpus", {})],
)
def test_jax_kernels(measure, fixtures, kernel, settings):
    run = measure(f"{fixtures}/forms/with_jax.py:{kernel}", **OBLONG, **settings)
    assert run.gflops and run.backend == "jax"


@jax
def test_jax_takes_float64_and_refuses_a_layout(measure):
    assert measure("jnp.matmul", **OBLONG, dtype="float64").gflops
    with pytest.raises(gemmprof.InputError, match="no layout"):
        measure("jnp.matmul", **OBLONG, layout="F")


@jax
@pytest.mark.parametrize("backend", [None, "python"])
def test_a_jax_result_is_ready_before_the_next_call(measure, backend):
    Path("own.py").write_text(
        "import jax.numpy as jnp\n"
        "results = []\n"
        "def f(A, B):\n"
        "    print(all(one.is_ready() for one in results), file=open('ready', 'a'))\n"
        "    results[:] = [jnp.matmul(A, B)]\n"
        "    return results[0]\n"
    )
    assert measure("own.py:f", 512, backend=backend, reps=8).gflops
    assert set(Path("ready").read_text().split()) == {"True"}


@pytest.mark.skipif(cpu.usable() < 2, reason="there is one CPU")
@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param("with_torch.py:says_its_threads", marks=torch),
        pytest.param("with_jax.py:says_its_cpus", marks=jax),
    ],
)
@pytest.mark.slow
def test_two_threads_are_two(measure, fixtures, kernel):
    count = cpu.usable() if "jax" in kernel else 2
    expected = len(cpu.allowed()) if "jax" in kernel else 2
    assert measure(
        f"{fixtures}/forms/{kernel}", 8, threads=count, params={"expected": expected}
    ).gflops


@pytest.mark.needs("ptxas")
@pytest.mark.parametrize(
    ("line", "stack"),
    [("{}.get('side', 16)", "cuda"), ("C.get()", "python"), ("cuda.to_device(A)", "python")],
)
def test_only_a_transfer_changes_a_launchers_stack(line, stack):
    Path("own.py").write_text(
        "from numba import cuda\n@cuda.jit\ndef k(A, B, C): pass\n"
        f"def f(A, B, C):\n    {line}\n    k[1, 1](A, B, C)\n"
    )
    (planned,) = gemmprof.sweep("own.py:f", 8, dry_run=True).runs
    assert planned.backend == stack


@torch
@pytest.mark.needs("ptxas")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("turned", "f32.tf32"),
        pytest.param("half_result", "tf32", marks=pytest.mark.slow),
        pytest.param("only_half", "f32.f16", marks=pytest.mark.slow),
    ],
)
def test_triton_kernels_compile_by_name_with_no_gpu(fixtures, name, kind, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    case = Case.of(refer(f"{fixtures}/forms/with_triton.py:{name}"), 128, {"K": 32, "M": 64})
    _, (launch,) = run_task(tasks.compiled_launches, case, "8.0")
    assert launch.name == "turned" and kind in launch.stages["ptx"]


@pytest.mark.needs("ptxas")
def test_the_files_own_launch_and_signature_with_no_gpu(fixtures, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    Path("own.py").write_text((fixtures / "forms/with_cuda.py").read_text())
    result = gemmprof.occupancy("own.py:several_each", gpu="A100", N=256)
    assert (result.threads, result.blocks) == (64, 64)
    assert "fma.rn.f64" in gemmprof.dump("own.py:typed", "ptx").stages[0].text
