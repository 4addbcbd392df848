import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmprof
from gemmprof.compiler.diff import difference, pass_changes
from gemmprof.compiler.parsers import read_dump
from gemmprof.render.graphs.graph_dot import to_dot

pytestmark = pytest.mark.xdist_group("dumps")

LEVELS = {"cfg": "bytecode", "ir": "ir", "ssa": "ssa", "annotation": "annotation", "llvm": "llvm"}


@pytest.fixture(scope="module")
def stages(root):
    return {
        stage.stage: stage.text for stage in gemmprof.dump(f"{root}/examples/tile_demo.py").stages
    }


def depth(text):
    return max(loop.depth for graph in read_dump(text, "dump").graphs for loop in graph.loops)


@pytest.mark.parametrize("stage", LEVELS)
def test_each_stage_has_the_six_loops(stages, stage):
    (graph,) = read_dump(stages[stage], stage).graphs
    assert (graph.level, [loop.depth for loop in graph.loops]) == (
        LEVELS[stage],
        [1, 2, 3, 4, 5, 6],
    )


def test_optimised_stages_hold_only_the_kernel(stages):
    for stage in ("llvm-optimized", "asm"):
        assert [graph.name for graph in read_dump(stages[stage], stage).graphs] == ["tile_demo"]
        assert depth(stages[stage]) == 6
    assert "not vectorized" in stages["remarks"]


def test_passes_and_diffs(stages):
    assert "reconstruct_ssa" in {c.name for c in pass_changes(stages["passes"]) if c.diff}
    assert not difference("%.12 = fadd %.3, %.4", "%.99 = fadd %.7, %.8", ("a", "b"))
    assert "x float>" in gemmprof.dump("reordered", diff={"vectorize": False}).diff


def test_parallel_and_cached_kernels(fixtures):
    source = (
        (fixtures / "cpu_faults.py")
        .read_text()
        .replace("parallel=True", "parallel=True, cache=True")
    )
    Path("own.py").write_text(source.replace("any_layout =", "#"))
    gemmprof.dump("own.py:threaded", output="out")
    assert {"index.json", "parallel.txt", "asm.s"} <= set(os.listdir("out"))
    assert any("parallel body" in g.name and g.loops for g in gemmprof.cfg("out/asm.s").graphs)


def test_heat_finds_the_vector_body():
    graph = gemmprof.cfg(kernel="reordered", level="llvm", heat=True, N=256).graphs[0]
    body = max((loop for loop in graph.loops if loop.depth == 3), key=lambda loop: loop.heat)
    assert (body.role, body.lanes > 1, body.heat > 0.4) == ("vector body", True, True)


@pytest.mark.parametrize("name", ["numba_0.56.txt", "aarch64.s"])
def test_other_compilers_dumps(fixtures, name):
    result = gemmprof.cfg(fixtures / "dumps" / name)
    assert not result.warnings
    assert all(graph.loops for graph in result.graphs if not graph.helper)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_messy_redirect(stages, encoding):
    text = "my own print\n" + "\x1b[1m".join(stages[stage] + "done 3.5\n" for stage in LEVELS)
    Path("log.txt").write_text(text, encoding, newline="\r\n")
    assert [(g.level, len(g.loops)) for g in gemmprof.cfg("log.txt").graphs] == [
        (level, 6) for level in LEVELS.values()
    ]


def test_a_truncated_dump_gives_what_is_whole(stages):
    result = read_dump(stages["cfg"] + stages["llvm"][: len(stages["llvm"]) // 2], "cut")
    assert len(result.graphs) == 1 and "line " in result.warnings[0]


@pytest.mark.parametrize("stage", [*LEVELS, "asm"])
@given(st.randoms(use_true_random=True))
def test_any_damage_gives_a_graph_or_a_clear_error(stages, stage, random):
    lines = stages[stage].splitlines()[:1500]
    for _ in range(random.randint(1, 12)):
        at, other = random.randrange(len(lines)), random.choice(lines)
        lines[at] = random.choice(["", other, lines[at][: random.randrange(40)], lines[at] + other])
    try:
        assert all(to_dot(graph) for graph in read_dump("\n".join(lines), "damaged").graphs)
    except gemmprof.InputError as error:
        assert error.remedy


def test_names_stay_text():
    name = "<b>&amp;\\N</b>"
    Path("x.ll").write_text(f'define void @"{name}"() {{\n"{name}":\n  ret void\n}}\n')
    gemmprof.cfg("x.ll", "x.svg")
    assert name in "".join(ElementTree.parse("x.svg").getroot().itertext())


def test_reading_a_file_imports_no_numba(root):
    script = (
        "import gemmprof, sys; gemmprof.cfg(sys.argv[1], 'g.svg'); print('numba' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, root / "dumps/tile_demo_cfg.txt"])
        == b"False\n"
    )
