"""Times each feature through the library, the command line and the notebooks, on two simulated portfolios.

python benchmarks/everything.py [SMALL LARGE]
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from commands import run_module

import semma
from semma import assess
from semma.data.profiling import summarise_columns, variable_worth
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.demo import write_demo
from semma.model.store import load_model
from semma.quality.leakage import find_leaks
from semma.runs.directory import find_run
from semma.runs.notebooks import find_notebooks, get_stage_name
from semma.scoring.extract_checks import check_extracts
from semma.study.loading import load_study

SEED = 2027  # Not the demo's.


def library(study_file, run):
    """Yields each feature's name once it has run."""
    study = load_study(study_file)
    events = semma.read_table(study.events.path)
    yield "read the event log"
    semma.EventLog.from_frame(events, id="customer", time="date", event="event")
    yield "make an `EventLog`"
    cases = training_cases(study)
    train, test = cases.train, cases.test
    X, y = train.inputs, train.y
    yield "build cases from three sources"
    summarise_columns(X, y), variable_worth(X, y), find_leaks(X, y, train.events)
    yield "profile, and check for leaks"
    semma.mine_patterns(train.events, 0.01)
    yield "mine patterns at 1%"
    rules = semma.SequenceRuleClassifier().fit(train.events, y)
    yield "fit the rules"
    rules.predict_proba(test.events), rules.reasons(test.events)
    yield "apply the rules, with reasons"
    ensemble = semma.EnsembleClassifier().fit(X, y)
    yield "fit the ensemble"
    risk = ensemble.predict_proba(test.inputs)[:, 1]
    yield "apply the ensemble"
    for decomposition in ("pca", "ica", "nmf"):
        semma.ComponentFilter(decomposition, "log_loss").fit(ensemble.oof_[ensemble.members_], y)
    yield "fit PCA, ICA and NMF filters"
    semma.ComponentMixer("log_loss").fit(ensemble.oof_[ensemble.members_], y)
    yield "fit the mixer"
    assess.PersonalLimits().fit(train.earlier, train.usual, train.latest)
    yield "fit personal limits"
    assess.assign_actions(risk, test.frame["bill_last"], study.actions, test.ids)
    yield "assign actions"
    semma.PointsScorecard().fit(X, y)
    yield "fit a points scorecard"
    ensemble.contributions(test.inputs)
    yield "Shapley values for reasons"
    training_cases(load_study(study_file.with_name("invoices.yml")))
    yield "build invoice cases from two ledgers, with open items"
    model = load_model(find_run(run).model)
    batches = scoring_batches(model.recipe, study)
    yield "load a model, and read today's sources"
    check_extracts(model, batches, [])
    yield "check the extracts"
    semma.score(run)
    yield "`semma.score`"
    semma.export_run(run, "postgres")
    yield "`semma.export_run`"


def measure(folder, customers):
    study_file = write_demo(folder, customers, SEED)
    study, times = load_study(study_file), {}

    def command(name, *arguments, status=0):
        result = run_module("semma", *arguments, status=status)
        times["Command line", name] = result.seconds
        return result.last_line

    sources = {name: Path(getattr(study, name).path) for name in ("table", "history", "events")}
    command("`--help`", "--help")
    command("a settings error", "run", study_file, "--set", "sed=1", status=2)
    command("`init`", "init", *sources.values(), "--out", folder / "proposed.yml")
    run = Path(command("`run`", "run", study_file, "--out", folder)).parent
    command("`approve`", "approve", run)
    score = ["score", run, "--trial", "--out"]
    command("`score`, 100 customers", *score, folder / "few.csv", *first_hundred(sources))
    command("`score`, all", *score, folder / "list.csv")
    command("`score`, all, as `.xlsx`", *score, folder / "list.xlsx")
    command("`score --report`", *score, folder / "list.csv", "--report")
    for date in pd.date_range(end="2025-12-24", periods=24, freq="7D"):
        semma.score(run, folder / "sent.csv", as_of=date.date())
    command("`score --report`, following up 24 lists", *score, folder / "list.csv", "--report")
    command("`export`", "export", run, "--dialect", "postgres", "--out", folder / "score.sql")
    invoices = Path(command("`run`, invoices", "run", folder / "invoices.yml", "--out", folder)).parent
    command("`score`, invoices", "score", invoices, "--out", folder / "invoices list.csv")

    in_one_kernel = json.loads((run / "summary.json").read_bytes())["timings"]
    for notebook in find_notebooks(None):
        stage = get_stage_name(notebook)
        parameters = ["-p", "study", study_file, "-p", "run_dir", folder / "alone"]
        times["Notebook in a run", stage] = in_one_kernel[stage]
        times["Notebook alone", stage] = run_module(
            "papermill", notebook, folder / "o.ipynb", *parameters
        ).seconds

    for stage, seconds in json.loads((invoices / "summary.json").read_bytes())["timings"].items():
        times["Notebook in a run", f"{stage}, invoices"] = seconds

    started = time.perf_counter()
    for feature in library(study_file, run):
        times["Library", feature] = time.perf_counter() - started
        started = time.perf_counter()
    return times


def first_hundred(sources):
    """The options that score a hundred customers, from files that hold only them."""
    frames = {name: semma.read_table(path) for name, path in sources.items()}
    chosen = frames["table"]["customer"].head(100)
    for name, frame in frames.items():
        path = sources[name].with_name(f"few {name}.csv")
        frame[frame["customer"].isin(chosen)].to_csv(path, index=False)
        yield from (f"--{name}", path)


def main(sizes):
    with TemporaryDirectory() as name:
        folder = Path(name)
        warm_up = run_module("semma", "demo", "--out", folder / "warm-up").last_line
        list(library(folder / "warm-up" / "demo-data" / "study.yml", warm_up))
        demo = run_module("semma", "demo", "--out", folder / "demo").seconds
        times = pd.DataFrame({size: measure(folder / str(size), size) for size in sizes})
    print("| Interface | Feature |", " | ".join(f"{size:,} customers" for size in sizes), "|")
    print("|---|---|" + "--:|" * len(sizes))
    for (interface, feature), row in times.sort_index(level=0, sort_remaining=False).iterrows():
        print(f"| {interface} | {feature} |", " | ".join(f"{seconds:.2f}" for seconds in row), "|")
    print(f"\n`semma demo` takes {demo:.1f} s.")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 50_000])
