"""Why a customer scored high: the inputs and rules with the largest Shapley values for the champion."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semma.data.features.feature_spec import FeatureSpec
from semma.ensemble.explanation import BASELINE, score_name
from semma.errors import InputError, did_you_mean
from semma.model.expected_amount import get_overshoot_name
from semma.model.pipeline import Model, Prediction, get_rule_score_name
from semma.model.rule_score import RULE_PREFIX
from semma.sequences.event_log import EventLog
from semma.study.schema import Study

COLUMNS = ["reasons", "reason_codes"]

_LATE = "already_late"
_MAX_REASON_COUNT = 3
# A reason must have at least this fraction of the row's largest contribution.
_MIN_CONTRIBUTION_FRACTION = 0.25


def compute_reasons(prediction: Prediction, study: Study) -> pd.DataFrame:
    """Return the `COLUMNS` of each case, strongest reason first. They are empty up to the median."""
    model = prediction.model
    wording = get_reason_wording(model, study)
    listed = pd.DataFrame("", prediction.cases.ids.index, COLUMNS)
    is_high = prediction.champion > (model.median if study.actions else _get_risk_threshold(model))
    if (invoices := prediction.cases.invoices) is not None and model.recipe.task == "classes":
        # No model is needed for these, so the models' reasons would not be theirs.
        is_late = invoices.eval("waited >= allowed and waited > 0").to_numpy()
        listed.loc[is_late, COLUMNS] = [wording[_LATE], _LATE]
        is_high &= ~is_late
    rows = np.flatnonzero(is_high)
    if not len(rows):
        return listed
    inputs, external, baseline = prediction.arguments
    feature_values = pd.concat(
        [prediction.inputs.iloc[rows], prediction.cases.frame[model.given].iloc[rows]], axis=1
    ).reset_index(drop=True)
    values = (
        model.ensemble.contributions(
            inputs.iloc[rows], external.iloc[rows], None if baseline is None else baseline[rows]
        )
        .reset_index(drop=True)
        .rename(columns={score_name(name): name for name in model.given})
    )
    if BASELINE in values:
        last = f"{model.recipe.baseline_column}_last"
        values[last], feature_values[last] = values.get(last, 0) + values.pop(BASELINE), baseline[rows]  # type: ignore[index]
    if model.usual and (overshoot := get_overshoot_name(model.recipe)) in values:
        values[overshoot] = values[overshoot].where(feature_values[overshoot] > 0, 0)
    if score_name(get_rule_score_name(model.given)) in values and model.rules:
        values = _distribute_rule_score(values, model, prediction.cases.events[rows])  # type: ignore[index]

    contributions, row_indices = np.array(values, np.float32, order="C"), np.arange(len(rows))
    min_contribution = _MIN_CONTRIBUTION_FRACTION * contributions.max(axis=1, initial=0)
    texts: list[pa.Array] = []
    codes = []
    for _ in range(min(_MAX_REASON_COUNT, values.shape[1])):
        strongest = contributions.argmax(axis=1)
        cited = np.where(contributions[row_indices, strongest] > min_contribution, strongest, -1)
        contributions[row_indices, strongest] = -np.inf
        text = _format_reasons(cited, list(values), feature_values, model, wording, study)
        for earlier in texts:  # A rule and a count can both say that an event is absent.
            text = pc.if_else(pc.fill_null(pc.equal(text, earlier), False), None, text)
        texts.append(text)
        codes.append(pa.array(list(values)).take(pa.array(strongest, mask=np.array(text.is_null()))))
    for name, parts in zip(COLUMNS, (texts, codes), strict=True):
        joined = pc.binary_join_element_wise("", *parts, "; ", null_handling="skip")
        listed.loc[rows, name] = pc.utf8_slice_codeunits(joined, 2).to_numpy(zero_copy_only=False)
    return listed


def drop_needless_reasons(rows: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return the list, in which a case below the average prediction has reasons only if it has an action."""
    is_required = (rows["prediction"] > _get_risk_threshold(model)) | (rows.get("action", "none") != "none")
    return rows.drop(columns=COLUMNS).join(rows[COLUMNS].where(is_required, "", axis="index"))


