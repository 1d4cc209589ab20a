"""Whether a source's rows, kinds of event and columns are like those of training."""

from collections.abc import Iterator

import numpy as np

from semma.data.sources.extracts import Extract
from semma.data.sources.reference_statistics import (
    KIND_PERIOD_COUNTS,
    MIN_CUSTOMER_COUNT,
    ReferenceStatistics,
    is_significantly_below,
)
from semma.data.sql.clauses import make_alias
from semma.io.names import name_key
from semma.quality.drift import Profile
from semma.quality.extract_violation import ExtractViolation
from semma.stats.privacy import MIN_GROUP_SIZE

# Fractions of the lowest value in training.
_MIN_FILLED_RATIO = 0.5
_MIN_KIND_RATIO = 0.4
_NEGLIGIBLE_RATIO = 0.02

_DEFAULT_FILLED_FRACTION = 0.05
_MIN_UNIT_FACTOR = 8


def check_duplicates(extract: Extract, reference: ReferenceStatistics) -> Iterator[ExtractViolation]:
    if "id" not in extract.table.roles:
        return
    if extract.name == "table" and reference.get("unique"):
        if count := extract.count_repeated_customers():
            message = f"repeats a customer in {count:,} of its rows, as it never did in training."
            yield ExtractViolation("repeated", message)
    elif extract.periods["customers"].iloc[0] >= MIN_GROUP_SIZE:
        counts = extract.measure_duplicates(last_period_only=True).iloc[0]
        fraction, distinct_fraction = (
            counts["duplicated"] / counts["groups"],
            counts["distinct_rows"] / counts["rows"],
        )
        # Rows may rightly repeat, but hardly each just twice.
        if (
            fraction > (1 + reference["duplicated"]) / 2
            if reference
            else (fraction, distinct_fraction) == (1, 0.5)
        ):
            message = f"seems loaded twice: {1 - distinct_fraction:.0%} of its rows repeat another."
            yield ExtractViolation("repeated", message)


def check_lookup_keys(extract: Extract, reference: ReferenceStatistics) -> Iterator[ExtractViolation]:
    if "matched" in reference and extract.name in extract.recipe.lookups:
        fraction, row_count = extract.measure_matches()
        if is_significantly_below(fraction, reference["matched"], row_count, _MIN_FILLED_RATIO):
            message = (
                f"has {fraction:.0%} of the keys looked up, against {reference['matched']:.0%} in training."
            )
            yield ExtractViolation("unmatched", message)


def check_spellings(extract: Extract) -> Iterator[ExtractViolation]:
    """Whether a value that the model knows is absent, and is present in another case."""
    spec, prefix = extract.recipe, f"{extract.name}_" * (extract.name != "table")
    if extract.ledger:
        levels = extract.ledger.texts
    elif extract.history:
        levels = extract.history.levels
    else:
        levels = {name.removeprefix(prefix): values for name, values in spec.categories.items()}
    texts = {make_alias(column): (column, levels[column]) for column in extract.columns if levels.get(column)}
    if extract.event_sql:
        texts[extract.event_sql] = "", spec.known_events
    for sql, (column, known) in texts.items():
        distinct = (
            f"SELECT DISTINCT CAST({sql} AS VARCHAR) AS v FROM ({extract.rows_sql}) WHERE v IS NOT NULL"
        )
        actual = set(extract.sources.query_frame(distinct)["v"])
        absent = {name_key(value): value for value in set(known) - actual}
        for value in sorted(actual - set(known)) if absent else ():
            if expected := absent.get(name_key(value)):
                message = f'has "{value}" where the model knows "{expected}".'
                yield ExtractViolation("respelt", message, column or expected)


def check_kinds_by_period(
    extract: Extract, reference: ReferenceStatistics, previous_fractions: dict[str, float]
) -> Iterator[ExtractViolation]:
    """A subset of customers is expected to have a kind no more often than their `previous_fractions` say."""
    assert extract.period
    customer_counts = extract.periods["customers"].to_numpy()
    for kind, min_fractions in reference["kinds"].items():
        kind_counts = extract.kinds[kind].to_numpy()
        for period_count, min_fraction in zip(KIND_PERIOD_COUNTS, min_fractions, strict=True):
            expected = min(min_fraction, previous_fractions.get(kind, 1))
            count, total = kind_counts[:period_count].sum(), customer_counts[:period_count].sum()
            if is_significantly_below(count / max(total, 1), expected, total, _MIN_KIND_RATIO):
                duration = extract.period.times(period_count)
                lack = f'{"too few" if count else "no"} "{kind}" in its last {duration}'
                yield ExtractViolation("vanished", f"has {lack}, unlike any such time in training.", kind)
                break


