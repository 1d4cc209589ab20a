"""A kind of base estimator is its spec: nothing else needs to know it."""

import subprocess
import sys
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
import pytest

from semma import EnsembleRegressor, InputError
from semma.ensemble.estimators.estimator_spec import EstimatorSpec, SubmodelSpec
from semma.ensemble.estimators.registry import ESTIMATORS
from semma.ensemble.kinds import check_models
from semma.export.dialects import DIALECTS
from semma.export.ensemble_sql import EnsembleSql
from semma.export.formulas import Formulas
from semma.storage import load_state, save_state


@dataclass
class Slope:
    value: float

    def predict(self, rows):
        return self.value * rows.terms[:, 0]


def fit_slope(task):
    term = task.train.terms[:, 0]
    return {"slope": Slope(float(term @ task.train.target / (term @ term + task.settings["penalty"])))}, {}


SLOPE = EstimatorSpec(
    name="slope",
    defaults={"penalty": 1.0},
    ranges={"penalty": (0, 10)},
    fit=fit_slope,
    submodels=(
        SubmodelSpec(
            "slope",
            lambda state: Slope(**state),
            lambda slope, sql: sql.add_weighted_sum(sql.terms[:1], [slope.value], 0),
        ),
    ),
)


def test_a_registered_kind_is_validated_fitted_stored_and_exported(monkeypatch, tmp_path):
    monkeypatch.setitem(ESTIMATORS, SLOPE.name, SLOPE)
    assert list(check_models(None))[-1] == "slope"
    with pytest.raises(InputError, match=r"penalty of .* from 0 to 10"):
        check_models({"slope": {"penalty": 11}})

    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    y = 50 + 3 * X["x"].to_numpy()
    fitted = EnsembleRegressor({"slope": {"penalty": 0}}, cv=2).fit_pool(X, y).choose("slope")
    save_state(fitted.to_state(explained=False), tmp_path / "model")
    stored = EnsembleRegressor.from_state(load_state(tmp_path / "model"))
    assert stored.predict(X) == pytest.approx(y, abs=0.2)

    formulas = Formulas(DIALECTS["duckdb"])
    result = EnsembleSql(formulas, stored, {"x": formulas.column("x")}, {}, None).prediction("slope")
    queries, references = formulas.write_steps([result], "cases", {})
    steps = ", ".join(f"{name} AS ({query})" for name, query in queries.items())
    with duckdb.connect() as connection:
        connection.register("cases", X)
        rows = connection.sql(f"WITH {steps} SELECT {references[result]} FROM {list(queries)[-1]}").fetchall()
    assert np.ravel(rows) == pytest.approx(stored.predict(X))


@pytest.mark.parametrize("spec", ESTIMATORS.values(), ids=ESTIMATORS)
def test_each_numeric_setting_has_a_range(spec):
    assert {key for key, value in spec.defaults.items() if not isinstance(value, bool)} == set(spec.ranges)


def test_validating_a_pool_imports_no_numerical_library():
    script = (
        "import sys; from semma.ensemble.kinds import check_models; check_models(None); print(*sys.modules)"
    )
    modules = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout
    assert {"numpy", "pandas", "sklearn"}.isdisjoint(modules.split())
