import re

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from semma.report.blocks import MOST_ROWS, Table, Text
from semma.report.page import build_report, write_tables

STANDARD = "## Silent\nIts words."


def showing(block, *tags):
    output = new_output("display_data", block.build_bundle())
    return new_code_cell("secret_code()", outputs=[output], metadata={"tags": list(tags)})


@pytest.fixture
def page_of(tmp_path):
    def build(*cells):
        nbformat.write(new_notebook(cells=list(cells)), tmp_path / "stage.ipynb")
        build_report([tmp_path / "stage.ipynb"], tmp_path / "page.html", "Title", standard_prose=[STANDARD])
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return build


def cells_of(frame):
    return re.findall("<td[^>]*>(.*?)</td>", Table(frame, "Title").render())


def test_summary_cells_move_to_the_first_screen_and_code_is_hidden(page_of):
    page = page_of(new_markdown_cell("# Stage"), showing(Text("later")), showing(Text("lifted"), "summary"))
    assert page.count("lifted") == 1
    assert page.index("lifted") < page.index("</header>") < page.index("later")
    assert "secret_code" not in page


def test_a_section_that_showed_nothing_is_left_out_unless_the_analyst_wrote_in_it(page_of):
    silent = (new_markdown_cell(STANDARD), new_code_cell("pass"))
    page = page_of(
        *silent, new_markdown_cell("## Spoken"), showing(Text("said")), new_markdown_cell("## Alone")
    )
    assert [text in page for text in ("Silent", "Its words", "Spoken", "Alone")] == [0, 0, 1, 1]
    assert "My remark" in page_of(*silent, new_markdown_cell("My remark"))
    assert "My words" in page_of(new_markdown_cell("## Silent\nMy words."), silent[1])


def test_scratch_cells_stay_out_of_the_page_and_the_tables(page_of, tmp_path):
    frame = pd.DataFrame({"customer": ["K1"]})
    page = page_of(showing(Table(frame, "Private"), "scratch"), showing(Table(frame[:0], "Public")))
    write_tables([tmp_path / "stage.ipynb"], tmp_path / "tables")
    assert "K1" not in page
    assert [path.name for path in (tmp_path / "tables").iterdir()] == ["public.csv"]


def test_warnings_on_stderr_stay_out(page_of):
    outputs = [new_output("stream", name=name, text=f"<on {name}>") for name in ("stdout", "stderr")]
    page = page_of(new_code_cell(outputs=outputs))
    assert "&lt;on stdout&gt;" in page
    assert "on stderr" not in page


def test_a_16_event_rule_is_shown_whole():
    rule = ", then ".join(f"LONG_EVENT_NAME_{number}" for number in range(16))
    assert cells_of(pd.DataFrame({"rule": [rule]})) == [rule]


@pytest.mark.parametrize(
    ("column", "values", "texts"),
    [
        ("rows", [12345, 0], ["12,345", "0"]),
        ("error", [0.43219, 0.5, np.nan], ["0.4322", "0.5000", "–"]),
        ("event rate", [0.0412, -0.00001], ["4.1%", "0.0%"]),
        ("mean", [1e15, 0.25, np.inf], ["1e+15", "0.2500", "inf"]),
        ("mean", [250_000.4, 0.125], ["250,000", "0.1250"]),
    ],
)
def test_numbers_are_readable(column, values, texts):
    assert cells_of(pd.DataFrame({column: values})) == texts


def test_a_cut_table_says_so():
    assert "Only the start" in Table(pd.DataFrame({"n": range(MOST_ROWS + 1)}), "Long").render()
    assert "Only the start" not in Table(pd.DataFrame({"n": range(MOST_ROWS)}), "Long").render()
