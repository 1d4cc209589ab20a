"""Each key of the study takes effect or is refused, in a run and in scoring."""

import shutil
from types import SimpleNamespace

import pytest

import semma
from semma.demo import simulate
from semma.study.loading import StudyFile, load_study, refuse_overwriting, save_for_scoring, study_for_scoring
from semma.study.messages import blocks_at
from semma.study.scope import FOR_SCORING, STAGES, check_for_run, is_for_scoring, is_read_by
from studies import QUICK, run_here, table

STUDY = """
name: all
vars: {where: North, file: customers}
table: {path: '{file}.csv', id: customer, fixed: [region, plan_price, credit_score]}
history: {path: bills.csv, id: customer, time: month}
events: {path: events.csv, id: customer, time: date, event: event}
ledgers: {usage: {path: usage.csv, id: customer, time: month, amount: data_gb}}
lookups: {regions: {path: regions.csv, key: region, fixed: all}}
target: {event: DEBT, within: 60d, cleared_by: DEBT_SETTLED}
observe: {dates: [2025-04-30, 2025-07-31, 2025-10-31]}
where: region != '{where}'
sample: {rows: 100000}
limits: {of: bill}
exposure: bill
actions: [{name: call, cost: 0.1, recovery: 0.2}]
control: 0.2
ignore: [name, email]
"""
# For each key that scoring accepts, a change that must show in the list.
CHANGES = {
    "run_date": "run_date=2025-11-30",
    "vars": "vars.where=South",
    "observe.dates": "observe.dates=[2025-11-30]",
    "where": "where=plan_price > 30",
    "exposure": "exposure=bill * 2",
    "actions": "actions.0.capacity=3",
    "control": "control=0.5",
    "seed": "seed=1",
    "keep": "keep=email",
    "reasons": "reasons={credit_score: a low score}",
}
# These show in the checks, in how the work is done, or on later lists.
NOT_IN_THE_LIST = {"checks.max_drift", "dask", "time_limit", "notebooks", "contacts", "holdout"}


def list_schema_keys(key=()):
    for name in {name for block in blocks_at(key) for name in block.model_fields}:
        item_key = {"ledgers": ("usage",), "lookups": ("regions",), "actions": (0,)}.get(name, ()) * (not key)
        yield from list(list_schema_keys((*key, name, *item_key))) or [(*key, name)]


def join_key(key):
    return ".".join(map(str, key))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("all")
    for name, frame in (frames := simulate(700)).items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    frames["bills"].query("data_gb > 20").drop(columns="bill").to_csv(directory / "usage.csv", index=False)
    (directory / "regions.csv").write_text("region,towns\nSouth,3\nEast,5\nWest,9\nNorth,4\n")
    (directory / "study.yml").write_text(STUDY + QUICK)
    return run_here(directory / "study.yml")[0]


@pytest.fixture(scope="module")
def listed(run):
    return semma.score(run)


def test_every_key_affects_a_stage_or_scoring():
    run_keys = [join_key(key) for key in list_schema_keys() if not is_for_scoring(key)]
    assert [key for key in run_keys if not any(is_read_by(key, stage) for stage in STAGES)] == []


def test_scoring_refuses_every_key_that_it_would_not_act_on(run):
    assert set(FOR_SCORING) == CHANGES.keys() | NOT_IN_THE_LIST
    refused = [join_key(key) for key in list_schema_keys() if not is_for_scoring(key)]
    assert {"champion", "ignore", "table.fixed", "ledgers.usage.known", "observe.every"} <= set(refused)
    for key in refused:
        with pytest.raises(semma.InputError, match="was fixed when the model was made"):
            study_for_scoring(run, [f"{key}=changed"])
    with pytest.raises(semma.InputError, match="`limits` was fixed"):
        study_for_scoring(run, ["limits="])
    assert study_for_scoring(run, ["folds=3"]).folds == 3  # as it was in the run


