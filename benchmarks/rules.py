"""Skill of the rule classifiers on public event logs, beside the baselines of events/reference.csv.

python benchmarks/rules.py [SET ...]

The folds are the baselines': StratifiedKFold(5, shuffle=True, random_state=0) over the label file's rows.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from public_data import DATA
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from semma import EventLog, SequenceRuleClassifier

LARGER = ["taiwan", "bpic2012_loan", "traffic_fines", "hospital_billing", "hdfs"]
SMALL = "berka_default"
MANY_CLASSES = ["aslbu", "skating", "unix"]
METHODS = {
    "scorecard": {},
    "paper": {"method": "paper"},
    "paper, positive only": {"method": "paper", "negative_rules": False},
}


def load(name):
    events = pd.read_csv(DATA / "events" / f"{name}.events.csv.gz", keep_default_na=False, low_memory=False)
    labels = pd.read_csv(DATA / "events" / f"{name}.labels.csv", keep_default_na=False)
    if not pd.api.types.is_numeric_dtype(events.time):
        events["time"] = pd.to_datetime(events.time, format="ISO8601")
    log = EventLog.from_frame(events, id="case_id", time="time", event="activity", ids=labels.case_id)
    return log, labels.label.to_numpy()


def order_only(log):
    """The log without its clock, which the baselines do not see either."""
    return replace(log, times=log.steps() - log.steps()[log.offsets[log.owners()]])


def folds(y, seed=0):
    return StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y)


def cross_validate(log, y, seed=0, **settings):
    """The mean AUC, or accuracy with more than two classes, and the mean number of rules."""
    results = []
    for train, test in folds(y, seed):
        model = SequenceRuleClassifier(**settings).fit(log[train], y[train])
        if len(model.classes_) == 2:
            score = roc_auc_score(y[test], model.predict_proba(log[test])[:, 1])
        else:
            score = accuracy_score(y[test], model.predict(log[test]))
        results.append((score, len(model.rules_)))
    return np.mean(results, axis=0)


def shuffled(log, y):
    """The number of rules found on each of 20 shuffles of the labels."""
    random = np.random.default_rng(0)
    return [len(SequenceRuleClassifier().fit(log, random.permutation(y)).rules_) for _ in range(20)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*LARGER, SMALL, *MANY_CLASSES])
    options = parser.parse_args()
    table = pd.read_csv(DATA / "events" / "reference.csv", index_col="name").loc[options.sets]
    for name in options.sets:
        log, y = load(name)
        for method, settings in METHODS.items():
            table.loc[name, [method, f"{method}: rules"]] = cross_validate(log, y, **settings)
        table.loc[name, "scorecard, order only"] = cross_validate(order_only(log), y)[0]
        counts = shuffled(log, y)
        table.loc[name, ["shuffled: median rules", "any"]] = np.median(counts), np.count_nonzero(counts)
    for title, group in (("five larger", LARGER), ("many classes", MANY_CLASSES)):
        if set(group) <= set(options.sets):
            table.loc[f"mean, {title}"] = table.loc[group].mean(numeric_only=True)
    print(table.to_string(float_format="{:.4f}".format, na_rep=""), flush=True)
    if SMALL in options.sets:
        log, y = load(SMALL)
        for method, settings in METHODS.items():
            auc = [cross_validate(log, y, seed, **settings)[0] for seed in range(10)]
            print(f"{SMALL}, ten fold seeds, {method}: {np.mean(auc):.3f} ({min(auc):.3f} to {max(auc):.3f})")


if __name__ == "__main__":
    main()
