import numpy as np
import pandas as pd
import pytest

from semma import InputError
from semma.ensemble.preparation import Preparation

ROWS = 200


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": np.where(np.arange(ROWS) < 20, np.nan, random.normal(40, 5, ROWS)),
            "bill": random.lognormal(4, 1, ROWS),
            "plan": ["basic"] * 120 + ["plus"] * 50 + [None] * 15 + [f"secret{n % 5}" for n in range(15)],
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, ROWS), "D"),
            "paperless": random.random(ROWS) < 0.5,
        }
    )


def test_useless_columns_are_set_aside_and_listed(frame):
    useless = {
        "empty": None,
        "same": 3,
        "same text": "a",
        "email": [f"c{n}@example.com" for n in range(ROWS)],
        "serial": np.arange(ROWS)[::-1],
        "account_id": np.arange(ROWS) ** 2,
    }
    preparation = Preparation().fit(frame.assign(**useless, cents=np.arange(ROWS) ** 2))
    reasons = preparation.table_.set_index("column")["set aside"].str.split(":").str[0]
    assert reasons[list(useless)].tolist() == ["empty", "constant", "constant", *["like an id"] * 3]
    assert preparation.inputs_ == [*frame, "cents"]


def test_a_lone_running_number_is_still_an_input():
    assert Preparation().fit(pd.DataFrame({"month": range(50)})).inputs_ == ["month"]


def test_a_flag_left_blank_for_no_is_an_input():
    flags = pd.DataFrame({"number": [1, np.nan] * 20, "text": ["Y", None] * 20})
    terms = Preparation().fit(flags).transform(flags)
    assert terms.columns[terms.nunique() == 2].tolist() == ["number is missing", "text = Y"]


def test_terms_are_complete_and_name_no_rare_level(frame):
    preparation = Preparation().fit(frame)
    terms = preparation.transform(frame)
    assert np.isfinite(terms).all(axis=None)
    assert {"age is missing", "bill (log)", "plan = plus", "plan is missing", "opened (weekday)"} <= set(
        terms
    )
    assert "secret" not in preparation.table_.to_csv() + " ".join(terms)
    filled = frame.age.fillna(round(frame.age.quantile(0.5, "lower"), 1))
    assert terms.age.to_numpy() == pytest.approx((filled - filled.mean()) / filled.std(ddof=0), abs=1e-5)


@pytest.mark.parametrize("wild", [1e15, -1e300, np.inf])
def test_one_wild_value_does_not_flatten_its_column(frame, wild):
    clean = Preparation().fit_transform(frame).age
    frame.loc[50, "age"] = wild
    terms = Preparation().fit_transform(frame)
    assert np.isfinite(terms).all(axis=None)
    assert terms.age.drop(50).to_numpy() == pytest.approx(clean.drop(50), abs=0.3)


def test_small_differences_between_large_numbers_survive():
    frame = pd.DataFrame({"reading": 1e12 + np.arange(50) / 10})
    assert Preparation().fit_transform(frame).reading.is_unique


def test_a_new_level_is_treated_as_a_rare_one(frame):
    preparation = Preparation().fit(frame)
    rare = frame.tail(1)
    assert preparation.transform(rare.assign(plan="new")).equals(preparation.transform(rare))


def test_the_same_values_in_other_types_give_the_same_terms(frame):
    frame["zone"] = pd.Categorical([1, 2] * 100)
    preparation = Preparation().fit(frame)
    other = frame.astype({"plan": "category", "age": "Float64", "paperless": object, "zone": float})
    other["opened"] = frame.opened.dt.date
    assert preparation.transform(other.iloc[:, ::-1]).equals(preparation.transform(frame))


def test_columns_that_are_empty_when_scoring_are_imputed(frame):
    terms = Preparation().fit(frame).transform(pd.DataFrame(dict.fromkeys(frame, (None, None))))
    assert np.isfinite(terms).all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename(columns={"bill": "bills"}), 'column "bill".*mean "bills"'),
        (lambda frame: frame.assign(age="old"), '"age" held numbers'),
        (lambda frame: frame.assign(opened=5), '"opened" held dates'),
        (lambda frame: frame.rename(columns={"bill": "age"}), 'Two columns are named "age"'),
    ],
)
def test_rows_of_another_shape_are_refused(frame, change, message):
    with pytest.raises(InputError, match=message):
        Preparation().fit(frame).transform(change(frame))


def test_a_rare_level_weighs_the_same_as_a_column_of_zeros_and_ones():
    X = pd.DataFrame({"plan": ["basic"] * 980 + ["pro"] * 20})
    terms = Preparation().fit_transform(X.assign(is_pro=(X.plan == "pro").astype(int)))
    assert terms["is_pro"].tolist() == pytest.approx(terms["plan = pro"].tolist())
