"""The history's features as format 1 computed them: summed from the latest period back, and not rounded.

A tree may split on the last bits of these values, so they must be reproduced exactly.
"""

from dataclasses import replace

from semma.data.features.feature_spec import FeatureSpec
from semma.data.features.history_features import write_history_rows
from semma.data.spec import DatasetSpec
from semma.data.sql.clauses import make_alias, write_if, write_ratio


def restore_ordered_features(spec: DatasetSpec) -> DatasetSpec:
    """Return `spec` with format 1's definition of each of its stored features of the history."""
    history = spec.history
    assert history
    # Scoring requires these columns, so they share a query. Any other may be absent, and gets its own.
    used = {
        feature.column
        for feature in spec.features.values()
        if feature.source == "history" and (feature.name in spec.inputs or feature.role != "feature")
    }
    required = [column for column in history.amounts if column in used]

    def restore(feature: FeatureSpec) -> FeatureSpec:
        if feature.source != "history":
            return feature
        if feature.column in history.statuses:
            if not history.repeats:  # No two rows have the same time.
                return feature
            rows = write_history_rows(spec, [feature.column], extra_columns=", h.rowid AS row_no")
            sql = f"LAST({make_alias(feature.column)} ORDER BY moment, row_no)"
            return replace(feature, rows=rows, sql=sql, requires="row_order")
        columns = required if feature.column in ("", *required) else [feature.column]
        rows = (
            _write_period_sums(spec, columns, int(feature.role == "earlier"))
            if history.repeats
            else feature.rows
        )
        sql = _write_statistics(make_alias(feature.column)).get(feature.statistic, feature.sql)
        return replace(feature, rows=_join_means(rows, columns), sql=sql, requires="ordered_sums")

    return spec.copy_with(features={key: restore(feature) for key, feature in spec.features.items()})


def _write_period_sums(spec: DatasetSpec, columns: list[str], offset: int) -> str:
    sums = "".join(f", SUM({x}) AS {x}" for x in map(make_alias, columns))
    rows = write_history_rows(spec, columns, offset)
    return f"SELECT case_no, lag{sums} FROM ({rows}) p GROUP BY case_no, lag"


def _join_means(rows: str, columns: list[str]) -> str:
    """Return `rows` with each case's mean of each of `columns`, and the mean lag of its values."""
    means = "".join(
        f", SUM({x} ORDER BY lag) / COUNT({x}) AS mean_{x}, "
        f"CAST(SUM({write_if(f'{x} IS NOT NULL', 'lag')}) AS DOUBLE) / COUNT({x}) AS lag_{x}"
        for x in map(make_alias, columns)
    )
    by_case = f"SELECT case_no{means} FROM ({rows}) p GROUP BY case_no"
    return f"SELECT * FROM ({rows}) p JOIN ({by_case}) m USING (case_no)"


def _write_statistics(x: str) -> dict[str, str]:
    """Return the SQL of each statistic of the column `x` that depends on the order of summation."""
    mean, deviation = f"MAX(mean_{x})", f"({x} - mean_{x})"
    age = write_if(f"{x} IS NOT NULL", f"lag - lag_{x}")
    spread = f"SQRT(SUM({deviation} * {deviation} ORDER BY lag) / (COUNT({x}) - 1))"
    trend = f"-SUM({age} * {deviation} ORDER BY lag) / SUM({age} * {age} ORDER BY lag)"
    return {
        "mean": mean,
        "spread": write_if(f"COUNT({x}) > 1", spread),
        "trend": write_if(f"COUNT({x}) > 1", trend),
        "vs_mean": write_ratio(f"MAX({write_if('lag = 0', x)})", mean),
    }
