"""A planted change in simulated customers: does `partial_fit` recover where a frozen model does not?

python benchmarks/rules_adapting.py

One cause of debt holds throughout. After the third batch a second cause gives way to a new one. Each batch is
scored before any model learns from it.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from semma import SequenceRuleClassifier

EVENTS = [
    "REMINDER",
    "PAYMENT",
    "MOVE",
    "HANDSET",
    "ROAMING",
    "COMPLAINT",
    "LOGIN",
    "CALL",
    "BILL",
    "UPGRADE",
]
FIRST, BATCH, BATCHES, CHANGE, SEEDS = 4_000, 1_000, 12, 3, 5


def then(sequence, first, second):
    return first in sequence and second in sequence[sequence.index(first) :]


def customers(size, changed, random):
    """Sequences, labels and true log odds."""
    sequences = [random.choice(EVENTS, random.integers(4, 12)).tolist() for _ in range(size)]
    cause = ("ROAMING", "COMPLAINT") if changed else ("MOVE", "HANDSET")
    unpaid = np.array(["REMINDER" in one and "PAYMENT" not in one for one in sequences])
    logits = -3 + 1.5 * unpaid + 3 * np.array([then(one, *cause) for one in sequences])
    return sequences, (random.logistic(size=size) < logits).astype(int), logits


def history(seed):
    random = np.random.default_rng(seed)
    seen, labels, _ = customers(FIRST, False, random)
    models = {
        name: SequenceRuleClassifier().fit(seen, labels) for name in ("frozen", "partial_fit", "refitted")
    }
    for batch in range(1, BATCHES + 1):
        sequences, y, logits = customers(BATCH, batch > CHANGE, random)
        auc = {name: roc_auc_score(y, model.predict_proba(sequences)[:, 1]) for name, model in models.items()}
        yield {"batch": batch, "changed": batch > CHANGE, **auc, "true risk": roc_auc_score(y, logits)}
        seen, labels = seen + sequences, np.append(labels, y)
        models["partial_fit"].partial_fit(sequences, y)
        models["refitted"].fit(seen, labels)


if __name__ == "__main__":
    rows = pd.DataFrame([row for seed in range(SEEDS) for row in history(seed)])
    print(f"AUC, mean of {SEEDS} seeds. The refitted model learns anew from all cases so far.")
    print(rows.groupby(["batch", "changed"]).mean().to_string(float_format="{:.3f}".format))
