"""How often `semma score` refuses sound data or warns of drift, and how often it catches a planted fault.

python benchmarks/extracts.py [--held-out] [--only NAME ...] [--lists 40] [--seed 0] [--snapshots run]

Each portfolio's model is trained on its first months by `semma.run_study`. Each list is made by `semma.score`
for a later date, from files that were cut off on that date, for all customers or for 100 drawn at random.
One list in eight also gets each fault, and a shift in the model's leading input.
"""

import argparse
import json
import logging
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from extract_portfolios import HELD_OUT, TUNED

import semma
from semma.data.dataset_store import load_dataset
from semma.model.store import load_model
from semma.runs.directory import list_runs

MAX_DRIFT = 0.25
MIN_PLANTED_PSI = 2 * MAX_DRIFT
STANDARD_SOURCES = ("table", "history", "events")


def export_sources(portfolio, day, customers=None):
    """Return each source's frame as it stood at the end of `day`."""
    midnight, frames = pd.Timestamp(day) + pd.Timedelta(days=1), {}
    for name, (frame, roles) in portfolio.sources.items():
        frame = frame if customers is None else frame[frame[roles["id"]].isin(customers)]
        frame = frame[frame[roles["time"]] < midnight] if "time" in roles else frame
        if "paid" in roles:
            frame = frame.copy()
            frame.loc[frame[roles["paid"]] >= midnight, [roles["paid"], *portfolio.filled_at_payment]] = None
        frames[name] = frame
    return frames


def plant_faults(portfolio, frames, day, customers):
    """Yield each fault's name, and the frames that it replaces."""
    day, amount = pd.Timestamp(day), portfolio.amount_column
    for name, frame in frames.items():
        roles = portfolio.sources[name][1]
        faulty = {"loaded twice": pd.concat([frame, frame])}
        if time := roles.get("time"):
            is_kept = frame[roles["id"]].isin(frame[roles["id"]].unique()[::2])
            is_earlier = frame[time] <= day - pd.DateOffset(months=1)
            faulty["last month has half the customers"] = frame[is_kept | is_earlier]
        if time and name != "history":
            faulty["ends three weeks early"] = export_sources(
                portfolio, day - pd.Timedelta(weeks=3), customers
            )[name]
        if amount in frame:
            faulty["amounts in cents"] = frame.assign(**{amount: frame[amount] * 100})
            faulty["an input all empty"] = frame.assign(**{amount: np.nan})
        if event := roles.get("event"):
            kind = frame[event].value_counts().index[:3][-1]
            faulty["a kind of event vanishes"] = frame[frame[event] != kind]
            respelt = frame[event].astype("str").replace(kind, kind.swapcase())
            faulty["a kind changes case"] = frame.assign(**{event: respelt})
        for fault, replacement in faulty.items():
            if not replacement.equals(frame):
                yield f"{name}: {fault}", {name: replacement}
        if replacements := keep_open_items(frames, name, roles, day - pd.Timedelta(days=30)):
            yield f"{name}: only open items and the last 30 days' paid ones", replacements


def keep_open_items(frames, name, roles, cutoff):
    """Return the frames without the invoices that were paid by `cutoff`, if the source records payment."""
    frame = frames[name]
    if "paid" in roles:
        return {name: frame[~(frame[roles["paid"]] <= cutoff)]}
    if "settles" not in roles:
        return {}
    invoices, key = frames[roles["settles"]], roles["key"]
    paid = frame[frame[roles["time"]] <= cutoff].groupby(key)[roles["amount"]].sum()
    invoices = invoices[invoices[key].map(paid).fillna(0) < invoices["total"] - 0.005]
    return {roles["settles"]: invoices, name: frame[frame[key].isin(invoices[key])]}


