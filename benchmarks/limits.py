"""Personal limits on the Taiwan September bill at a 5% alert rate, beside the limits set by hand."""

import numpy as np
import pandas as pd
from public_data import DATA

from semma import EnsembleRegressor, assess

RATE = 0.05
SEEDS = range(3)
BILLS = [f"BILL_AMT{month}" for month in range(2, 7)]
NOT_YET_KNOWN = ["ID", "default payment next month", "PAY_0", "PAY_AMT1"]


def backtest(table, seed):
    X, bill = table.drop(columns=[*NOT_YET_KNOWN, "BILL_AMT1"]), table["BILL_AMT1"]
    test = np.random.default_rng(seed).random(len(X)) < 0.25
    model = EnsembleRegressor(random_state=seed).fit(X[~test], bill[~test])
    predicted = model.predict(X[test])
    personal = assess.PersonalLimits(RATE, seed).fit(X[~test], model.oof_[model.champion_], bill[~test])

    usual = X[BILLS].mean(axis=1)
    limits = assess.compute_simple_limits(RATE, bill[~test], test.sum(), usual[~test], usual[test])
    limits["personal limit"] = personal.limit(X[test], predicted)
    result = assess.backtest_limits(
        limits, assess.EvaluationSet.from_arrays(bill[test], predicted), RATE
    ).drop(columns=["low", "high"])
    result.insert(2, "÷ multiple", result["pinball loss"] / result["pinball loss"][1])
    result.insert(0, "split", seed)
    return result.rename(columns=lambda name: name.removesuffix(" fifth rate"))


if __name__ == "__main__":
    credit = pd.read_csv(DATA / "tables" / "taiwan_credit.csv.gz")
    results = pd.concat([backtest(credit, seed) for seed in SEEDS])
    formats = {"pinball loss": "{:,.0f}".format, "÷ multiple": "{:.3f}".format}
    print(results.to_string(index=False, formatters=formats, float_format="{:.1%}".format))
