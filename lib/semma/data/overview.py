"""What the Sample stage shows: the columns read, the funnel, the timeline and the notices."""

import numpy as np
import pandas as pd

from semma.data.builder import Builder
from semma.data.dataset import Dataset
from semma.data.features.catalog import build_features
from semma.data.features.history_features import get_depth_name
from semma.data.sources.funnel import LEFT_OUT, MISSING_DATA_REASONS, Funnel
from semma.data.split import Split, list_split_columns
from semma.data.sql import timestamps
from semma.data.summary import DatasetSummary
from semma.io.names import matching_column
from semma.stats.privacy import MIN_GROUP_SIZE

_MAX_TIMELINE_DATE_COUNT = 24
_MAX_MISSING_FRACTION = 0.2


def summarise_dataset(
    cases: Dataset,
    observations: pd.DataFrame,
    split: Split,
    builder: Builder,
    funnel: Funnel,
    undated: list[str],
) -> DatasetSummary:
    """Return the summary of `cases`. `undated` are the columns that were left out for having no date."""
    funnel.count("Cases", len(cases))
    funnel.count("Training cases", (observations["role"] == "train").sum())
    funnel.count("Test cases", (observations["role"] == "test").sum())
    columns_read = builder.sources.summarise_columns()
    columns_read.insert(3, "role", _list_column_roles(columns_read, cases, builder, undated))
    return DatasetSummary(
        columns=columns_read,
        out_of_time=split.out_of_time,
        test_list_count=split.test_list_count,
        funnel=funnel.to_frame(),
        timeline=_build_timeline(observations, builder, split.dated),
        split=split.description,
        warnings=_list_warnings(cases, funnel),
        notices=[*_list_notices(cases, undated), *funnel.notices],
        digests=builder.sources.digests,
        excluded=_build_exclusion_table(builder, funnel),
    )


def _list_column_roles(
    columns_read: pd.DataFrame, cases: Dataset, builder: Builder, undated: list[str]
) -> list[str]:
    spec, study, features = cases.recipe, builder.study, build_features(cases.recipe)
    used = {features[name].origin for name in spec.inputs if name in features}

    def role(source: str, column: str) -> str:
        named = {role: [name] for role, name in builder.sources.tables[source].roles.items()}
        if source == "table":
            named["observation date"] = named.pop("time", [])
            named |= {
                "target": spec.target.list_table_columns(spec),
                "split": list_split_columns(builder),
                "prediction": study.predictions,
            }
        if ledger := spec.ledgers.get(source):
            ledger_roles = {
                "key": ledger.key,
                "amount": ledger.amount,
                "due": ledger.due,
                "paid": ledger.filled_on,
                "event": ledger.event,
            }
            named |= {role: [name] for role, name in ledger_roles.items() if name}
            if (source, column) in used and not ledger.knows_at_issue(column):
                named["input, once paid"] = [column]
        if lookup := spec.lookups.get(source):
            named["key"] = [lookup.key]
        named |= {"incumbent": [study.incumbent or ""], "ignored": study.ignore}
        if (source, column) not in used:
            named |= {
                "kept for the list": study.keep,
                "left out: no date": [features[name].column for name in undated if name in features],
            }
        matches = (role for role, names in named.items() if matching_column(column, dict.fromkeys(names)))
        return next(matches, "input" if (source, column) in used else "unused")

    return list(map(role, columns_read["source"], columns_read["column"], strict=True))


