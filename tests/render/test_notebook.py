import nbclient
import nbformat
import pytest

import gemmprof
import gemmprof.api  # gives results their views, as any command would


@pytest.mark.slow
def test_the_example_notebook_runs(root):
    notebook = nbformat.read(root / "examples/tour.ipynb", 4)
    nbclient.execute(notebook, timeout=200)
    shown = [
        out["data"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    html = "".join(data.get("text/html", "") for data in shown)
    assert "<table" in html and "data:image/png" in html and "<svg" in html
    assert "total += A[i, k] * B[k, j]" in html  # explain found the source of a cell
    assert any("image/png" in data for data in shown)


def test_results_show_and_convert(make_run):
    run = make_run("<b>x</b>")
    assert "&lt;b&gt;x" in run._repr_mimebundle_()["text/html"]
    assert run.to_pandas().loc[0, "gflops"] == run.gflops and run.figure.axes
    occupancy = gemmprof.occupancy(cc="8.0", block=128, registers=40)
    assert occupancy.to_pandas().loc[0, "occupancy_pct"] == 75 and len(occupancy.figure.axes) == 3
    assert "packed" in set(gemmprof.kernels().to_pandas()["name"])
