"""Every column that a spec's cases have. A stored definition takes precedence over the library's own."""

from collections.abc import Iterable
from dataclasses import replace

from semma.data.case_spec import CaseSpec
from semma.data.features.event_features import build_event_features
from semma.data.features.feature_spec import FeatureSpec
from semma.data.features.history_features import build_baseline_feature, build_history_features
from semma.data.features.ledger_features import build_invoice_features, build_ledger_features
from semma.data.sql import timestamps
from semma.data.sql.clauses import make_alias


def build_direct_features(spec: CaseSpec) -> list[FeatureSpec]:
    """Return the features that need no aggregation: those of the table, the invoice and the lookups."""

    def make_feature(name: str, row: str, source: str, column: str) -> FeatureSpec:
        sql = f"{row}.{make_alias(column)}"
        return FeatureSpec(name, sql, kind=spec.kind(source, column), source=source, column=column)

    features = [make_feature(column, "t", "table", column) for column in spec.attributes]
    if spec.invoices:
        features += _rename_conflicts(build_invoice_features(spec.invoices, spec), features)
    for source, lookup in spec.lookups.items():
        for column in lookup.columns:
            feature = make_feature(f"{source}_{column}", make_alias(source, "l"), source, column)
            features += _rename_conflicts([feature], features)
    return features


def build_features(spec: CaseSpec) -> dict[str, FeatureSpec]:
    """Return by name every column that a case has before `derive`."""
    direct = build_direct_features(spec)
    aggregated = [
        *(build_history_features(spec) if spec.history else []),
        *(build_event_features(spec) if spec.events else []),
        *(feature for name in spec.ledgers for feature in build_ledger_features(name, spec)),
    ]
    features = {feature.name: feature for feature in direct + _rename_conflicts(aggregated, direct)}
    return features | {name: feature for name, feature in spec.features.items() if feature.role == "feature"}


def build_identifiers(spec: CaseSpec) -> dict[str, FeatureSpec]:
    """Return the id, the invoice's key and the date, which a setting may name though no model sees them."""
    identifiers = {spec.id_name: FeatureSpec(spec.id_name, "c.id", kind="text")}
    if spec.invoices and (key := spec.ledgers[spec.invoices].key):
        identifiers[key] = FeatureSpec(key, f"v.{make_alias(key)}", kind="text")
    if spec.observed != "never":
        date = "c.as_of" if spec.dated else f"CAST(c.as_of AS DOUBLE) / {timestamps.STEP}"
        for name in ("as_of", spec.date_name or "as_of"):
            identifiers[name] = FeatureSpec(name, date, kind="date" if spec.dated else "number")
    return identifiers


def build_auxiliary_features(spec: CaseSpec, baseline_column: str | None) -> dict[str, FeatureSpec]:
    """Return by `key` what models need beside the features.

    Those are the "baseline" of `baseline_column`; and for `limits.of`, the "latest" amount and each of the
    history's features as of one period "earlier".
    """
    features = [build_baseline_feature(baseline_column)] if baseline_column else []
    if amount := spec.limit_of:
        features += [
            replace(feature, role="latest")
            for feature in build_history_features(spec)
            if (feature.column, feature.statistic) == (amount, "last")
        ]
        features += [
            replace(feature, role="earlier")
            for feature in build_history_features(spec, offset=1)
            if (feature.column == amount and feature.statistic in ("last", "mean"))
            or not (feature.name in spec.ignored or feature.column in set(spec.ignored) - {amount})
        ]
    stored = {key: feature for key, feature in spec.features.items() if feature.role != "feature"}
    return {feature.key: feature for feature in features} | stored


def freeze_features[Spec: CaseSpec](spec: Spec, baseline_column: str | None) -> Spec:
    """Return `spec` with the definition of every computed feature stored in it."""
    features = build_features(spec) | build_auxiliary_features(spec, baseline_column)
    return spec.copy_with(features={key: feature for key, feature in features.items() if feature.statistic})


def _rename_conflicts(features: Iterable[FeatureSpec], existing: list[FeatureSpec]) -> list[FeatureSpec]:
    """Return `features`, with a suffix on each name that one of `existing` has."""
    names = {feature.name for feature in existing}
    return [
        replace(feature, name=f"{feature.name}_derived") if feature.name in names else feature
        for feature in features
    ]
