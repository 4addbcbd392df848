import pytest

import gemmprof

pytestmark = pytest.mark.needs("cupy", "nvcc")
QUICK = {"reps": 2, "counters": "none", "baseline": False}


@pytest.fixture
def perf(fixtures):
    def run(name, N=384, **settings):
        given = QUICK | {"M": 256, "K": 128} | settings
        return gemmprof.perf(f"{fixtures / 'native'}/{name}", N, **given)

    return run


@pytest.mark.parametrize(
    ("name", "flags", "said"),
    [
        ("launched.cu:dynamic", "--block 16,16 --grid 24,16 --dynamic-shared 2048", "line 28"),
        ("launched.cu:plain", "--block 32,32 --grid 12,8", "launched.cu fails here"),
        ("bare.cuh:by_columns<32,16,4>", "--layout F --block 128 --grid 8,24", "multiples of 32"),
        ("bare.cuh:numbered_tiles", "--block 128 --grid 768 --dynamic-shared 512", "by trial"),
        ("bare.cuh:strided", "--block 16,16 --grid 16,24", "by trial"),
        ("launched.cu:cores<half>", "--dtype float16 --block 32 --grid 24,16", "C is float32"),
        ("bare.cuh:half_sums", "--dtype float16", "keeps its sums in float16"),
    ],
)
def test_a_bare_kernel_gets_its_launch(perf, name, flags, said):
    run = perf(name)
    assert run.gflops and run.build.compiler.startswith("nvcc"), run.verification
    assert flags in run.convention.flags and said in " ".join(run.convention.notes)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_launcher_with_a_wider_result(perf, dtype):
    run = perf("launched.cu:on_cores", dtype=dtype, baseline=True)
    assert run.gflops and run.baseline and run.convention.result_dtype == "float32"
    assert run.transfers.download_bytes == 256 * 384 * 4


def test_a_launcher_gets_its_operands_where_it_wants_them(perf):
    on_gpu, on_host = perf("launched.cu:solve"), perf("launched.cu:from_the_host")
    assert on_gpu.time.clock == "CUPTI" and on_gpu.occupancy.threads == 256
    assert on_host.gflops and on_host.convention.own_transfers


def test_faults_are_not_excused(perf):
    assert "without its first term" in perf("bare.cuh:short_sum").verification.detail
    with pytest.raises(gemmprof.KernelError, match="refused the launch shape"):
        perf("launched.cu:too_many_threads")


def test_shared_memory_that_grows_with_the_problem(perf):
    assert "--dynamic-shared 8192" in perf("bare.cuh:whole_rows", K=2048).convention.flags


def test_a_launch_that_is_not_found_is_no_verdict(perf):
    with pytest.raises(gemmprof.InputError, match=r"(?s)16,16: .* wrong values.*third axis"):
        perf("bare.cuh:halves_of_k")
    assert perf("bare.cuh:halves_of_k", block=(16, 16), grid=(24, 16, 2)).gflops


def test_a_wrong_setting_after_a_right_one_is_found(root):
    kernel = f"{root}/examples/stacks/tiles.cu:tiles"
    study = gemmprof.sweep(kernel, N=256, params={"ROWS": [4, 2, 8]}, grid=(4, 4), reps=2)
    assert [run.status for run in study.runs] == ["ok", "wrong", "ok"]


def test_each_setting_gets_its_own_launch(fixtures):
    kernel = f"{fixtures}/native/bare.cuh:by_columns<32,16,4>"
    study = gemmprof.sweep(kernel, N=256, params={"EACH": [2, 8]}, reps=2)
    assert [run.occupancy.threads for run in study.runs] == [256, 64]
    tuning = gemmprof.tune(kernel, 256, params={"COLUMNS": [16, 32], "ROWS": 32, "EACH": 4})
    assert {one.status for one in tuning.candidates} <= {"ok", "dropped"}


def test_occupancy_uses_the_launch_that_trials_find(fixtures):
    found = gemmprof.occupancy(f"{fixtures}/native/bare.cuh:numbered_tiles", N=256)
    assert (found.threads, found.shared_bytes, found.blocks) == (128, 512, 512)


def test_check_takes_a_launcher(fixtures):
    (row,) = gemmprof.check(f"{fixtures}/native/launched.cu:solve", budget=5).kernels
    assert row.passed, row.failures


def test_plain_device_code_needs_no_nvcc(cli, root):
    kernel, without = root / "examples/stacks/own.cu", {"GEMMPROF_NVCC": "no-such-nvcc"}
    run = cli("perf", "--kernel", kernel, "--N", 100, "--reps", 2, "--json", env=without)
    assert run["gflops"] and run["build"] is None


@pytest.mark.needs("ncu")
def test_explain_names_the_line(fixtures):
    found = gemmprof.explain(f"{fixtures}/native/bare.cuh:strided", 1024, reps=2)
    (finding,) = (one for one in found.findings if one.rule == "uncoalesced")
    assert finding.file.endswith("bare.cuh") and finding.line == 34
    assert "cuda.grid" not in finding.advice and "sum +=" in found.lines[0].text