def _build_timeline(observations: pd.DataFrame, builder: Builder, dated: bool) -> pd.DataFrame:
    """Return a row for each role and date; for each role alone where dates are many; none with no dates."""
    spec, columns = builder.recipe, ["role", "start", "first", "last", "end", "cases", "mean"]
    if (observations["time"] == timestamps.FOREVER).any():
        return pd.DataFrame(columns=columns)
    sizes = observations.groupby("time")["customer"].nunique()
    by_date = len(sizes) <= _MAX_TIMELINE_DATE_COUNT and sizes.min() >= MIN_GROUP_SIZE
    groups = observations.groupby(["time", "role"] if by_date else ["role"], observed=True)
    rows = (
        groups.agg(
            first=("time", "min"),
            last=("time", "max"),
            end=("end", "max"),
            cases=("y", "size"),
            mean=("y", "mean"),
            customers=("customer", "nunique"),
        )
        .reset_index()
        .astype({"role": str})
    )
    rows["mean"] = rows["mean"].where(rows["customers"] >= MIN_GROUP_SIZE)
    rows["start"] = rows["first"]
    if spec.observed != "never" and spec.timed and dated == spec.dated:
        earliest = min(rows["first"].min(), *(extent.start for extent in builder.sources.extents.values()))
        look_back = spec.look_back or (spec.history and spec.history.period.times(spec.history.window))
        rows["start"] = (
            np.maximum(
                timestamps.evaluate(timestamps.write_shift("t", look_back, -1), rows["first"]), earliest
            )
            if look_back
            else earliest
        )
    for name in ("start", "first", "last", "end"):
        rows[name] = timestamps.decode(rows[name].to_numpy(), dated)
    return rows[columns]


def _list_warnings(cases: Dataset, funnel: Funnel) -> list[str]:
    spec, warnings = cases.recipe, list(funnel.warnings)
    if spec.timed and spec.observed == "never":
        warnings.append(
            f"There is no observation date, so every row of the {' and the '.join(spec.timed)} counts as "
            "known. If any came after the outcome, the results are too good."
        )
    for (step, reason), rows in funnel.steps.items():
        if (
            step == LEFT_OUT
            and reason in MISSING_DATA_REASONS
            and rows > _MAX_MISSING_FRACTION * (rows + len(cases))
        ):
            warnings.append(
                f"{rows:,} {reason} were left out. The results hold for the other {len(cases):,}."
            )
    return warnings


def _list_notices(cases: Dataset, undated: list[str]) -> list[str]:
    spec, history, notices = cases.recipe, cases.recipe.history, []
    if spec.target_column and spec.task == "classes":
        notices.append(
            f'The target "{spec.outcome}" is taken as two classes, and "{spec.event_label}" is the event.'
        )
    elif spec.target_column and (values := pd.Series(cases.y).nunique()) < MIN_GROUP_SIZE:
        notices.append(
            f'The target "{spec.outcome}" is taken as an amount, though it has only {values} values. '
            "To predict one of them, set `event_class`."
        )
    if undated:
        notices.append(
            f"These columns have no date, and so are no inputs: {', '.join(undated)}. Today's value may have "
            "been set after a case's outcome. List those that never change under `fixed` in their source."
        )
    for name, ledger in spec.ledgers.items():
        for other in ledger.settled_by:
            method = "by key, or else oldest first" if spec.ledgers[other].key else "oldest first"
            notices.append(f"The {other} settle the {name} {method}.")
    notices += spec.target.list_notices(spec)
    if not history:
        return notices
    if spec.observed == "calendar":
        depth = cases.frame[get_depth_name(history.period)].groupby(cases.as_of).max()
        if depth.min() < depth.max():
            notices.append(
                f"The first cases have {depth.min():.0f} periods of history and the last {depth.max():.0f}, "
                "as the data is short. Some drift between training and test cases comes from that alone."
            )
    if history.repeats:
        method = "summed" if set(history.repeats.values()) == {"sum"} else "joined as `repeats` says"
        notices.append(f"Rows of the history for one customer and period were {method}.")
    if history.waits_for_end:
        notices.append(
            "The history's rows are dated at the start of their period, and count as known from its last day."
        )
    if history.filled_on:
        notices.append(
            f"The history's values count from each row's \"{history.filled_on}\", but for those under "
            "`known`."
        )
    return notices


def _build_exclusion_table(builder: Builder, funnel: Funnel) -> pd.DataFrame:
    """Values that the reader set aside, then the cases that were left out."""
    parts = [part.astype(str).where(part.notna()) for part in builder.sources.excluded_values if len(part)]
    for observations in funnel.excluded_cases:
        part = pd.DataFrame(
            {
                "id": builder.sources.decode_ids(observations["customer"]),
                "reason": observations["reason"].array,
            }
        )
        if builder.recipe.observed != "never":
            part["as_of"] = timestamps.decode(observations["as_of"].to_numpy(), builder.recipe.dated)
        parts.append(part)
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["id", "reason"])
