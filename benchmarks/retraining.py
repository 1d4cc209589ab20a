"""Whether a model that is trained after 18 months of calls still predicts the risk with no action.

python benchmarks/retraining.py [SEEDS]

The portfolio is that of cycles.py, where a call halves the hazard. The study assumes 20%.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import yaml
from cycles import STUDY, Book

import semma
from semma import assess
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.durations import Duration
from semma.model.fitting import Training
from semma.model.inputs import Inputs
from semma.scoring.records import parse_date_label
from semma.study.decisions import Action
from semma.study.loading import load_study

CALL = {"name": "call", "cost": 8, "recovery": "20%", "capacity": 600, "rest": "0d"}
QUIET, CALLING = 4, 18


def trained(study, cases, history):
    """The Model notebook's steps, without its rules and filters."""

    def add_weights(dataset):
        arguments = history, study.actions, dataset.recipe.horizon, dataset.outcome_time
        correction = assess.compute_no_action_weights(dataset.ids, dataset.as_of, dataset.y, *arguments)
        return dataset.multiply_weights(correction.weights)

    training = Training(study, cases, Inputs.from_dataset(cases.train), add_weights)
    training.fit_combiners({"mixer": semma.ComponentMixer()}, training.fit_pool(study.models))
    return training.refit(training.choose("mixer"))


def levels(seed, folder):
    """The predicted money at risk over the true one, for everyone and for the 600 who would be called."""
    book, made = Book(seed), []
    ladder = assess.EscalationPolicy([Action(**CALL)], Duration(60, "day"), 0.1, 0.1, seed)
    for month in range(QUIET + CALLING + 1):
        book.pass_month()
        rows = book.table.assign(prediction=book.true_risk().to_numpy(), exposure=10 * book.table["bill"])
        rows = rows[~book.in_debt].reset_index(drop=True)
        if QUIET <= month < QUIET + CALLING:
            history = assess.ActionHistory.of(pd.concat(made)) if made else assess.ActionHistory()
            made.append(ladder.assign(rows, rows, parse_date_label(book.date), history))
            book.act(made[-1].set_index("id")["action"])

    book.table.to_csv(folder / "customers.csv", index=False)
    pd.concat(book.events).to_csv(folder / "events.csv", index=False)
    study = STUDY | {
        "table": STUDY["table"] | {"fixed": "all"},
        "actions": [CALL],
        "control": 0.1,
        "seed": seed,
    }
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    truth = rows.set_index("id").eval("prediction * exposure")
    study = load_study(folder / "study.yml")
    cases = training_cases(study)
    (today,) = scoring_batches(cases.recipe, study, book.date)
    top = None
    histories = {"corrected": assess.ActionHistory.of(pd.concat(made)), "uncorrected": assess.ActionHistory()}
    for name, history in histories.items():
        listed = pd.DataFrame({"prediction": trained(study, cases, history).apply(today).champion}, today.ids)
        listed["exposure"] = rows.set_index("id")["exposure"]
        found = listed.eval("prediction * exposure")
        top = found.nlargest(CALL["capacity"]).index if top is None else top
        yield {
            "seed": seed,
            "model": name,
            "all": found.sum() / truth.sum(),
            "called": found[top].sum() / truth[top].sum(),
        }


if __name__ == "__main__":
    found = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10):
        with TemporaryDirectory() as folder:
            found += levels(seed, Path(folder))
        print(*found[-2:], sep="\n", flush=True)
    print(pd.DataFrame(found).groupby("model")[["all", "called"]].agg(["mean", "min", "max"]).round(3))
