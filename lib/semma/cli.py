"""The command line. Each command imports what it calls, so that help and errors come at once."""

import gc
import logging
import signal
import sys
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from semma import __version__
from semma.checks import is_blocked, list_failures, load_checks
from semma.errors import InputError, RunError, mask_passwords

if TYPE_CHECKING:
    from semma.runs.directory import RunDirectory

FAILED, WRONG_INPUT, BLOCKED = 1, 2, 3

_PATH = click.Path(path_type=Path, readable=False)
_out_option = click.option(
    "--out", type=_PATH, default="reports", show_default=True, metavar="DIR", help="Where runs go."
)
_set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a setting of the study, such as run_date=2026-03-31 or table.path=march.csv. Repeatable.",
)
_trial_option = click.option(
    "--trial", is_flag=True, help="An experiment: the run scores only if it is named or approved."
)
_label_option = click.option("--label", metavar="TEXT", help="The run's name in tables.")


def _by_name(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    files = dict(pair.partition("=")[::2] for pair in pairs)
    if len(files) < len(pairs) or not all(files.values()):
        raise click.BadParameter(f"write {option.metavar}, once for each name.")
    return files


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done; 2 wrong input or settings; 3 a blocking check failed; 1 anything else.",
)
@click.version_option(__version__, prog_name="semma")
def commands() -> None:
    """Predict non-payment from raw extracts: five notebooks, one report, one scoring command."""


@commands.command()
@_out_option
@click.option("--invoices", is_flag=True, help="Predict which of its open invoices will be paid late.")
def demo(out: Path, invoices: bool) -> None:
    """Simulate a telecom portfolio, run its study and score it."""
    from semma.demo import write_demo
    from semma.runs.run import run_study

    study = write_demo(out / "demo-data")
    study = study.with_name("invoices.yml") if invoices else study
    click.echo(f"Simulated data and its study: {study}")
    finished = run_study(study, out)

    from semma.io.write import write_list
    from semma.scoring.scorer import score

    # A trial, so that the demo can be repeated, and its study then scored for the same date.
    listed = score(finished, out=study.with_name("list.csv"), trial=True)
    write_list(listed, study.with_name("list.xlsx"), "rank")
    click.echo(f"This month's list: {study.with_name('list.xlsx')}, and list.csv beside it")
    _announce_run(finished)


@commands.command()
@click.argument("data", nargs=-1, required=True, type=_PATH)
@click.option(
    "--out", type=_PATH, default="study.yml", show_default=True, metavar="FILE", help="The study file."
)
@click.option("--notebooks", is_flag=True, help="Also copy the notebooks beside the study, for editing.")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="How to read them, such as encoding=cp1252."
)
def init(data: tuple[Path, ...], out: Path, notebooks: bool, settings: tuple[str, ...]) -> None:
    """Write a commented study file for your DATA files."""
    if out.exists():
        raise InputError(f"{out} already exists. Remove it, or name another file with --out.")
    from semma.runs.notebooks import OWN_NOTEBOOKS, copy_notebooks
    from semma.scaffold.proposal import propose_study

    text = propose_study(list(data), out.absolute().parent, settings)
    out.parent.mkdir(parents=True, exist_ok=True)
    if notebooks:
        copy_notebooks(out.parent / "notebooks", out)
        text += OWN_NOTEBOOKS
    out.write_text(text, encoding="utf-8")
    click.echo(f"Check the guesses in this file, then give it to `semma run`:\n{out}")


@commands.command()
@click.argument("study", type=_PATH)
def notebooks(study: Path) -> None:
    """Give a STUDY its own copies of the notebooks, and a template for chapters. Its own edits stay."""
    from semma.runs.notebooks import adopt_notebooks

    directory, outdated_paths = adopt_notebooks(study)
    for path in outdated_paths:
        click.echo(f"An outdated copy was moved to {path}. Repeat its edits in the new one.", err=True)
    click.echo("To add a chapter, copy new_chapter.ipynb to a name such as 9_regions.ipynb.", err=True)
    click.echo(f"Open these in JupyterLab:\n{directory}")


@commands.command()
@click.argument("study", type=_PATH)
@_out_option
@_set_option
@_trial_option
@_label_option
def run(study: Path, out: Path, settings: tuple[str, ...], **options: Any) -> None:
    """Run a STUDY file, and print the path of its report."""
    from semma.runs.run import run_study

    _announce_run(run_study(study, out, settings, **options))


@commands.command()
@click.argument("study", type=_PATH)
@_out_option
@_set_option
@_trial_option
@_label_option
@click.option("--draft", type=_PATH, metavar="DIR", help="The notebooks' run_dir, if they were given one.")
def finish(study: Path, out: Path, settings: tuple[str, ...], draft: Path | None, **options: Any) -> None:
    """Make a run from the notebooks of STUDY, as they are saved.

    A stage that you ran top to bottom in a fresh kernel is taken over. Any other is executed again.
    """
    from semma.runs.run import finish_draft

    _announce_run(finish_draft(study, out, settings, draft, **options))


