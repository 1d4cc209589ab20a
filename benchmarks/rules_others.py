"""The scorecard on twenty tasks against two black boxes. Its defaults were tuned on the first ten only.

python benchmarks/rules_others.py

The logs have no labels, so the task is derived by script: from the first half of a typical sequence's length,
tell whether a chosen event comes later. The two events chosen are those that do so nearest to 10% and 30% of
the time.
"""

from collections import Counter

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from mining_job import read_sequences
from public_data import DATA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rules import cross_validate, folds
from semma import EventLog

LOGS = {
    "tuned on": ["sign", "msnbc", "fifa", "bible", "bms1"],
    "new": ["bpic2012_full", "unix", "skating", "card_status", "online_retail"],
}
CASES = 4_000
BLACK_BOXES = {
    "counts + logistic": make_pipeline(
        CountVectorizer(token_pattern=r"\S+"),
        FunctionTransformer(np.log1p),
        LogisticRegression(max_iter=1000),
    ),
    "n-grams + LightGBM": make_pipeline(
        CountVectorizer(token_pattern=r"\S+", ngram_range=(1, 3), min_df=5, dtype=np.float32),
        LGBMClassifier(learning_rate=0.05, n_jobs=1, verbose=-1),
    ),
}


def read(name):
    """A log as lists of words."""
    if name in ("unix", "skating"):
        events = pd.read_csv(DATA / "events" / f"{name}.events.csv.gz", keep_default_na=False)
    elif name == "card_status":
        events = pd.read_csv(DATA / "ledgers" / f"{name}.csv.gz").sort_values(["ID", "MONTHS_BALANCE"])
    elif name == "online_retail":
        events = pd.read_csv(DATA / "ledgers" / f"{name}.csv.gz", usecols=["CustomerID", "StockCode"]).iloc[
            :, ::-1
        ]
    else:
        return [list(map(str, one)) for one in read_sequences(name)]
    words = pd.Series(pd.factorize(events.iloc[:, -1])[0].astype(str), events.index)
    return words.groupby(events.iloc[:, 0]).agg(list).tolist()


def tasks(logs):
    for name in logs:
        sequences = read(name)
        cut = max(int(np.median(list(map(len, sequences)))) // 2, 3)
        longer = [one for one in sequences if len(one) > cut]
        drawn = [longer[at] for at in np.random.default_rng(0).permutation(len(longer))[:CASES]]
        later = Counter(event for one in drawn for event in sorted(set(one[cut:])))
        for share in (0.1, 0.3):
            event = min(later, key=lambda event: abs(later[event] - share * len(drawn)))
            del later[event]
            y = np.array([event in one[cut:] for one in drawn], int)
            yield f"{name}, event {event}", [one[:cut] for one in drawn], y


def measure(name, sequences, y):
    auc, rules = cross_validate(EventLog.of(sequences), y)
    texts = list(map(" ".join, sequences))
    theirs = {
        title: cross_val_score(model, texts, y, cv=folds(y), scoring="roc_auc").mean()
        for title, model in BLACK_BOXES.items()
    }
    return {"task": name, "cases": len(y), "share": y.mean(), **theirs, "scorecard": auc, "rules": rules}


if __name__ == "__main__":
    for group, logs in LOGS.items():
        table = pd.DataFrame([measure(*task) for task in tasks(logs)]).set_index("task").astype(float)
        table.loc[f"mean, {group}"] = table.mean()
        print(table.to_string(float_format="{:.4f}".format), flush=True)
