import itertools
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import gemmprof
from gemmprof.core.machine import Gpu, Machine
from gemmprof.core.run import Counter
from gemmprof.render.plots.study_plots import KINDS

NAME = "_a$\\frac{<b>$"


@pytest.fixture
def study(make_run):
    runs = [
        make_run(
            NAME,
            N,
            [N / (B1 + B2) / threads / (1 + on)],
            params={"B1": B1, "B2": B2},
            threads=threads,
            settings={"vectorize": on},
            counters={"L1-miss-rate": Counter(1 / B1, "simulated")},
        )
        for N, B1, B2, threads, on in itertools.product(
            (64, 128), (8, 16), (2, 4), (1, 2), (True, False)
        )
    ]
    runs += [make_run("numpy", N, [0.5]) for N in (64, 128)]
    runs += [
        make_run("cupy", N, [s], machine=Machine(gpu=Gpu("G"))) for N, s in ((64, 1), (128, 0.1))
    ]
    return gemmprof.Runs(runs=runs)


def test_every_kind_is_drawn_with_its_text_intact(study):
    result = gemmprof.plot(study, output="plots", format="svg")
    assert result.kinds == list(KINDS) and isinstance(result.figure, Figure)
    texts = {
        kind: "".join(ElementTree.parse(Path("plots", f"{kind}.svg")).getroot().itertext())
        for kind in KINDS
    }
    assert (
        NAME in texts["size"]
        and "GFLOP/s" in texts["size"]
        and "ahead from N=128" in texts["crossover"]
    )
    best = next(one for one in result.best if one.kernel == NAME)
    assert (best.params, best.threads, best.vectorize, best.of) == (
        {"B1": 16, "B2": 4},
        2,
        True,
        16,
    )


def test_a_kind_that_the_data_does_not_allow(make_run):
    with pytest.raises(gemmprof.InputError, match="two thread counts"):
        gemmprof.plot(make_run(), kind="threads")
