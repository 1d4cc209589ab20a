"""A real report, full of awkward text, in Chromium and in Firefox."""

import json
from itertools import product
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import browsers
import semma
from semma.runs.notebooks import copy_notebooks
from studies import customers, write_study

AWKWARD = ["<b>x</b>", "A*B*C", "$200 to $700", "=1+1"]
COLUMN = "<i>load</i> $a$"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("browser"), customers(900)
    frame["region"] = np.resize(AWKWARD, len(frame))
    frame.loc[:2, "region"] = "Tiny Hamlet"
    frame["owner"] = "Ann Planted " + frame["customer"]
    late = frame[(frame["late"] == 1) | (frame.index % 10 == 0)].iloc[::2]
    logs = [late.assign(time=time, event=event) for time, event in enumerate(AWKWARD[:2])]
    pd.concat([*logs, frame.assign(time=5, event=AWKWARD[2])]).to_csv(folder / "log.csv", index=False)
    settings = (
        "target: late\nignore: [spend]\nsegments: [region, owner]\nnotebooks: notebooks\n"
        "exposure: 10000 * spend\nactions: [{name: call, cost: 80000, recovery: 0.2}]\n"
        "events: {path: log.csv, id: customer, time: time, event: event}\n"
    )
    study = write_study(folder, frame.rename(columns={"load": COLUMN}), settings, name="A <b>bold</b> study")

    copy_notebooks(folder / "notebooks")
    explore = folder / "notebooks" / "2_explore.ipynb"
    notebook = json.loads(explore.read_bytes())
    source = """import pandas, seaborn
from semma import Table
seaborn.histplot(stage.cases.train.inputs["noise"])
print("<my own> chart")
stage.show(Table(pandas.DataFrame(1234567, range(301), list("abcdefghijklmnopqrstuvwxyz")), "Large"))"""
    notebook["cells"].insert(-1, notebook["cells"][-1] | {"id": "mine", "source": source})
    explore.write_text(json.dumps(notebook), encoding="utf-8")
    return semma.run_study(study, folder / "reports")


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox], ids=["Chromium", "Firefox"])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def page(browser, run):
    browser.trouble.clear()
    browser.open(run.report)
    yield browser
    assert browser.trouble == []


def each(page, selector, expression="element.textContent"):
    return page.evaluate(f"[...document.querySelectorAll({selector!r})].map(element => {expression})")


def shown(page, selector):
    return list(filter(None, each(page, selector, "element.checkVisibility() && element.textContent")))


def unfold(page):
    each(page, "details", "element.open = true")


def filter_by(page, table, text):
    each(page, f"{table} input", f"(element.value = {text!r}, element.dispatchEvent(new Event('input')))")


def embedded(page, selector, attribute):
    (address,) = each(page, selector, f"element.{attribute}")
    return unquote(address.split(",", 1)[1])


def chart_text(page, name):
    return "".join(ElementTree.fromstring(embedded(page, f"[data-name={name}] img", "src")).itertext())


def bottom_of(page, part):
    return max(each(page, f"header {part}", "element.getBoundingClientRect().bottom"))


def test_the_first_screen_holds_the_whole_summary(page, run):
    for part in (".is-about", ".is-verdict", ".key-figures", ".advice", ".chart", ".is-rules"):
        assert bottom_of(page, part) <= 768, part
    assert run.id in shown(page, ".stamp")[0]


def test_a_phone_shows_what_to_do_first_and_nothing_overflows(page, run):
    for path, width in product([run.study_directory / "index.html", run.report], [1366, 360]):
        page.open(path, width, 640)
        unfold(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(each(page, "img", "element.naturalWidth > 0 && element.alt"))
    assert bottom_of(page, ".is-verdict") < bottom_of(page, ".advice") <= 640
    assert max(len(text) for text in shown(page, ".key-figures strong")) >= len("1,000,000")
    one_line = "element.scrollWidth <= element.clientWidth && element.offsetHeight < 40"
    assert all(each(page, ".key-figures strong", one_line))


def test_text_shows_as_typed(page):
    assert shown(page, "h1") == each(page, "title") == ["A <b>bold</b> study"]
    assert each(page, "b, i") == []
    for text in AWKWARD:
        assert text in each(page, "[data-name=segments]")[0]
        assert text in chart_text(page, "false_alarms")
    assert COLUMN in chart_text(page, "variable_worth")
    assert AWKWARD[0] in each(page, "[data-name=event_frequencies]")[0]


def test_tables_sort_by_number_and_filter_by_cell(page):
    unfold(page)
    table = "[data-name=score_rankings]"
    rising = shown(page, f"{table} td:first-child")
    for order in (rising, rising[::-1]):
        each(page, f"{table} th:first-child", "element.click()")
        assert shown(page, f"{table} td:first-child") == order
    filter_by(page, table, "35.0%")
    assert "35.0%" in shown(page, f"{table} td:first-child") != rising[::-1]
    filter_by(page, table, "".join(each(page, f"{table} tr:last-child td")[:2]))
    assert shown(page, f"{table} td") == []


def test_each_chart_and_table_has_its_numbers_and_formulas_stay_text(page, run):
    assert len(each(page, ".chart")) == len(each(page, ".chart a.csv")) > 8
    for name in ("segments", "large"):
        content = embedded(page, f"[data-name={name}] a.csv", "href")
        assert content == (run.tables / f"{name}.csv").read_text(encoding="utf-8")
    assert ",'=1+1," in embedded(page, "[data-name=segments] a.csv", "href")


def test_an_analysts_own_chart_is_in_the_report(page):
    assert len(each(page, ".output img")) == 1
    assert shown(page, "pre") == ["<my own> chart\n"]


def test_no_name_id_or_small_group_shows(run):
    content = unquote(run.report.read_text(encoding="utf-8"))
    assert [secret for secret in ("Ann Planted", "K00", "Tiny Hamlet") if secret in content] == []


@pytest.mark.parametrize("browser", [browsers.chromium], ids=["Chromium"], indirect=True)
def test_paper_has_every_row_at_a_readable_size(page, run):
    page.open(run.report, width=690)
    filter_by(page, "[data-name=score_rankings]", "nothing matches this")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.page.emulate_media(media="print")
    assert shown(page, "tr") == each(page, "tr")
    assert page.evaluate("document.documentElement.scrollWidth") <= 690, "or the page is shrunk to fit"
    pixels = each(page, "td, p", "parseFloat(getComputedStyle(element).fontSize)")
    chart_scales = each(page, ".chart img", "element.width / element.naturalWidth")
    assert min(min(pixels) * 72 / 96, 10 * min(chart_scales)) >= 7.99