@commands.command()
@click.argument("run", type=_PATH)
@click.option("--table", metavar="FILE", help="The customers to score, in place of the study's table.")
@click.option("--history", metavar="FILE", help="In place of the study's history.")
@click.option("--events", metavar="FILE", help="In place of the study's events.")
@click.option(
    "--ledger",
    "ledgers",
    multiple=True,
    metavar="NAME=FILE",
    callback=_by_name,
    help="In place of that ledger of the study. Repeatable.",
)
@click.option("--as-of", metavar="DATE", help="The observation date, and by default the run date.")
@click.option("--out", type=_PATH, required=True, metavar="FILE", help="The list: .csv, .xlsx or .parquet.")
@_set_option
@click.option("--report", is_flag=True, help="Also write the monthly report beside the list, as .html.")
@click.option("--to-table", metavar="NAME", help="Also put the list in this table of SEMMA_DATABASE_URL.")
@click.option("--trial", is_flag=True, help="A what-if: the list is marked as a trial, and not recorded.")
@click.option("--replace", is_flag=True, help="Withdraw the recorded list of this date, which was not sent.")
@click.option("--recorded", is_flag=True, help="Write the recorded list of this date again, as it was.")
@click.option("--accept", multiple=True, metavar="FINDING", help="Score despite it, such as stale:events.")
@click.option("--batch-size", type=click.IntRange(1), metavar="ROWS", help="Cases held in memory at a time.")
def score(run: Path, out: Path, report: bool, **options: Any) -> None:
    """Score current customers with a RUN.

    RUN is a run's folder, or a study's folder for the run in use: the approved one, or the last to take over.
    """
    from semma.runs.directory import find_run

    find_run(run, warn=False)  # a wrong path is refused before the libraries load

    # Collecting garbage among the libraries' objects would take a fifth of a short list's time.
    gc.disable()
    from semma.scoring.scorer import score

    gc.freeze()
    gc.enable()

    given = {name: value for name, value in options.items() if value is not None}
    scored = score(run, out=out, report=report, **given)
    _report_results(scored.attrs["checks"], out, *[out.with_suffix(".html")] if report else [])


@commands.command()
@click.argument("run", type=_PATH)
@click.option(
    "--dialect",
    required=True,
    metavar="NAME",
    help="duckdb, postgres, spark, databricks, sqlite, snowflake, bigquery, trino or sas.",
)
@click.option(
    "--as-of", metavar="DATE", help="The observation date. By default, the query takes the data's last."
)
@click.option(
    "--from",
    "tables",
    multiple=True,
    metavar="SOURCE=TABLE",
    callback=_by_name,
    help="The database's table for a source, such as history=billing.bills. Repeatable.",
)
@click.option("--out", type=_PATH, required=True, metavar="FILE", help="The query.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change where a source is or how it is read, such as table.path=march.csv. Repeatable.",
)
@click.option("--verify", is_flag=True, help="Also run the query in SEMMA_DATABASE_URL, and compare.")
def export(run: Path, dialect: str, out: Path, **options: Any) -> None:
    """Write a RUN as one SQL query that scores in your own database, or its scorecard for SAS.

    The query is first run on the run's sources in DuckDB. It is refused unless it agrees with `semma score`.
    """
    from semma.export.exporter import export_run

    export_run(run, dialect, out, **options)
    click.echo(out.absolute())


@commands.command()
@click.argument("run", type=_PATH)
@click.option("--by", metavar="NAME", help="Who approves it. By default, the current user's login name.")
@click.option("--note", metavar="TEXT", default="", help="Why.")
def approve(run: Path, by: str | None, note: str) -> None:
    """Make RUN the one that scoring uses, until another is approved."""
    from semma.runs.approval import approve_run

    approved = approve_run(run, by, note)
    click.echo(f"Scoring with {approved.study_directory} now uses run {approved.id}.")


@commands.command("restart-record")
@click.argument("study_directory", type=_PATH)
def restart_record(study_directory: Path) -> None:
    """Start afresh when a study's record of lists is lost, in whole or in part.

    The lists that are still there keep counting. Customers of the others may be contacted again at once.
    """
    from semma.runs import manifest
    from semma.runs.index import refresh_index

    list_count = manifest.restart_record(study_directory.absolute())
    refresh_index(study_directory.absolute())
    click.echo(f"Lists on record in {study_directory}: {list_count}.")


def _announce_run(run: RunDirectory) -> None:
    from semma.runs.approval import describe_standing

    if sentence := describe_standing(run):
        click.echo(sentence, err=True)
    _report_results(run.summary()["checks"], run.report)


def _report_results(check_states: list[dict[str, Any]], *paths: Path) -> None:
    failures = list_failures(load_checks(check_states))
    for check in sorted(failures, key=lambda check: check.blocks):
        click.echo(f"{'Blocking check failed' if check.blocks else 'Warning'}: {check.message}", err=True)
    for path in paths:
        click.echo(path.absolute())
    if is_blocked(failures):
        sys.exit(BLOCKED)


def main(arguments: list[str] | None = None) -> None:
    # Jupyter's jsonschema would spend 0.6 s building a grammar for addresses that no notebook holds.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a path that a Windows pipe cannot spell
    layout = "%(message)s" if sys.stderr.isatty() else "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("semma").setLevel(logging.INFO)
    for name in ("papermill", "asyncio"):  # they would repeat, at length, why a run stopped
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        # On Windows, click would turn a quoted "bills_*.csv" into several arguments.
        sys.exit(commands.main(arguments, "semma", standalone_mode=False, windows_expand_args=False))
    except click.ClickException as error:
        usage = StringIO()
        error.show(usage)
        _stop(usage.getvalue().strip(), error, WRONG_INPUT)
    except click.Abort as error:
        _stop("Interrupted.", error.__cause__, FAILED)
    except (InputError, RunError, OSError) as error:
        _stop(f"Error: {error}", error, WRONG_INPUT if isinstance(error, InputError) else FAILED)


def _stop(message: str, error: BaseException | None, status: int) -> None:
    click.echo(mask_passwords("\n".join([message, *getattr(error, "__notes__", ())])), err=True)
    sys.exit(status)