def compute_plain_psi(trained, actual):
    """Return the PSI of `actual` over the deciles, or the categories, of `trained`."""
    if pd.api.types.is_numeric_dtype(trained):
        edges = trained.quantile(np.arange(1, 10) / 10).unique()
        trained, actual = (
            pd.Series(np.where(each.isna(), -1, np.searchsorted(edges, each))) for each in (trained, actual)
        )
    counts = pd.concat([each.value_counts(dropna=False) for each in (trained, actual)], axis=1).fillna(0.5)
    old, new = (counts / counts.sum()).to_numpy().T
    return (new - old) @ np.log(new / old)


def draw_shifted_customers(values, trained, random):
    """Return all customers on one side of the median of `values` and 15% of the others, and their plain PSI.

    It is the side that leads further from `trained`: the other may only undo a drift since training.
    """
    ranks = values.rank(na_option="top").groupby(level=0).mean()
    is_drawn = random.random(len(ranks)) < 0.15
    sides = [ranks.index[side | is_drawn] for side in (ranks > ranks.median(), ranks < ranks.median())]
    psis = [compute_plain_psi(trained, values[values.index.isin(side)]) for side in sides]
    return sides[np.argmax(psis)], max(psis)


def write_sources(directory, frames):
    """Return the arguments of `semma.score` that name the written files."""
    directory.mkdir(parents=True, exist_ok=True)
    arguments = {"ledgers": {}}
    for name, frame in frames.items():
        frame.to_parquet(path := directory / f"{name}.parquet", index=False)
        (arguments if name in STANDARD_SOURCES else arguments["ledgers"])[name] = path
    return arguments


def train_model(portfolio, directory):
    """Return the run in `directory`, which is made if there is none."""
    if runs := [run for run in list_runs(directory / "extracts") if run.finished]:
        return runs[0]
    write_sources(directory, export_sources(portfolio, portfolio.trained_until))
    document = {"name": "extracts", **portfolio.settings}
    for name, (_, roles) in portfolio.sources.items():
        block = document if name in STANDARD_SOURCES else document.setdefault("ledgers", {})
        block[name] = {"path": f"{name}.parquet", **roles}
    (directory / "study.yml").write_text(json.dumps(document))
    return semma.run_study(directory / "study.yml", directory)


class Scorer:
    """Scores with a copy of a run's study, in which lists may be recorded and snapshots deleted."""

    def __init__(self, run, directory, snapshots):
        shutil.rmtree(directory, ignore_errors=True)
        self.directory, self.run = (
            directory,
            shutil.copytree(run.study_directory, directory / "study") / run.id,
        )
        if snapshots == "none":
            (self.run / "private" / "extract_snapshot.parquet").unlink(missing_ok=True)

    def score(self, frames, day, out=None, **settings):
        """Return the list and None, or None and the cause of its refusal."""
        sources = write_sources(self.directory, frames) if frames else {}
        try:
            return semma.score(self.run, out, as_of=day, settings=settings, **sources), None
        except semma.InputError as error:
            finding = re.search(r"\n  (\w+:.+?): ", str(error))
            return None, finding[1] if finding else str(error)[:40]


def get_drift_warning(checks):
    return next(
        (each["message"] for each in checks if each["code"] == "max_drift" and not each["passed"]), ""
    )


