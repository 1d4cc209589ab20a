"""Scores current customers with a run's stored model."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs

from semma import assess
from semma.data.dataset import Dataset
from semma.data.spec import DatasetSpec
from semma.data.streaming import BATCH_SIZE, Partition, count_unseen_values, scoring_batches
from semma.model.pipeline import Model
from semma.model.reason_codes import compute_reasons
from semma.model.store import load_model
from semma.parallel import on_cluster
from semma.runs.directory import RunDirectory, find_run
from semma.scoring import lists
from semma.scoring.extract_checks import RUN_SNAPSHOT_NAME, check_extracts
from semma.scoring.list_job import ListJob, OutputOptions
from semma.scoring.record_checks import UNMATCHED_RECORD
from semma.scoring.records import ListRecord, format_date_label
from semma.scoring.scored_list import Scoring
from semma.study.loading import Changes, PathLike, load_study, study_for_scoring
from semma.study.schema import Study

log = logging.getLogger(__name__)


class Scored(NamedTuple):
    rows: pd.DataFrame
    kept: pd.DataFrame
    conditions: pd.DataFrame
    position: np.ndarray
    profile: assess.Profile | None
    new: Counter[str]


def score(
    run: PathLike,
    out: PathLike | None = None,
    *,
    table: PathLike | None = None,
    history: PathLike | None = None,
    events: PathLike | None = None,
    ledgers: Mapping[str, PathLike] | None = None,
    as_of: str | date | None = None,
    settings: Changes = (),
    report: bool = False,
    trial: bool = False,
    replace: bool = False,
    recorded: bool = False,
    accept: Iterable[str] = (),
    to_table: str | None = None,
    batch_size: int = BATCH_SIZE,
) -> pd.DataFrame:
    """Make the list for today's customers, as `semma score` does.

    Parameters
    ----------
    run : path-like
        A run's directory, or a study's for the run in use.
    out : path-like, optional
        The list's file. A list that is written is recorded as sent. With no `out`, nothing is written.
    table, history, events : path-like, optional
        Files in place of the study's own.
    ledgers : dict, optional
        The same, by the name of a ledger.
    as_of : str or date, optional
        The observation date.
    settings : dict, or list of str
        Changes to the study, as for `--set`.
    report : bool
        Whether to write the monthly report beside `out`.
    trial : bool
        Whether the list is marked as a trial, and not recorded.
    replace : bool
        Whether it replaces the recorded list of its date. Otherwise one with other actions is refused.
    recorded : bool
        Whether to write the recorded list of this date again, as it was.
    accept : list of str
        The findings on the extracts that are no fault, such as "stale:events".
    to_table : str, optional
        A table of the database in SEMMA_DATABASE_URL, whose rows the list replaces as well.
    batch_size : int
        The number of cases in memory at a time.

    Returns
    -------
    DataFrame
        The list. Its `attrs["checks"]` has the drift check, if the study sets one or a `report` is made.

    Examples
    --------
    >>> score("reports/telecom", as_of="2025-12-31").columns[:3].tolist()
    ['customer', 'prediction', 'as_of']
    """
    run_directory = find_run(run)
    study = study_for_scoring(run_directory, settings, table, history, events, as_of, ledgers)
    options = OutputOptions(None if out is None else Path(out), to_table, report, trial, replace, recorded)
    options.validate(run_directory, study)
    accepted = [accept] if isinstance(accept, str) else list(accept)
    findings = [name for name in accepted if name.strip().lower() != UNMATCHED_RECORD]

    snapshot_paths = [
        *ListRecord.load(run_directory.study_directory).get_snapshot_paths(),
        run_directory.private / RUN_SNAPSHOT_NAME,
    ]
    model = load_model(run_directory.model)
    batches = scoring_batches(get_scoring_spec(model.recipe, run_directory, study), study, as_of, batch_size)
    checked = check_extracts(model, batches, findings, snapshot_paths, run_directory.summary().get("inputs"))
    batches.funnel.notices += checked.notices
    partitions = map(Partition.serialize, batches.partitions()) if study.dask else batches.partitions()
    scored = score_cases(model, study, partitions, report or study.checks.max_drift is not None)
    batches.count_new(scored.new)
    for notice in batches.notices:
        log.warning(notice)

    drift = assess.compute_drift(model.profile, scored.profile) if scored.profile else None
    scoring = Scoring(
        run=run_directory.id,
        description=study.description,
        label=format_date_label(lists.get_list_date(study, scored.rows)),
        recipe=model.recipe,
        actions=study.actions,
        notices=batches.notices,
        checks=[assess.check_drift(study.checks, drift)] if scored.profile else [],
        inputs=batches.digests,
        rows=scored.rows,
        drift=drift,
        learned_until=model.learned_until,
        is_trial=trial,
    )
    job = ListJob(
        run=run_directory,
        study=study,
        model=model,
        options=options,
        is_date_given=as_of is not None,
        has_accepted_mismatch=findings != accepted,
        is_in_sources=lambda ids: batches.sources.encode_ids(ids) >= 0,
        snapshot=checked.snapshot,
    )
    return job.execute(scoring, scored.kept, scored.conditions)


def score_cases(
    model: Model, study: Study, partitions: Iterable[Iterable[Dataset]], counts_drift: bool = False
) -> Scored:
    """Each case's row of the list, in order of `position`. Each run's self-check goes through here too."""
    with on_cluster(study.dask):
        rows, kept, conditions, position, profiles, new = zip(
            *_score_partitions(model, study, partitions, counts_drift), strict=True
        )
    order = np.argsort(np.concatenate(position), kind="stable")
    return Scored(
        pd.concat(rows).iloc[order].reset_index(drop=True),
        pd.concat(kept).iloc[order].reset_index(drop=True),
        pd.concat(conditions).iloc[order].reset_index(drop=True),
        np.concatenate(position)[order],
        sum(profiles[1:], profiles[0]) if counts_drift else None,
        sum(new, Counter()),
    )


def get_scoring_spec(spec: DatasetSpec, run_directory: RunDirectory, study: Study) -> DatasetSpec:
    """With the expressions that a placeholder or `--set` has changed since the run was made."""
    then = (
        load_study(run_directory.study) if run_directory.study.is_file() else study_for_scoring(run_directory)
    )
    derive = {name: text for name, text in study.derive.items() if text != then.derive.get(name)}
    where = spec.where if study.where == then.where else study.where
    return spec.copy_with(where=where, derive=spec.derive | derive)


def _score_partitions(
    model: Model, study: Study, partitions: Iterable[Iterable[Dataset]], counts_drift: bool
) -> Iterator[Scored]:
    """One partition at a time, or on a cluster one for each of its threads."""
    for wave in batched(partitions, effective_n_jobs(None), strict=False):
        for scored in Parallel()(
            delayed(_score_partition)(model, study, each, counts_drift) for each in wave
        ):
            yield from scored


def _score_partition(
    model: Model, study: Study, batches: Iterable[Dataset], counts_drift: bool
) -> list[Scored]:
    return [_score_batch(model, study, cases, counts_drift) for cases in batches]


def _score_batch(model: Model, study: Study, cases: Dataset, counts_drift: bool) -> Scored:
    prediction = model.apply(cases)
    return Scored(
        lists.build_list_rows(study, prediction).join(compute_reasons(prediction, study)),
        cases.select_columns(study.keep, "keep"),
        lists.select_condition_columns(study, cases),
        np.asarray(cases.position),
        model.profile.count(cases.inputs, cases.events, prediction.champion, cases.ids)
        if counts_drift
        else None,
        count_unseen_values(cases),
    )
