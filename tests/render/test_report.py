import os
import shutil
from pathlib import Path

import pytest

import gemmprof

pytestmark = pytest.mark.xdist_group("report")

FILE = "<img src=x onerror=alert(1)> é.py"
MARKUP = "</script><script>alert(2)</script>"
BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)


@pytest.fixture(scope="module")
def report(tmp_path_factory, root, fixtures):
    folder = tmp_path_factory.mktemp("report")
    source = (root / "examples/mine.py").read_text().replace("B[k, j]", f"B[k, j]  # {MARKUP}")
    (folder / FILE).write_text(source)
    return gemmprof.report(
        f"{folder / FILE}:matmul",
        f"{fixtures}/misbehaving.py:transposed",
        fixtures / "recorded/run_padded.json",
        fixtures / "formats/1/study",
        N=96,
        reps=12,
        output=folder / "report.html",
    )


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def page(browser, report):
    page, trouble, address = browser.new_page(), [], Path(report.path).as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on("request", lambda r: r.url.startswith((address, "data:")) or trouble.append(r.url))
    page.goto(address)
    yield page
    page.close()
    assert not trouble


def test_the_verdicts(report):
    assert [verdict.result for verdict in report.verdicts[:3]] == ["correct", "wrong", "correct"]
    assert report.verdicts[0].findings and report.verdicts[1].gflops is None and report.failed
    assert os.path.getsize(report.path) < 3e6


def test_markup_stays_text(page):
    assert FILE in page.locator(".card h3").first.inner_text()
    assert MARKUP in page.locator(".source").first.inner_text()
    assert page.locator("img[src=x]").count() == 0 and page.locator("script").count() == 1


def test_a_line_shows_its_loop_and_assembly(page):
    section, view = page.locator("#k0"), page.locator("#k0 .flow svg").first
    assert "mul" in section.locator(".listing:visible").inner_text()
    before = view.get_attribute("viewBox")
    section.get_by_label("Show the loop of line 8").press("Enter")
    assert "line 12" not in section.locator(".listing:visible p").inner_text()
    assert section.locator(".flow .chosen").count() and view.get_attribute("viewBox") != before
    width = float(view.get_attribute("viewBox").split()[2])
    section.locator(".flow").first.press("+")
    assert float(view.get_attribute("viewBox").split()[2]) < width


def test_roofline_details_on_hover_and_focus(page):
    page.locator("[data-tip]").first.hover(force=True)
    assert "FLOP/byte" in page.locator("#tip").inner_text()
    page.locator("[data-tip]").last.focus()
    assert page.locator("#tip").is_visible()


def test_the_table_sorts_by_number(page):
    for _ in range(2):
        page.get_by_role("button", name="GFLOP/s").click()
    cells = page.locator(".sortable td:last-child").all_inner_texts()
    speeds = [float(cell.replace(",", "")) for cell in cells if cell]
    assert speeds == sorted(speeds, reverse=True) and cells[-1] == ""


def test_narrow_dark_and_print(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    paper = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) == "rgb(26, 26, 26)"
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.get_by_role("heading", name="Occupancy").is_visible()


def test_markdown(cli, fixtures):
    run = gemmprof.load(fixtures / "formats/1/run.json").runs[0]
    run.kernel = "a|b <i> @all"
    run.save("run.json")
    text = cli("report", "run.json", "--format", "md").stdout
    assert "| a\\|b \\<i\\> @\u200ball | N=64 float32 | correct |" in text
    assert text.endswith("gemmprof report run.json\n")


def test_a_time_under_ncu_is_no_speed(fixtures):
    result = gemmprof.report(fixtures / "recorded/ncu_raw.csv", N=256)
    assert all(v.limit and v.gflops is None for v in result.verdicts)
