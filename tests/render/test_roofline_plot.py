import itertools
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gemmprof.analysis.roofline import roofline
from gemmprof.core.machine import Ceilings
from gemmprof.core.run import Counter, Run
from gemmprof.render.plots import style
from gemmprof.render.plots.placement import spread
from gemmprof.render.plots.roofline_plot import draw_roofline, marker_tips
from gemmprof.render.report.html import captured
from gemmprof.render.text.machine_text import show_roofline

CPU = Ceilings(
    device="A processor with a very long name (family 26, model 2) at 2.60 GHz",
    dtype="float32",
    threads=1,
    compute_gflops=100,
    scalar_gflops=96,
    bandwidth_gbs={"L1": 200, "L2": 195, "L3": 190, "DRAM": 20},
)
BYTES = {f"{level}-bytes": Counter(4e9, "simulated") for level in CPU.bandwidth_gbs}


@pytest.fixture
def gpu_runs(fixtures):
    files = sorted((fixtures / "recorded").glob("run_*.json"))
    return [Run.from_dict(json.loads(file.read_text())) for file in files]


@pytest.fixture
def coinciding(make_run):
    names = ["k", "k", "void gemm<" + "Wide, " * 30 + ">", "W" * 90, "$a_b$"]
    return [make_run(name, 1000, ceilings=CPU, counters=BYTES) for name in names]


@pytest.fixture
def many(make_run):
    return [
        make_run(f"kernel{n % 35}", 1000, [1 + n / 20], ceilings=replace(CPU, threads=1 + n % 3))
        for n in range(70)
    ]


def texts_of(figure):
    yield from figure.texts
    for axes in figure.axes:
        yield from (*axes.texts, axes.xaxis.label, axes.yaxis.label)
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            yield from (t.label1 for t in axis.get_major_ticks() if low <= t.get_loc() <= high)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("runs", ["gpu_runs", "coinciding", "many"])
def test_labels_are_whole_apart_and_legible(request, runs, narrow):
    figure = draw_roofline(roofline(request.getfixturevalue(runs)), narrow)
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw_without_rendering()
    boxes = [(text, text.get_window_extent(renderer)) for text in texts_of(figure)]
    for text, box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
        if narrow:  # in pixels, on a page of 390 with its margins
            assert text.get_fontsize() * 358 / 72 / figure.get_figwidth() >= 10
    for (first, one), (second, other) in itertools.combinations(boxes, 2):
        assert not one.overlaps(other), (first, second)


def test_coinciding_markers_each_keep_their_tip(coinciding):
    result = roofline(coinciding)
    figure, tips = draw_roofline(result, narrow=True), marker_tips(result)
    uses = {
        group.get("id"): next(node for node in group.iter() if node.tag.endswith("use"))
        for group in ElementTree.fromstring(style.encode(figure, "svg")).iter()
        if group.get("id") in tips
    }
    assert len(uses) == len(tips) == 5 * 4
    centres = [complex(float(use.get("x")), float(use.get("y"))) for use in uses.values()]
    assert min(abs(a - b) for a, b in itertools.combinations(centres, 2)) > 5


def test_a_gpu_is_shown_in_tflops_and_stored_in_gflops(gpu_runs):
    result = roofline(gpu_runs[:1])
    (axes,), screen = draw_roofline(result).axes, captured(show_roofline, result)
    assert axes.get_ylabel() == "Speed (TFLOP/s)" and axes.get_ylim()[1] < 2000
    assert {"float32 66.6 of 66.9", "1.29"} <= {text.get_text() for text in axes.texts}
    assert "peak 66.6 TFLOP/s" in screen and "GFLOP" not in screen
    assert "1.29 TFLOP/s" in next(iter(marker_tips(result).values()))
    assert result.to_dict()["points"][0]["gflops"] == pytest.approx(1290, rel=0.01)


@given(st.lists(st.floats(0, 100), min_size=1, max_size=12))
def test_spread_labels_keep_their_order_and_gap(wanted):
    heights = spread(sorted(wanted, reverse=True), 10, 100)
    assert len(heights) == len(wanted) and heights[0] <= 100
    assert all(a - b >= 10 - 1e-9 for a, b in itertools.pairwise(heights))


def test_many_points_keep_cold_and_warm_runs_apart(make_run):
    runs = [
        make_run("k", 64 * n, ceilings=CPU, settings=settings)
        for n in range(1, 9)
        for settings in ({}, {"cold": True})
    ]
    names = {text.get_text() for text in draw_roofline(roofline(runs)).texts}
    assert {"k (modelled bytes)", "k (cold) (modelled bytes)"} <= names
