import csv
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from curatedecide import advise
from curatedecide.report.page import write_outcomes, write_report
from curatedecide.scores.table import Wording
from tests.helpers import synthetic

HOSTILE = '=cmd()</p><script>document.title="run"</script><img src=x onerror="document.title=1"> $\\frac{$'


@pytest.fixture(scope="module")
def advice():
    table = synthetic({HOSTILE: 1.2, "b": 1.2, "c": 0.5}, 600)
    wording = {key: Wording(HOSTILE + key, [HOSTILE] * 4) for key in table.question_ids}
    return advise(replace(table, wording=wording, subjects=[HOSTILE, "plain"] * 300))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_in_a_browser(advice, tmp_path, width):
    write_report(advice, path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, fetched = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        assert page.inner_text("h1") == "A team beats your best model"
        assert page.locator("h1").bounding_box()["y"] < 100
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        page.get_by_text("The team won").click()
        assert HOSTILE in page.locator(".question").first.inner_text()
        assert page.locator("script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
        browser.close()


def test_csv_cells_stay_text(advice, tmp_path):
    write_outcomes(advice, tmp_path / "questions.csv")
    with (tmp_path / "questions.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["question"]) == (600, f"'{HOSTILE}{rows[0]['question_id']}")
    assert sum(float(row["team"]) for row in rows) / 600 == pytest.approx(advice.recommended.accuracy)


@pytest.mark.parametrize(
    "table", [synthetic({"a": 1}), synthetic({"a": 30, "b": 30}, 20), synthetic({"a": 1, "b": 2}, 30, options=30)]
)
def test_awkward_tables_still_get_a_page(table, tmp_path):
    advice = advise(table)
    write_report(advice, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert advice.best_single.model in page
    assert ">nan" not in page