def measure_portfolio(name, portfolio, directory, arguments):
    """Print the outcomes for each size of list, and return their totals."""
    run, totals = train_model(portfolio, directory / name), Counter()
    model = load_model(run.model)
    ranked_inputs = pd.read_parquet(run.private / "importance.parquet")["input"]
    leading_input = next(each for each in ranked_inputs if each in model.recipe.inputs)
    trained_values = load_dataset(run.private / "cases").frame[leading_input]
    drift_settings = {"checks.max_drift": MAX_DRIFT, "keep": [leading_input]}
    random, shift_random = np.random.default_rng(arguments.seed), np.random.default_rng(arguments.seed)
    frame, roles = list(portfolio.sources.values())[-1]
    days = pd.date_range(portfolio.trained_until, frame[roles["time"]].max())[1:].strftime("%Y-%m-%d")

    scorer = Scorer(run, directory / "scoring", arguments.snapshots)
    first_day = frame[roles["time"]].min() + pd.DateOffset(months=2)
    training_days = pd.date_range(first_day, portfolio.trained_until, periods=10).strftime("%Y-%m-%d")
    refusals = [cause for day in training_days if (cause := scorer.score(None, day)[1])]
    run_warning = get_drift_warning(run.summary()["checks"])
    totals += {"runs": 1, "runs with a drift warning": bool(run_warning)}
    totals += {"lists from training data": len(training_days), "of those refused": len(refusals)}
    print(f"{name}: leading input {leading_input}; training data refused: {refusals} {run_warning}")

    for size in ("all", 100):
        counts, details = Counter(), defaultdict(list)
        for index, day in enumerate(map(str, random.choice(days, arguments.lists, replace=False))):
            active = frame[roles["id"]][frame[roles["time"]] <= day].unique()
            customers = (
                None if size == "all" else random.choice(active, min(size, len(active)), replace=False)
            )
            if arguments.snapshots == "list":
                scorer = Scorer(run, directory / "scoring", arguments.snapshots)
                month_before = f"{pd.Timestamp(day) - pd.DateOffset(months=1):%Y-%m-%d}"
                previous = export_sources(portfolio, month_before, customers)
                scorer.score(previous, month_before, scorer.directory / "previous.csv")
            frames = export_sources(portfolio, day, customers)
            listed, cause = scorer.score(frames, day, **drift_settings)
            if cause and cause.startswith("There is no case"):
                counts["dates with no case"] += 1
                continue
            warning = "" if cause else get_drift_warning(listed.attrs["checks"])
            counts += {"sound lists": 1, "refused": bool(cause), "drift warnings": bool(warning)}
            details["refused"] += [f"{cause} {day}"] * bool(cause)
            details["drift"] += re.findall(r'"(.+?)"', warning)[:1]
            if index >= arguments.lists // 8:
                continue
            for fault, replacements in plant_faults(portfolio, frames, day, customers):
                is_caught = bool(scorer.score(frames | replacements, day)[1])
                counts += {"faults": 1, "caught": is_caught}
                details["missed"] += [fault] * (not is_caught)
            if size == "all" and not cause:
                values = listed[leading_input].set_axis(listed[model.recipe.id_name])
                drawn, psi = draw_shifted_customers(values, trained_values, shift_random)
                if psi < MIN_PLANTED_PSI:
                    counts["shifts too small to plant"] += 1
                    continue
                shifted = active[~np.isin(active.astype(str), values.index.difference(drawn))]
                listed, cause = scorer.score(export_sources(portfolio, day, shifted), day, **drift_settings)
                is_named = not cause and f'"{leading_input}"' in get_drift_warning(listed.attrs["checks"])
                counts += {"shifts": 1, "named": is_named}
                details["shift not named"] += [cause or f"{len(drawn)} customers"] * (not is_named)
        print(f"  {size} customers: {dict(counts)}", flush=True)
        for outcome, items in details.items():
            print(f"    {outcome}: {dict(Counter(items))}\n" * bool(items), end="", flush=True)
        totals += counts
    return totals


def main():
    portfolios = TUNED | HELD_OUT
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--only", nargs="+", choices=portfolios)
    parser.add_argument(
        "--snapshots",
        choices=["run", "list", "none"],
        default="run",
        help="The previous extract: the run's; that of a list recorded a month before; or none.",
    )
    parser.add_argument("--directory", type=Path, help="Keep the runs here, and reuse those that exist.")
    arguments = parser.parse_args()
    logging.disable()
    totals = Counter()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.directory or Path(temporary_directory)
        for name in arguments.only or (HELD_OUT if arguments.held_out else TUNED):
            totals += measure_portfolio(name, portfolios[name](), directory, arguments)
    print("Total:", dict(totals))


if __name__ == "__main__":
    main()
