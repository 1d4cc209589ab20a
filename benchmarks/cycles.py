"""Two simulated years of monthly lists through the command line, and what each policy truly recovered.

python benchmarks/cycles.py [--first-release PATH_TO_ITS_SEMMA] [--seed N] [POLICY ...]

Every policy meets the same customers with the same luck. The models are trained again every six months.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from semma import assess

CUSTOMERS, WARM_UP, CYCLES, RETRAIN_EVERY = 4000, 15, 24, 6
MONTHS = pd.date_range("2023-01-31", periods=WARM_UP + CYCLES + 2, freq="ME")
ACTIONS = [
    {"name": "text", "cost": 0.5, "recovery": "5%"},
    {"name": "call", "cost": 8, "recovery": "20%", "capacity": 400},
    {"name": "suspension", "cost": 35, "recovery": "45%", "capacity": 60},
]
# The truth: an action takes this share off the hazard for two months. Repeating it renews that, and no more.
EFFECTS = {"text": 0.0, "call": 0.5, "suspension": 0.45}
STUDY = {
    "name": "cycles",
    "table": {"path": "customers.csv", "id": "id"},
    "events": {"path": "events.csv", "id": "id", "time": "date", "event": "event"},
    "target": {"event": "DEBT", "within": "60d", "cleared_by": "SETTLED"},
    "look_back": "3m",
    "exposure": "10 * bill",
    "models": ["regression", "boosting"],
    "rules": {"max_rules": 5},
    "folds": 3,
}


class Book:
    """A portfolio, month by month. A spell of trouble shows in reminders, and raises the hazard of a debt."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        score, bill = random.normal(size=CUSTOMERS).round(2), random.lognormal(4, 0.6, CUSTOMERS).round(2)
        self.ids = np.array([f"C{number:05}" for number in range(CUSTOMERS)])
        self.table = pd.DataFrame({"id": self.ids, "credit_score": score, "bill": bill})
        self.luck = random.random((len(MONTHS), 5, CUSTOMERS))
        self.trouble, self.in_debt = np.zeros((2, CUSTOMERS), bool)
        self.last = {name: np.full(CUSTOMERS, -9) for name in EFFECTS}
        self.month, self.events, self.losses, self.cost = -1, [], [], 0.0

    @property
    def date(self):
        return f"{MONTHS[self.month]:%Y-%m-%d}"

    def hazard(self, trouble):
        return 1 / (1 + np.exp(4.1 + 0.8 * self.table["credit_score"].to_numpy() - 1.6 * trouble))

    def pass_month(self):
        self.month += 1
        turns, reminds, falls, settles, days = self.luck[self.month]
        hazard = self.hazard(self.trouble) * ~self.in_debt
        for name, effect in EFFECTS.items():
            hazard *= 1 - effect * (self.month - self.last[name] <= 2)
        self.losses.append(hazard @ (10 * self.table["bill"]))
        fell, settled = falls < hazard, self.in_debt & (settles < 0.6)
        self.in_debt = fell | (self.in_debt & ~settled)
        self.trouble = turns < np.where(self.trouble, 0.8, 0.03)
        reminded = reminds < np.where(self.trouble, 0.7, 0.05)
        dates = MONTHS[self.month] - pd.to_timedelta((28 * days).astype(int), "D")
        for event, who in (("DEBT", fell), ("SETTLED", settled), ("REMINDER", reminded)):
            self.events.append(pd.DataFrame({"id": self.ids[who], "date": dates[who], "event": event}))

    def act(self, chosen):
        for action in ACTIONS:
            who = chosen.reindex(self.ids).to_numpy() == action["name"]
            self.last[action["name"]][who] = self.month
            self.cost += who.sum() * action["cost"]

    def true_risk(self):
        """Of a debt in the next two months, with no action."""
        stays = np.where(self.trouble, 0.8, 0.03)
        second = stays * self.hazard(True) + (1 - stays) * self.hazard(False)
        return pd.Series(1 - (1 - self.hazard(self.trouble)) * (1 - second), self.ids)