def get_reason_wording(model: Model, study: Study) -> dict[str, str]:
    """Return each code that the model can give, with its words: the study's own, or else the usual ones."""
    spec, ensemble = model.recipe, model.ensemble
    wording = spec.describe_features([*spec.inputs, *model.inputs.names, *model.given])
    for name, expression in model.inputs.derived:
        if name in model.inputs.untransformed:
            wording[name] = expression  # The value shown is the transformed one.
    if model.usual:
        wording[get_overshoot_name(spec)] = f"excess of the latest {spec.limit_of} over the personal limit"
    late = {_LATE: "already late"} if spec.invoices and spec.task == "classes" else {}
    for code in study.reasons:
        # Which rules are found differs from run to run.
        if code not in wording | late and not code.startswith(RULE_PREFIX):
            raise InputError(
                f'`reasons` names "{code}", which is no reason code.{did_you_mean(code, wording)}'
            )
    wording = {name: wording[name] for name in [*ensemble.preparation_.inputs_, *model.given]} | late
    for code, rule in (model.rules.adverse if model.rules else {}).items():
        window = f" (in {spec.look_back})" if "," in str(rule) else f" in {spec.look_back}"
        wording[code] = str(rule) + window * bool(spec.look_back and not rule.pattern.recent)
    return wording | {code: text for code, text in study.reasons.items() if code in wording}


def build_reason_table(model: Model, study: Study) -> pd.DataFrame:
    return pd.DataFrame(get_reason_wording(model, study).items(), columns=["code", "wording"])


def _get_risk_threshold(model: Model) -> float:
    return max(model.median, model.mean)


def _distribute_rule_score(values: pd.DataFrame, model: Model, events: EventLog) -> pd.DataFrame:
    """Return `values` with the rule score's contribution assigned to the rules, by how each raised it."""
    assert model.rules
    score_contribution = np.asarray(values.pop(score_name(get_rule_score_name(model.given))))
    named = model.rules.compute_contributions(events)
    rises = named.to_numpy(np.float32).clip(min=0)
    fractions = rises / np.maximum(rises.max(axis=1, initial=0, keepdims=True), 1e-12)
    by_rule = pd.DataFrame(
        np.where(fractions < 1, fractions / (1 + fractions), 1)
        * score_contribution.clip(min=0).reshape(-1, 1)
    )
    by_rule = by_rule.set_axis(named.columns, axis="columns")
    for code in model.ensemble.pool_.rules_:  # These are lines of the pool's scorecard too.
        by_rule[code] += values.pop(code)
    return pd.concat([values, by_rule], axis=1)


def _format_reasons(
    cited: np.ndarray,
    codes: list[str],
    feature_values: pd.DataFrame,
    model: Model,
    wording: dict[str, str],
    study: Study,
) -> pa.Array:
    """Return for each row the text of the code whose index is in `cited`, or null where that is -1."""
    order = np.argsort(cited, kind="stable")
    indices, starts = np.unique(cited[order], return_index=True)
    parts = []
    for index, rows in zip(indices, np.split(order, starts[1:]), strict=True):
        code = codes[index]
        description = study.reasons.get(code) or wording.get(code) or model.recipe.describe(code)
        if index < 0 or code in study.reasons or code not in feature_values:
            parts.append(pa.repeat(pa.scalar(description if index >= 0 else None, pa.string()), len(rows)))
        else:
            feature = None if code in model.inputs.untransformed else model.recipe.get_feature(code)
            parts.append(_format_values(description, feature_values[code].iloc[rows], feature))
    return pa.concat_arrays(parts).take(np.argsort(order))


def _format_values(description: str, values: pd.Series, feature: FeatureSpec | None) -> pa.Array:
    """Return a text for each of `values`: "latest bill is 80.5", or "no DEBT in 6 months"."""
    if pd.api.types.is_float_dtype(values):
        values = (
            values.where(values.abs() >= 1, values.round(3)).mask(values.abs() >= 1, values.round(2)) + 0.0
        )
    if pd.api.types.is_datetime64_any_dtype(values):
        values = values.dt.date
    formatted = pa.array(values, from_pandas=True).cast(pa.string())
    formatted = formatted.combine_chunks() if isinstance(formatted, pa.ChunkedArray) else formatted
    texts = pc.binary_join_element_wise(description, pc.fill_null(formatted, "missing"), " is ")
    if feature and feature.subject:
        units = pc.if_else(pc.equal(formatted, "1"), f"{feature.unit} ago", f"{feature.unit}s ago")
        return pc.fill_null(
            pc.binary_join_element_wise(feature.subject, formatted, units, " "), feature.absence
        )
    if feature and feature.absence:
        return pc.if_else(pc.fill_null(pc.equal(formatted, "0"), False), feature.absence, texts)
    return texts
