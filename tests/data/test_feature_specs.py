"""A spec stores its features' definitions, and scoring and reason codes follow them."""

from dataclasses import replace

import pandas as pd
import pytest

from portfolios import build_scoring_dataset, build_training_dataset, events, history, table
from semma.data.spec import DatasetSpec
from semma.durations import Duration
from semma.model.reason_codes import _format_values


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    sales = (history()[["id", "month", "bill"]].rename(columns={"month": "time"}), {"amount": "bill"})
    dataset = build_training_dataset(
        tmp_path_factory.mktemp("features"),
        table=table().assign(**{"number of children": 0}),
        history=history(),
        events=events(),
        ledgers={"sales": sales},
        observe="2024-12-31",
        look_back="6m",
    )
    return DatasetSpec.from_state(dataset.recipe.to_state())


def test_a_definition_survives_storage(spec):
    feature = spec.features["days_since_PAY"]
    assert (feature.source, feature.column, feature.statistic) == ("events", "PAY", "recency")
    assert (feature.window, feature.unit) == (Duration(6, "month"), "day")
    assert spec.features["sales_bill_sum_30d"].window == Duration(30, "day")


def test_scoring_follows_the_stored_formula(tmp_path):
    sources = {"table": table(), "history": history()}
    spec = build_training_dataset(tmp_path, **sources, observe="2024-12-31").recipe
    changed = replace(spec.features["bill_max"], sql="MIN(x_bill)")
    stored = spec.copy_with(features=spec.features | {"bill_max": changed}).to_state()
    dataset, _ = build_scoring_dataset(DatasetSpec.from_state(stored), tmp_path, **sources)
    expected = history().groupby("id")["bill"].min()[dataset.ids]
    assert dataset.inputs["bill_max"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("PAY_count", 0.0, "no PAY in 6 months"),
        ("PAY_count", 2.0, "number of PAY in 6 months is 2"),
        ("days_since_PAY", 1.0, "last PAY 1 day ago"),
        ("days_since_PAY", None, "no PAY in 6 months"),
        ("sales_days_since_last", None, "no sales in 6 months"),
        ("sales_gap_vs_usual", 1.5, "time since the last of the sales over the usual gap is 1.5"),
        ("number of children", 0.0, "number of children is 0"),
    ],
)
def test_a_reason_is_worded_from_the_definition(spec, name, value, expected):
    texts = _format_values(spec.describe(name), pd.Series([value], dtype=float), spec.get_feature(name))
    assert texts.to_pylist() == [expected]
