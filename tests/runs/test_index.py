import re

from semma.runs.approval import approve_run
from semma.runs.directory import FORMAT_VERSION
from semma.runs.index import refresh_index
from semma.storage import write_json
from stand_ins import add_run


def page_of(directory, name="index.html"):
    refresh_index(directory)
    return (directory / name).read_text(encoding="utf-8")


def text_of(html):
    return " ".join(re.sub("<[^>]+>", " ", html).split()).replace(" ,", ",")


def add_list(run, date, realised, warning=None):
    checks = [{"code": "decay", "blocking": False, "passed": False, "message": warning}] if warning else []
    outcomes = [{"as of": earlier, "AUC": area} for earlier, area in realised.items()]
    summary = {"date": date, "run": run.id, "cases": 900, "checks": checks}
    (directory := run.study_directory / "lists").mkdir(exist_ok=True)
    summary["effect"] = (
        {"net gain": {"value": 900, "low": -20, "high": 2400, "lists": 2}} if realised else None
    )
    write_json(directory / f"{date}.json", summary | {"promised": {"AUC": 0.8}, "outcomes": outcomes})
    (directory / f"{date}.html").write_text("monthly report")


def test_every_run_is_listed_and_trends_follow_the_run_date(tmp_path):
    runs = [
        add_run(tmp_path, run_date="2026-02-28", AUC=0.8, champion="<b>x</b>", cases=5),
        add_run(tmp_path, run_date="2026-01-31", AUC=0.75, champion="mixer", cases=None),
        add_run(tmp_path, "blocked", run_date="2026-03-31", AUC=0.6),
        add_run(tmp_path, "unfinished"),
        add_run(tmp_path, version=FORMAT_VERSION + 1),
    ]
    page = page_of(tmp_path)
    assert all(f'href="{run.id}/report.html"' in page for run in runs[:3])
    assert all(text in page for text in ["blocked", "unfinished", "unreadable", "Skill is &lt;low&gt;."])
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert re.findall("<figcaption><strong>(.*?)<", page) == ["AUC: from 0.75 to 0.60"]
    january, february, march = map(float, re.findall(r'cy="([\d.]+)"', page))
    assert february < january < march
    assert "http" not in page


def test_no_line_joins_two_criteria(tmp_path):
    for criterion, error in [("log_loss", 0.5), ("brier", 0.1), ("log_loss", 0.4)]:
        add_run(tmp_path, criterion=criterion, **{"test error": error})
    titles = re.findall("<figcaption><strong>(.*?)<", page_of(tmp_path))
    assert titles == ["test error (log_loss): from 0.5000 to 0.4000"]


def test_both_pages_name_the_same_model_before_and_after_approval(tmp_path):
    old, new = add_run(tmp_path), add_run(tmp_path)
    assert f"Scoring uses run {new.id}, the latest to take over" in text_of(page_of(tmp_path))
    assert "Scoring uses this run" in text_of(page_of(tmp_path, "latest.html"))
    approve_run(old)
    for name in ("index.html", "latest.html"):
        assert f"Scoring uses run {old.id}, which was approved" in text_of(
            (tmp_path / name).read_text("utf-8")
        )


def test_every_link_leads_to_a_page_and_a_failed_run_has_none(tmp_path):
    add_list(add_run(tmp_path), "2026-01-31", {})
    failed = add_run(tmp_path, "unfinished")
    write_json(failed.path / "failure.json", {"stage": "sample", "error": "InputError"})
    links = re.findall('<a href="(.*?)"', page_of(tmp_path) + page_of(tmp_path, "latest.html"))
    assert {"lists/2026-01-31.html", "index.html", "latest.html"} <= set(links)
    assert [link for link in links if not (tmp_path / link).is_file()] == []
    assert f"The newest run, {failed.id}, failed. It stopped in Sample" in page_of(tmp_path)


def test_lists_show_what_was_realised_and_warnings_reach_the_top(tmp_path):
    run = approve_run(add_run(tmp_path, "blocked"))
    add_list(run, "2026-01-31", {})
    add_list(run, "2026-02-28", {"2026-01-31": 0.7})
    add_list(run, "2026-03-31", {"2026-01-31": 0.73, "2026-02-28": 0.62}, "It has decayed.")
    top, rest = map(text_of, page_of(tmp_path).split("</header>"))
    assert "Skill is &lt;low&gt;. The list of 2026-03-31: It has decayed." in top
    for row in ("2026-03-31 900 0.80 –", "2026-02-28 900 0.80 0.62", "2026-01-31 900 0.80 0.73"):
        assert row in rest
    assert "net gain was 450 a list, and likely between -10 and 1,200" in rest
    assert "AUC: from 0.73 to 0.62" in rest
