import os
from datetime import date
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semma.errors import InputError
from semma.study.loading import StudyFile, load_study, save_for_scoring, save_resolved, study_for_scoring

PLAIN = "name: trial\ntable: {path: customers.csv, id: ID}\ntarget: default\n"
MONTHLY = """\
name: monthly
vars:
  region: north
  month: {run_date-1m:%Y%m}
table:
  path: '{region}/bills_{month}.csv'
target: default
"""


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "study.yml").write_bytes(text.encode(encoding))
        return tmp_path / "study.yml"

    return write


def message(path, *settings):
    with pytest.raises(InputError) as error:
        load_study(path, settings)
    return str(error.value)


def stored(path, *settings):
    """Stands in for a run made from the study at `path`."""
    run = SimpleNamespace(
        model=path.parent / "reports" / "model", study=path.parent / "reports" / "study.yml"
    )
    run.model.mkdir(parents=True)
    file = StudyFile.read(path).change(settings)
    save_for_scoring(file, run.model)
    save_resolved(file, run.study)
    return run


@pytest.mark.parametrize(
    "text", ["NO", "007", "2026.10", "1e3", "2026-01-31", "12:30", "None", "0x1F", "Łódź"]
)
def test_text_is_kept_as_typed(write, text):
    study = load_study(write(f"name: {text}\ntable: t.csv\ntarget: {text}\nignore: [{text}]\n"))
    assert (study.name, study.target, study.ignore) == (text, text, [text])
    assert load_study(write(PLAIN), [f"name={text}"]).name == text
    assert load_study(stored(write(PLAIN), f"name={text}").study).name == text


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n\n")]
)
def test_files_saved_on_windows(write, encoding, newline):
    assert load_study(write(PLAIN.replace("\n", newline), encoding)) == load_study(write(PLAIN))


def test_short_forms_empty_values_and_anchors(write, tmp_path):
    study = load_study(
        write(
            "name: a\ntarget: y\nignore: SEX\nseed:\nsplit: {time: }\nmodels: {tree: }\ntable: t.csv\n"
            "history: &log {path: h.csv, id: ID, time: day}\nevents: {<<: *log, path: e.csv, event: what}\n"
        )
    )
    assert (study.ignore, study.seed, study.split.time, study.models) == (["SEX"], 0, None, {"tree": {}})
    assert study.table.path == str(tmp_path / "t.csv")
    assert (study.events.path, study.events.time) == (str(tmp_path / "e.csv"), "day")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PLAIN + "critereon: mae\n", 'line 4: there is no setting `critereon`. Did you mean "criterion"?'),
        (PLAIN + "split:\n  tset: 0.2\n", 'line 5: there is no setting `split.tset`. Did you mean "test"?'),
        (PLAIN + "as_of: day\n", 'Did you mean "table.as_of"?'),
        (PLAIN + "split:\n  seed: 1\n", "`seed` stands at the start of a line"),
        (PLAIN + "criterion: maee\n", 'Did you mean "mae"?'),
        (PLAIN + "seed: 1.5\n", '`seed` is "1.5", but must be a whole number'),
        (PLAIN + "control: 0,1\n", "must be a number such as 0.25"),
        (PLAIN + "models: [boostng]\n", 'Did you mean "boosting"?'),
        (PLAIN + "exposure: x\nactions: [{name: call, cost: 1}]\n", "`actions.0.recovery` is missing"),
        (PLAIN + "target: other\n", "line 4: `target` is given twice"),
        (PLAIN + "\tseed: 1\n", "not tabs"),
        (PLAIN.replace("customers", "c_{run_date}"), "put single quotes around"),
        (PLAIN.replace("customers.csv", "'{run_dat}.csv'"), 'Did you mean "run_date"?'),
        (PLAIN.replace("customers.csv", "'${NO_SUCH}/c.csv'"), "environment variable NO_SUCH"),
        (PLAIN.replace("target", "targt"), 'Did you mean "target"?'),
        (PLAIN.replace("default", "{nxt: bill}"), 'no setting `target.nxt`. Did you mean "next"?'),
        (PLAIN.replace("default", "[a, b]"), "`target` has another form"),
        (PLAIN + "run_date: 31/01/2026\n", "Write it like 2026-03-31"),
        ("name: a\ntarget: y\n", "at least one of"),
        ("", "not a study file"),
        ("ID,x\n1,2\n", "not a study file"),
        pytest.param("x: y\n" * 200_000, "not a study file", id="huge"),
        ("a: &a [*a]\n", "too deeply nested"),
    ],
)  # fmt: skip
def test_each_mistake_gets_one_line_with_its_fix(write, text, expected):
    said = message(write(text))
    assert expected in said
    assert "\n" not in said


