"""Untidy data, from its file through the notebooks to a scored list."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from semma import InputError, score
from semma.data.training import training_cases
from semma.study.loading import load_study
from studies import QUICK, customers, run_here, table, write_study


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    """A SAS table with a code that can look like a number, useless columns and a wild value."""
    folder = tmp_path_factory.mktemp("untidy")
    frame = customers().drop(columns="spend").assign(blank=np.nan, constant=1)
    frame["account"] = "A" + frame["customer"]
    frame["code"] = np.where(frame["late"] & (frame["noise"] > 0), "10", np.resize(["20", "A3"], len(frame)))
    frame.loc[3, "noise"] = 1e15
    pyreadstat.write_xport(frame, folder / "table.xpt", column_labels={"load": "Share of the limit used"})
    (folder / "study.yml").write_text(
        f"name: untidy\ntable: {{path: table.xpt, id: CUSTOMER}}\ntarget: Late\n{QUICK}"
    )
    return frame, *run_here(folder / "study.yml")


def test_the_report_shows_labels_and_lists_useless_columns(untidy):
    _, run, shown = untidy
    assert "Share of the limit used" in shown
    assert set(table(run, "preparation_of_each_input")["column"]) == {"load", "noise", "region", "code"}
    assert set(table(run, "inputs_set_aside")["column"]) == {"blank", "constant", "account"}


def test_one_row_in_another_format_scores_the_same(untidy, tmp_path):
    frame, run, _ = untidy
    row = frame[(frame["code"] == "10") & (frame["region"] == "NA")][:1]
    row.rename(columns=str.upper).to_csv(tmp_path / "one.csv", index=False)
    expected = score(run.path, out=tmp_path / "all.csv")["prediction"][row.index].tolist()
    assert score(run.path, out=tmp_path / "out.csv", table=tmp_path / "one.csv")[
        "prediction"
    ].tolist() == pytest.approx(expected)


def test_a_sas_number_joins_the_same_id_in_a_csv_log(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"ID": np.arange(60.0), "BAD": [0, 1] * 30}), tmp_path / "table.xpt")
    (tmp_path / "log.csv").write_text("id,t,e\n" + "".join(f"{id},1,None\n" for id in range(60)))
    (tmp_path / "study.yml").write_text(
        "name: join\ntable: {path: table.xpt, id: id}\n"
        "events: {path: log.csv, id: id, time: t, event: e}\ntarget: bad"
    )
    events = training_cases(load_study(tmp_path / "study.yml")).events
    assert (list(events.names), events.lengths.tolist()) == (["None"], [1] * 60)


@pytest.mark.slow
def test_init_writes_a_study_that_runs_the_analysts_notebooks_and_ids_come_back_as_given(tmp_path):
    ids = ["007", "7", "004000", "12345678901234567890", "12345678901234567891"]
    frame = customers(200).drop(columns="spend").rename(columns={"late": "default"})
    frame.loc[: len(ids) - 1, "customer"] = ids
    frame.to_excel(tmp_path / "customers.xlsx", index=False, startrow=2)
    study = tmp_path / "study.yml"
    command = [sys.executable, "-m", "semma"]
    subprocess.run([*command, "init", tmp_path / "customers.xlsx", "--out", study, "--notebooks"], check=True)
    notebook = tmp_path / "notebooks" / "1_sample.ipynb"
    notebook.write_bytes(notebook.read_bytes().replace(b"Build inputs", b"Our own heading"))
    run = [*command, "run", study, "--out", tmp_path / "reports", "--set", "models=[regression]"]
    report = Path(subprocess.check_output(run, text=True).splitlines()[-1])
    assert "Our own heading" in report.read_text(encoding="utf-8")
    score(report.parent, out=tmp_path / "list.csv")
    assert pd.read_csv(tmp_path / "list.csv", dtype=str)["customer"].tolist() == frame["customer"].tolist()


def test_one_wild_target_spoils_no_prediction(tmp_path):
    frame = customers()
    spoilt = frame.assign(spend=frame["spend"].mask(frame.index == 3, 1e15))
    run, shown = run_here(write_study(tmp_path, spoilt, "target: spend\n"))
    assert 'In 1 of the cases "spend" is over 1,000 times its size in any other, up to about 1e+15' in shown
    assert (score(run.path, out=tmp_path / "list.csv")["prediction"] - frame["spend"]).abs().mean() < 10


def test_a_zero_target_with_mape_is_refused_before_fitting(tmp_path):
    frame = customers().assign(spend=lambda frame: frame["spend"] * (frame.index > 0))
    with pytest.raises(InputError, match="mape divides by the target"):
        training_cases(load_study(write_study(tmp_path, frame, "target: spend\ncriterion: mape\n")))
