"""Notebooks as an analyst runs them: cell by cell in a live kernel, in any order. Then `semma finish`."""

import re
from contextlib import ExitStack

import nbformat
import numpy as np
import pytest
from jupyter_client.manager import start_new_kernel
from nbformat.v4 import new_code_cell, new_markdown_cell, output_from_msg

import semma
from semma.runs.notebooks import copy_notebooks
from semma.runs.run import finish_draft
from semma.study.scope import STAGES
from stand_ins import contents
from studies import customers, table, write_study

pytestmark = pytest.mark.slow

OUTPUT_TYPES = ("display_data", "execute_result", "stream", "error")


class OpenNotebook:
    """A notebook with a kernel of its own, as JupyterLab gives it."""

    def __init__(self, path, stack):
        self.path, self.notebook = path, nbformat.read(path, 4)
        manager, self.client = start_new_kernel(cwd=str(path.parent), startup_timeout=120)
        stack.callback(manager.shutdown_kernel, now=True)
        stack.callback(self.client.stop_channels)

    def find_cell(self, text):
        cells = enumerate(self.notebook.cells)
        return next(index for index, cell in cells if cell.cell_type == "code" and text in cell.source)

    def run_cells(self, start=0, stop=None):
        for cell in self.notebook.cells[start:stop]:
            if cell.cell_type == "code":
                messages = []
                reply = self.client.execute_interactive(cell.source, output_hook=messages.append, timeout=300)
                assert reply["content"]["status"] == "ok", reply["content"]
                cell.execution_count = reply["content"]["execution_count"]
                cell.outputs = [
                    output_from_msg(each) for each in messages if each["msg_type"] in OUTPUT_TYPES
                ]
        nbformat.write(self.notebook, self.path)
        return self


@pytest.fixture
def study_path(tmp_path):
    path = write_study(tmp_path, customers(400), "target: late\nignore: [spend]\nnotebooks: notebooks\n")
    copy_notebooks(tmp_path / "notebooks", path)
    return path


@pytest.fixture
def open_notebook(study_path):
    with ExitStack() as stack:
        yield lambda name: OpenNotebook(study_path.parent / "notebooks" / f"{name}.ipynb", stack)


def list_executed_stages(run):
    return [stage for stage in STAGES if stage in run.summary()["timings"]]


def test_a_run_is_what_the_saved_notebooks_give_from_top_to_bottom(study_path, open_notebook):
    reports_directory = study_path.parent / "reports"
    open_notebook("1_sample").run_cells()

    explore = open_notebook("2_explore")
    explore.notebook.cells += [
        new_markdown_cell("## My section\nMy sentence."),
        new_code_cell("X['helper'] = 1"),
        new_code_cell("train.to_frame().query('customer != \"K00001\"')", metadata={"tags": ["scratch"]}),
        new_code_cell("stage.show(X['load'].plot.hist().figure, 'My <b>string</b>.', X.describe())"),
        new_code_cell("X['noise'].plot.hist().figure"),
    ]
    explore.run_cells()

    modify = open_notebook("3_modify")
    index = modify.find_cell("list_changes")
    modify.notebook.cells.insert(
        index, new_code_cell("inputs.transform('load', 'load + 1')\ninputs.drop('region')")
    )
    modify.run_cells(stop=index + 1).run_cells(index)

    model = open_notebook("4_model").run_cells()
    cell = model.notebook.cells[index := model.find_cell('"ICA"')]
    cell.source = re.sub(r'.*"ICA".*\n', "", cell.source)
    model.run_cells(index)
    assert "ICA" not in semma.open_run(study_path).model.ensemble.combiners_

    stored = contents(reports_directory)
    looking = open_notebook("3_modify")
    looking.path = study_path.with_name("unsaved.ipynb")
    looking.run_cells(stop=looking.find_cell("Stage(") + 1)
    assert contents(reports_directory) == stored

    chapter = open_notebook("new_chapter")
    chapter.path = chapter.path.with_name("9_regions.ipynb")
    chapter.run_cells()

    run = finish_draft(study_path, reports_directory)
    assert list_executed_stages(run) == ["explore", "modify", "model", "assess"]
    assert table(run, "changes_to_the_inputs")["change"].str.count(r"load \+ 1").tolist() == [1, 0]
    assert "ICA" not in table(run, "error_comparison")["model"].tolist()
    page = run.report.read_text("utf-8")
    own_section = page[page.index("My sentence.") : page.index("<h2>Modify")]
    assert (own_section.count("<img"), own_section.count("<table")) == (2, 1)
    assert own_section.count("My &lt;b&gt;string") == page.count("Target and prediction by role") == 1
    assert not any(b"K000" in content for content in [page.encode(), *contents(run.notebooks).values()])

    unattended = semma.run_study(study_path, reports_directory)
    np.testing.assert_allclose(semma.open_run(run).predictions, semma.open_run(unattended).predictions)


def test_stages_that_ran_once_in_fresh_kernels_are_not_executed_again(study_path, open_notebook):
    for name in ("1_sample", "2_explore", "3_modify", "4_model"):
        open_notebook(name).run_cells()
    assert list_executed_stages(finish_draft(study_path, study_path.parent / "reports")) == ["assess"]