def test_unreadable_files(write, tmp_path):
    assert "UTF-8" in message(write(PLAIN.replace("trial", "café"), "cp1252"))
    assert "Cannot read the study file" in message(tmp_path / "absent.yml")


def test_yaml_tags_run_no_code(write, tmp_path):
    message(write(PLAIN + f"seed: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]\n"))
    assert not (tmp_path / "made").exists()


def test_set_reaches_blocks_and_lists(write):
    path = write(PLAIN + "exposure: x\nseed: 4\nactions: [{name: call, cost: 1, recovery: 0.1}]\n")
    changes = ["actions.0.capacity=50", "checks.no_leaks=true", "ignore=[007, b]", "seed=", "where=a == 1"]
    study = load_study(path, changes)
    assert (study.actions[0].capacity, study.checks.no_leaks) == (50, True)
    assert (study.ignore, study.seed, study.where) == (["007", "b"], 0, "a == 1")
    assert load_study(path, ["limits.of="]).limits is None
    assert load_study(path, {"seed": 3, "ignore": ["a"]}) == load_study(path, ["seed=3", "ignore=a"])


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("sed=1", '--set: there is no setting `sed`. Did you mean "seed"?'),
        ("sed=", 'Did you mean "seed"?'),
        ("region=south", 'Did you mean "vars.region"?'),
        ("vars.regoin=south", 'Did you mean "region"?'),
        ("seed", "KEY=VALUE"),
    ],
)
def test_misspelt_set(write, setting, expected):
    assert expected in message(write(MONTHLY), setting)


def test_a_path_in_set_is_first_looked_for_in_the_working_folder(write, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "here" / "march.csv").touch()
    monkeypatch.chdir(tmp_path / "here")
    assert load_study(write(PLAIN), ["table.path=march.csv"]).table.path == str(tmp_path / "here/march.csv")
    assert load_study(write(PLAIN), ["table.path=april.csv"]).table.path == str(tmp_path / "april.csv")


@pytest.mark.parametrize(
    ("day", "placeholder", "expected"),
    [
        ("2026-01-15", "{run_date-1m:%Y%m}", "202512"),
        ("2026-03-30", "{run_date-1m}", "2026-02-28"),
        ("2026-02-28", "{run_date+1m}", "2026-03-31"),
        ("2024-02-29", "{run_date-1y}", "2023-02-28"),
        ("2026-03-01", "{run_date - 1d} {run_date+2w:%d}", "2026-02-28 15"),
        ("2026-03-01", "{{run_date}}", "{run_date}"),
    ],
)
def test_date_placeholders(write, day, placeholder, expected):
    study = load_study(write(PLAIN), [f"run_date={day}", f"description={placeholder}"])
    assert study.description == expected


def test_run_date_is_today_by_default(write):
    before = date.today().isoformat()
    assert load_study(write(PLAIN), ["description={run_date}"]).description in (
        before,
        date.today().isoformat(),
    )


def test_values_reach_a_query_only_as_parameters(write):
    query = "select '{region}' where r = :r"
    changes = [
        "table.path=",
        f"table.query={query}",
        "table.params.r={region}",
        "vars.region=x' or '1",
    ]
    table = load_study(write(MONTHLY), changes).table
    assert (table.query, table.params) == (query, {"r": "x' or '1"})