def nobody(book, cycle):
    return pd.Series(dtype=object)


def by_bill(book, cycle):
    ids = book.table[~book.in_debt].sort_values("bill", ascending=False)["id"]
    places = np.repeat(
        ["suspension", "call", "text"], [ACTIONS[2]["capacity"], ACTIONS[1]["capacity"], len(ids)]
    )
    return pd.Series(places[: len(ids)], ids)


class Team:
    """Exports each month's data, runs `semma`, and does what the list says."""

    def __init__(self, command, folder, control, is_new):
        self.command, self.folder, self.is_new, self.levels = command, folder, is_new, []
        self.study = STUDY | {"control": control, "actions": [dict(action) for action in ACTIONS]}
        if is_new:
            self.study["table"] = STUDY["table"] | {"fixed": "all"}
            self.study["actions"][2] |= {"after": "call", "rest": "6m"}

    def semma(self, *arguments):
        done = subprocess.run(
            [*self.command, *arguments], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode not in ((0, 3) if arguments[0] == "run" else (0,)):
            sys.exit(done.stderr)
        if done.returncode:
            print("  blocked:", done.stderr.splitlines()[-1])

    def __call__(self, book, cycle):
        book.table.to_csv(self.folder / "customers.csv", index=False)
        pd.concat(book.events).to_csv(self.folder / "events.csv", index=False)
        if cycle % RETRAIN_EVERY == 0:
            (self.folder / "study.yml").write_text(yaml.safe_dump(self.study))
            self.semma("run", "study.yml")
        reviews = self.is_new and (cycle + 1) % RETRAIN_EVERY == 0
        self.semma(
            "score", "reports/cycles", "--as-of", book.date, "--out", "list.csv", *["--report"] * reviews
        )
        if reviews:
            self.take_measured_recoveries(book.date)
        listed = pd.read_csv(self.folder / "list.csv", index_col="id")
        truth = book.true_risk()[listed.index]
        self.levels.append((listed["prediction"] @ listed["exposure"]) / (truth @ listed["exposure"]))
        return listed["action"]

    def take_measured_recoveries(self, date):
        for path in self.folder.glob(f"reports/cycles/private/scoring_{date}*/tables/*_each_action.csv"):
            offered = assess.format_measured_recoveries(pd.read_csv(path))
            print(f"  {date}: offered {offered}", flush=True)
            for action in self.study["actions"]:
                action["recovery"] = yaml.safe_load(offered.get(action["name"], "")) or action["recovery"]


def play(policy, seed):
    book = Book(seed)
    for month in range(len(MONTHS)):
        book.pass_month()
        if 0 <= (cycle := month + 1 - WARM_UP) < CYCLES:
            book.act(policy(book, cycle))
    return book


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-release", help="the semma command of release 0.1.0")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the studies, to look at afterwards")
    parser.add_argument("policies", nargs="*", default=["none", "bill", "first", "new"])
    given = parser.parse_args()
    if any(name.startswith("first") for name in given.policies) and not given.first_release:
        parser.error("the policy `first` needs --first-release")
    untouched = sum(play(nobody, given.seed).losses)
    teams = {
        "first": ([given.first_release], 0.1, False),
        "first-no-control": ([given.first_release], 0, False),
        "new": ([sys.executable, "-m", "semma"], 0.1, True),
    }
    for name in given.policies:
        with TemporaryDirectory() as temporary:
            (folder := (given.keep or Path(temporary)) / name).mkdir(parents=True)
            policy = {"none": nobody, "bill": by_bill}.get(name) or Team(
                teams[name][0], folder, *teams[name][1:]
            )
            book = play(policy, given.seed)
        saved = untouched - sum(book.losses)
        line = f"{name}: saved {saved:,.0f}, cost {book.cost:,.0f}, net {saved - book.cost:,.0f}"
        if name in teams:
            levels = np.reshape(policy.levels, (-1, RETRAIN_EVERY)).mean(axis=1).round(3)
            line += f"; money at risk over the truth, for each model: {levels}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