def check_kinds_by_case(extract: Extract, profile: Profile) -> Iterator[ExtractViolation]:
    """Without periods, only the cases are a reference: training's log also held what came after each."""
    if extract.name != "events":
        return
    sample_size = (
        min(len(extract.table.customers), extract.sources.table_customer_count) / extract.sampling_interval
    )
    for tally in profile.tallies:
        if tally.kind == "event" and tally.name in extract.kinds and not extract.kinds[tally.name].any():
            expected = tally.counts[0] / tally.counts.sum()
            if is_significantly_below(0, expected / 2, sample_size, 1):
                message = f'has no "{tally.name}", which {expected:.0%} of the training cases had.'
                yield ExtractViolation("vanished", message, tally.name)


def check_missing_values(extract: Extract, reference: ReferenceStatistics) -> Iterator[ExtractViolation]:
    last_period, totals = extract.periods.iloc[0], extract.periods.sum()
    sample_size = last_period["customers"]
    for index, column in enumerate(extract.columns):
        expected = reference.get("columns", {}).get(column, {})
        is_late = extract.is_filled_later(column)  # Such a column is rightly empty in the latest rows.
        counts = totals if is_late else last_period
        scope = "its latest rows" if extract.period and not is_late else "its rows"
        filled, nonzero = (
            counts.get(f"{key}{index}", 0) / max(counts["rows"], 1) for key in ("filled", "nonzero")
        )
        min_filled, min_nonzero = expected.get("filled", _DEFAULT_FILLED_FRACTION), expected.get("nonzero", 0)
        min_ratio = _MIN_FILLED_RATIO if expected and not is_late else _NEGLIGIBLE_RATIO
        if is_significantly_below(filled, min_filled, sample_size, min_ratio):
            comparison = f", against {1 - min_filled:.0%} at most in training" * bool(expected)
            yield ExtractViolation(
                "empty", f'has no "{column}" in {1 - filled:.0%} of {scope}{comparison}.', column
            )
        elif min_nonzero >= 0.5 and is_significantly_below(
            nonzero, min_nonzero, sample_size, _NEGLIGIBLE_RATIO
        ):
            yield ExtractViolation(
                "empty", f'has "{column}" as 0 throughout {scope}, unlike training.', column
            )


def check_units(extract: Extract, reference: ReferenceStatistics) -> Iterator[ExtractViolation]:
    """Whether amounts are in another unit, or of the other sign, in all rows or only in the latest."""
    amounts = {column: each for column, each in reference.get("columns", {}).items() if "quartiles" in each}
    quartiles = extract.measure_quartiles(last_period_only=True) if amounts else {}
    if len(extract.periods) > 1 and amounts.keys() & set(extract.columns) - quartiles.keys():
        quartiles = extract.measure_quartiles() | quartiles
    last_period = extract.periods.iloc[0]
    for index, column in enumerate(extract.columns):
        if column not in quartiles or column not in amounts:
            continue
        actual, expected = np.array(quartiles[column]), np.array(amounts[column]["quartiles"])
        nonzero_count, expected_negative = last_period[f"nonzero{index}"], amounts[column]["negative"]
        negative = last_period[f"negative{index}"] / max(nonzero_count, 1)
        if _is_larger_unit(actual, expected) or _is_larger_unit(expected, actual):
            medians = f"{actual[1]:,.6g}, against {expected[1]:,.6g} in training"
            yield ExtractViolation(
                "scale", f'has a typical "{column}" of {medians}. Is it in another unit?', column
            )
        elif abs(negative - expected_negative) > 0.8 and nonzero_count >= MIN_CUSTOMER_COUNT:
            fractions = f"{negative:.0%} of its rows, against {expected_negative:.0%} in training"
            yield ExtractViolation("scale", f'has "{column}" negative in {fractions}.', column)


def _is_larger_unit(larger: np.ndarray, smaller: np.ndarray) -> bool:
    """Compare two sets of quartiles. A subset of large customers raises the lower ones, and a unit all."""
    factors = larger / smaller
    return bool(
        factors[1] >= _MIN_UNIT_FACTOR and (larger[0] > smaller[2] or factors.min() >= _MIN_UNIT_FACTOR)
    )