@given(st.text("a{}$:%'\" -#\\", min_size=1, max_size=12))
def test_the_resolved_study_means_the_same_when_loaded_again(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.yml").write_text(PLAIN + "description: ${TEXT}\n")
    with mock.patch.dict(os.environ, TEXT=text):
        save_resolved(StudyFile.read(folder / "study.yml"), folder / "resolved.yml")
    assert load_study(folder / "resolved.yml").description == text


def test_scoring_resolves_the_study_for_its_own_period(write, tmp_path, monkeypatch):
    run = stored(write(MONTHLY), "run_date=2025-01-31", "vars.region=south")
    assert load_study(run.study).table.path == str(tmp_path / "south/bills_202412.csv")
    assert study_for_scoring(run).run_date is None
    assert study_for_scoring(run, as_of="2026-05-31").table.path == str(tmp_path / "south/bills_202604.csv")
    assert study_for_scoring(run, ["run_date=2026-07-01"], as_of="2026-05-31").table.path.endswith(
        "202606.csv"
    )
    monkeypatch.chdir(run.model)
    assert study_for_scoring(run, table="{new}.csv").table.path == str(run.model / "{new}.csv")
    with pytest.raises(InputError, match="Leave out --events"):
        study_for_scoring(run, events="log.csv")


def test_a_run_date_in_the_file_does_not_hold_scoring_to_that_period(write):
    text = (
        "name: a\nrun_date: 2025-01-31\nhistory: {path: h.csv, id: ID, time: month}\ntarget: {next: bill}\n"
    )
    run = stored(write(text + "observe: {dates: ['{run_date-2m}']}"))
    assert study_for_scoring(run).run_date > "2026"


def test_a_project_that_was_moved_reads_its_own_data(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/study.yml").write_text(PLAIN)
    stored(tmp_path / "old/study.yml")
    (tmp_path / "old").rename(tmp_path / "new")
    moved = SimpleNamespace(model=tmp_path / "new/reports/model")
    assert study_for_scoring(moved).table.path == str(tmp_path / "new/customers.csv")


def test_damaged_stored_study(write):
    run = stored(write(PLAIN))
    (run.model / "study.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        study_for_scoring(run)


def test_a_file_takes_the_place_of_a_query_when_scoring(write):
    run = stored(write("name: a\ntarget: y\ntable: {query: 'select :n', params: {n: 1}, id: ID}"))
    table = study_for_scoring(run, table="new.csv").table
    assert (table.query, table.params, table.id) == (None, {}, "ID")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@db/billing",
        "postgresql://ann:a@b/hunter2@db/billing",
        "postgresql://db/billing?user=ann&password=hunter2&sslmode=require",
        "mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dhunter2%3BDATABASE%3Dx",
    ],
)
@pytest.mark.parametrize(
    "line",
    ["vars:\n  db: URL", "events: URL", "description: ${DATABASE}", "run_date: URL", "dask: [URL", "URL: 1"],
)
def test_a_password_is_refused_and_never_quoted(write, monkeypatch, url, line):
    monkeypatch.setenv("DATABASE", url)
    assert "hunter2" not in message(write(PLAIN + line.replace("URL", url)))


def test_a_windows_path_in_double_quotes_is_refused_before_it_is_garbled(write):
    with pytest.raises(InputError, match=r"line 3: .* single quotes"):
        load_study(write('name: a\ntarget: y\ntable: "D:\\new\\table.csv"'))


def test_a_date_is_shifted_by_any_duration_and_written_without_zeros(write):
    text = "name: '{run_date-1q:%-d.%-m %%-d} {run_date + 2 weeks}'\nrun_date: 2026-04-05"
    assert load_study(write(f"{text}\ntarget: y\ntable: t.csv")).name == "5.1 %-d 2026-04-19"


def test_a_lone_word_is_a_list_of_one_unless_it_is_all(write):
    study = write("name: a\ntarget: y\ntable: {path: t.csv, fixed: all}")
    assert [load_study(study, change).table.fixed for change in ([], ["table.fixed=age"])] == ["all", ["age"]]