@pytest.mark.parametrize("key", CHANGES)
def test_what_scoring_accepts_changes_the_list(run, listed, key):
    assert not semma.score(run, settings=[CHANGES[key]]).equals(listed)


def test_wording_for_a_reason_that_this_model_cannot_give_is_refused(run):
    with pytest.raises(semma.InputError, match="no reason code"):
        semma.score(run, settings=["reasons={already_late: Overdue}"])


def test_explore_shows_patterns_and_all_four_types_of_rule(run):
    assert table(run, "frequent_patterns")["support"].min() > 27  # nine customers, on three dates
    rules = table(run, "the_strongest_rules_of_each_type")
    assert set(rules["type"]) == {"A → B", "A → ¬B", "¬A → B", "¬A → ¬B"}
    assert "AUTOPAY" in rules.query("type == '¬A → B'")["pattern"].iloc[0]  # as planted


def write_scoring_study(tmp_path, text):
    (tmp_path / "study.yml").write_text(f"name: a\ntarget: y\n{text}")
    (tmp_path / "model").mkdir()
    save_for_scoring(StudyFile.read(tmp_path / "study.yml"), tmp_path / "model")
    return SimpleNamespace(model=tmp_path / "model")


def test_a_variable_cannot_smuggle_a_change_into_scoring(tmp_path):
    run = write_scoring_study(tmp_path, "table: t.csv\nvars: {best: mean}\nchampion: '{best}'")
    with pytest.raises(semma.InputError, match="`champion` was fixed"):
        study_for_scoring(run, ["vars.best=tree"])


@pytest.mark.parametrize(
    "setting",
    [
        "rules={max_rules: 5}",
        "look_back=3m",
        "control=0.1",
        "table.sheet=May",
        "table.params={a: 1}",
        "split={column: a, test: 0.5}",
    ],
)
def test_a_run_refuses_a_setting_that_could_do_nothing(tmp_path, setting):
    write_scoring_study(tmp_path, "table: t.csv")
    with pytest.raises(semma.InputError, match=f"`{setting.split('=')[0]}.* has no effect"):
        check_for_run(load_study(tmp_path / "study.yml", [setting]))


@pytest.mark.parametrize(
    ("out", "is_refused"),
    [
        *((out, True) for out in ("t.csv", "new.csv", "link.csv", "bills/may.csv", "bills/2026/new.csv")),
        *((out, True) for out in ("log_new.csv", "bills/../t.csv", "deep/a/b/x.csv", "deep/x.csv")),
        *(
            (out, False)
            for out in ("list.csv", "log_new.xlsx", "bills.csv", "log_lists/may.csv", "deep/x.xlsx")
        ),
    ],
)
def test_a_list_neither_replaces_nor_joins_a_source(tmp_path, out, is_refused):
    timed = "id: ID, time: day"
    run = write_scoring_study(
        tmp_path,
        f"table: t.csv\nhistory: {{path: bills, {timed}}}\nevents: {{path: log_*.csv, {timed}, event: e}}\n"
        f"ledgers: {{paid: {{path: deep/**/*.csv, {timed}}}}}",
    )
    (tmp_path / "bills").mkdir()
    (tmp_path / "t.csv").touch()
    (tmp_path / "link.csv").hardlink_to(tmp_path / "t.csv")
    study = study_for_scoring(run, table=tmp_path / "new.csv")
    if is_refused:
        with pytest.raises(semma.InputError, match="would replace or join"):
            refuse_overwriting(run, study, tmp_path / out)
    else:
        assert refuse_overwriting(run, study, tmp_path / out) is None


def test_scoring_guards_the_studys_own_table_while_it_reads_another(run, tmp_path):
    own = run.path.parents[1] / "customers.csv"
    with pytest.raises(semma.InputError, match="would replace or join"):
        semma.score(run, own, table=shutil.copy(own, tmp_path))
