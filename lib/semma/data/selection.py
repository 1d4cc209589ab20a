"""Which columns the models may learn from. Every choice here is made on the training cases."""

import numpy as np
import pandas as pd

from semma.data.builder import Builder
from semma.data.features.catalog import build_direct_features, build_features
from semma.data.features.event_features import write_case_events
from semma.data.features.feature_spec import FeatureSpec
from semma.data.features.ledger_selection import select_ledger_columns
from semma.data.references import list_used_names
from semma.data.sources.funnel import Funnel
from semma.data.spec import DatasetSpec
from semma.data.split import list_split_columns
from semma.data.sql.clauses import get_table_name, make_alias
from semma.data.sql.expressions import find_named_column, list_names
from semma.errors import InputError
from semma.io.names import find_column, matching_column
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.study.schema import Study

MAX_KIND_COUNT = 50
MAX_LEVEL_COUNT = 10

_MAX_CATEGORY_COUNT = 1000
_MAX_SAMPLE_SIZE = 200_000
_MIN_COVERED_FRACTION = 0.5  # Of a column's rows, by its most common levels.


def add_common_values(builder: Builder, train: pd.DataFrame, funnel: Funnel) -> DatasetSpec:
    """Return the spec with the events, levels and ledger columns that get features.

    Those are the most common in `train`, and none that is rare enough to identify a person.
    """
    spec, sampled = builder.recipe, train.iloc[:: len(train) // _MAX_SAMPLE_SIZE + 1]
    sampled = sampled.assign(case_no=sampled["customer"]).drop(columns="role")

    def count_common_values(rows: str, column: str) -> pd.DataFrame:
        """Return each value's `customers` and its share of the `rows`, commonest first."""
        counts = builder.sources.query_frame(
            f"SELECT {column} AS value, COUNT(DISTINCT case_no) AS customers, COUNT(*) AS rows FROM ({rows}) "
            f"WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1",
            cases=sampled,
        )
        return counts.assign(rows=counts["rows"] / counts["rows"].sum())[
            counts["customers"] >= MIN_GROUP_SIZE
        ]

    if spec.events:
        kinds = count_common_values(write_case_events(spec), "event")["value"].tolist()
        spec = spec.copy_with(events=spec.events.copy_with(counted=sorted(kinds[:MAX_KIND_COUNT])))
        if len(kinds) > MAX_KIND_COUNT:
            funnel.notices.append(
                f"The {MAX_KIND_COUNT} commonest of {len(kinds):,} kinds of event have inputs of their own. "
                "The rules can use them all."
            )
    if history := spec.history:
        rows = (
            "SELECT c.case_no, h.* FROM cases c JOIN "
            f"{get_table_name('history')} h ON h.customer = c.customer "
            "AND h.moment BETWEEN c.history_from AND c.history_last"
        )
        levels = {}
        for column in (name for name in history.statuses if name not in spec.ignored):
            values = count_common_values(rows, make_alias(column)).head(MAX_LEVEL_COUNT)
            if len(values) > 1 and values["rows"].sum() >= _MIN_COVERED_FRACTION:
                levels[column] = sorted(values["value"])
        spec = spec.copy_with(history=history.copy_with(levels=levels))
    features = build_features(spec)
    named = [
        features[match].origin
        for _, name in list_used_names(spec, builder.study)
        if (match := find_named_column(name, features))
    ]
    for name, ledger in spec.ledgers.items():
        needed = [column for source, column in named if source == name]
        selected = select_ledger_columns(ledger, name, needed, spec.ignored, train, builder.sources)
        spec = spec.copy_with(ledgers=spec.ledgers | {name: selected})
    return spec


def list_undated_columns(spec: DatasetSpec, study: Study) -> list[str]:
    """Return the columns that may have changed since the cases were observed."""
    undated = set()
    for name, source in study.sources.items():
        if (fixed := getattr(source, "fixed", "all")) != "all":
            named = [find_column(column, spec.types[name], f"`fixed`: the {name}") for column in fixed]
            is_dated = spec.observed == "never" or (name == "table" and spec.date_name)
            undated |= {(name, column) for column in spec.types[name] if not is_dated and column not in named}
    if name := spec.invoices or "":
        ledger = spec.ledgers[name]
        undated |= {(name, column) for column in ledger.own if not ledger.knows_at_issue(column)}
    unverified: list[str] = []
    for item in build_direct_features(
        spec
    ):  # What is looked up by a key that may have changed is in doubt too.
        lookup = spec.lookups.get(item.source)
        unverified += [item.name] * (item.origin in undated or bool(lookup and lookup.joins in unverified))
    return unverified


def select_features(builder: Builder) -> tuple[list[str], list[str]]:
    """Return the features that models may see, and those that are excluded only for having no date."""
    spec, study = builder.recipe, builder.study
    features = build_features(spec)
    unverified = list_undated_columns(spec, study)
    for name, expression in spec.derive.items():
        used = (
            find_named_column(item, [*features, *spec.derive])
            for item in list_names(expression, [*features, *spec.derive])
        )
        unverified += [name] * any(column in unverified for column in used)
    for name in filter(None, [*study.predictions, study.incumbent]):
        if matching_column(name, unverified):
            setting = "incumbent" if name == study.incumbent else "predictions"
            raise InputError(
                f'`{setting}` names "{name}", but the table has no date, so it may have been made after '
                "the cases' outcomes. If it was made before the first observation date, list it under "
                "`table.fixed`."
            )
    excluded = {*list_split_columns(builder), *spec.ignored}
    excluded |= {
        column for name in study.predictions if (column := matching_column(name, [*features, *spec.derive]))
    }

    def is_excluded(feature: FeatureSpec) -> bool:
        source, column = feature.origin
        is_kept = (not feature.rows or feature.kind == "text") and any(
            matching_column(name, study.keep) for name in (column, feature.name)
        )
        return feature.name in excluded or bool(is_kept) or (source != "events" and column in spec.ignored)

    candidates = [name for name, feature in features.items() if not is_excluded(feature)]
    candidates = list(dict.fromkeys(candidates + [name for name in spec.derive if name not in excluded]))
    return [name for name in candidates if name not in unverified], [
        name for name in candidates if name in unverified
    ]


def find_common_categories(inputs: pd.DataFrame, ids: pd.Series) -> dict[str, list[str]]:
    """Return for each text input with few enough values, those that are no single person's."""
    categories = {}
    for name in inputs.select_dtypes(exclude=["number", "datetime"]):
        if inputs[name].nunique() <= _MAX_CATEGORY_COUNT:
            customers = ids.groupby(inputs[name].array).nunique()
            categories[name] = sorted(map(str, customers.index[customers >= MIN_GROUP_SIZE]))
    return {name: values for name, values in categories.items() if values}


def get_incumbent_scores(name: str, frame: pd.DataFrame) -> np.ndarray:
    """Return the values of the study's `incumbent`. For a column of the history, its latest."""
    column = matching_column(name, frame) or matching_column(f"{name}_last", frame)
    if not column or not pd.api.types.is_numeric_dtype(frame[column]):
        raise InputError(
            f'`incumbent` names "{name}", which is no number of the table or the history. Derive one from it.'
        )
    return frame[column].to_numpy(float, na_value=np.nan)


def check_predictions(frame: pd.DataFrame, study: Study, task: str) -> None:
    if study.incumbent:
        get_incumbent_scores(study.incumbent, frame)
    for name in study.predictions:
        if frame[name].dtype.kind not in "if":
            raise InputError(f'`predictions` names "{name}", which does not hold numbers.')
        if task == "classes" and (frame[name].min() < 0 or frame[name].max() > 1):
            raise InputError(
                f'`predictions` names "{name}", which runs from {frame[name].min():g} to '
                f"{frame[name].max():g}. It must hold probabilities of the event. To use a score as an "
                "ordinary input, remove it from `predictions`."
            )
