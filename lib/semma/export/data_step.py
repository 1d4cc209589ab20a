"""The points scorecard as a SAS DATA step over a table of its inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from semma.data.features.invoices import write_open_prediction
from semma.data.query import write_features_query
from semma.data.spec import DatasetSpec
from semma.data.sql.clauses import make_alias
from semma.data.sql.expressions import Term, cast_to_feature, translate
from semma.ensemble.losses import Objective
from semma.errors import InputError
from semma.export.formulas import find_words
from semma.export.sas_expressions import quote_text, translate_to_sas
from semma.points.binning import Characteristic
from semma.points.scorecard import PointsScorecard

_MAX_NAME_LENGTH = 32
_INVOICE_VARIABLES = {
    "waited": "days from the invoice's issue to the date of scoring",
    "allowed": "days from the invoice's issue until it is late",
}
_RESERVED_NAMES = ("points", "prediction", *_INVOICE_VARIABLES)


@dataclass
class _Assignment:
    """A temporary `variable` that holds the input `name` after an edit."""

    name: str
    variable: str
    term: Term


def write_data_step(
    scorecard: PointsScorecard,
    bounds: Objective,
    prior_shift: float,
    spec: DatasetSpec,
    edits: Sequence[tuple[str, str]],
    missing: Sequence[str],
) -> str:
    """Return a step that reads `semma_inputs` and writes `semma_scores`. Labels name each variable's input.

    `edits` are the Modify stage's names and expressions, and `missing` is the setting of the study's table.
    """
    built = write_features_query(spec, spec.inputs)[1]
    terms = {name: Term(_make_variable_name(name), term.kind) for name, term in built.items()}
    names = {term.sql: name for name, term in terms.items()} | {
        _make_variable_name(name): name for name in scorecard.inputs_ if name not in dict(edits)
    }
    kinds = {term.sql: term.kind for term in terms.values()}
    assignments = []
    for index, (name, expression) in enumerate(edits, 1):
        term = cast_to_feature(translate(expression, {key: _quote_term(term) for key, term in terms.items()}))
        assignments.append(_Assignment(name, f"_edit{index}", term))
        terms[name], kinds[f"_edit{index}"] = Term(f"_edit{index}", term.kind), term.kind
    variables = {
        name: terms[name].sql if name in terms else _make_variable_name(name) for name in scorecard.inputs_
    }

    required, edit_lines = set(variables.values()), list[str]()
    for assignment in reversed(assignments):
        if assignment.variable in required:
            required |= (used := find_words(re.sub(r"'[^']*'", "", assignment.term.sql)) & kinds.keys())
            if any(kinds[variable] == "date" for variable in used):
                raise InputError(
                    f'The Modify stage makes "{assignment.name}" from a date, which the DATA step cannot do. '
                    "Move the expression to `derive` in the study, and supply its result in semma_inputs."
                )
            edit_lines[:0] = _write_assignment(assignment, kinds)
    labels = {variable: name for variable, name in names.items() if variable in required}
    cleaning_lines = [
        line
        for variable, name in labels.items()
        if name in spec.attributes and name not in spec.derive
        for line in _write_missing_codes(variable, kinds[variable], missing)
    ]
    lines = [
        "/* A points scorecard, written by semma. This code has never been run in SAS: check it against",
        "   semma score. A variable whose label begins with 'rule:' is 1 if that rule is met, and else 0. */",
        "%let semma_saved_option = %sysfunc(getoption(varinitchk, keyword));",
        "options varinitchk=error;",
        "data semma_scores;",
        # VARINITCHK does not see an absent variable that is also assigned to. KEEP= fails on one.
        *[f"  if 0 then set semma_inputs(keep={' '.join(labels)});"] * bool(cleaning_lines),
        "  set semma_inputs;",
        *(
            f"  label {variable} = {quote_text(' '.join(name[:200].splitlines()))};"
            for variable, name in (labels | (_INVOICE_VARIABLES if spec.invoices else {})).items()
        ),
        *cleaning_lines,
        *edit_lines,
        f"  points = {scorecard.constant_};",
    ]
    for line in scorecard.characteristics_:
        bins = _write_bin_tests(line, variables[line.column])
        whens = [f"    when ({test}) points = points + ({points});" for test, points in bins]
        lines += ["  select;", *whens, "    otherwise;", "  end;"]
    lines += _write_prediction(scorecard, bounds, prior_shift, spec)
    return "\n".join([*lines, "run;", "options &semma_saved_option;", ""])


def _write_assignment(assignment: _Assignment, kinds: dict[str, str]) -> list[str]:
    variable = assignment.variable
    # Without a length, IFC and COALESCEC cut their result to 200 bytes.
    lengths = [f"  length {variable} $ 32767;"] if assignment.term.kind == "text" else []
    return [
        *lengths,
        f"  {variable} = {translate_to_sas(assignment.term.sql, kinds)};",
        f"  drop {variable};",
    ]


def _write_missing_codes(variable: str, kind: str, missing: Sequence[str]) -> list[str]:
    if kind == "text":
        tests = [f"klowcase(strip({variable})) = {quote_text(text.strip().lower())}" for text in missing]
    else:
        tests = [f"{variable} = {text}" for text in missing if re.fullmatch(r"-?\d+(\.\d+)?", text)]
    return [f"  if {' or '.join(tests)} then call missing({variable});"] if tests else []


def _write_prediction(
    scorecard: PointsScorecard, bounds: Objective, prior_shift: float, spec: DatasetSpec
) -> list[str]:
    at_zero = float(scorecard.log_odds(0))
    values = [
        f"1 / (1 + exp(-(({at_zero!r}) + ({float(scorecard.log_odds(1)) - at_zero!r}) * points)))",
        f"min(max(prediction, {bounds.low!r}), {bounds.high!r})",
    ]
    if prior_shift:
        values.append(f"prediction / (prediction + (1 - prediction) * exp({-prior_shift!r}))")
    if spec.invoices:
        kinds = dict.fromkeys(["prediction", *_INVOICE_VARIABLES], "number")
        term = translate(
            write_open_prediction(spec), {name: Term(name, kind) for name, kind in kinds.items()}
        )
        values.append(translate_to_sas(term.sql, kinds))
    return [f"  prediction = {value};" for value in values]


def _quote_term(term: Term) -> Term:
    """A variable may have the name of an SQL keyword."""
    return Term(f'"{term.sql}"', term.kind)


def _write_bin_tests(line: Characteristic, x: str) -> list[tuple[str, int]]:
    """Return each bin's test and points. The first match counts, and SAS sorts missing values lowest."""
    points = line.points
    if line.levels is not None:
        tests = [
            " or ".join(
                f"missing({x})" if level is None else f"{x} = {quote_text(level)}" for level in levels
            )
            or "0"
            for levels in line.levels
        ]
        return list(zip([*tests, "1"], points, strict=True))
    special = zip((f"{x} = {code!r}" for code in line.special), points[line.ordered :], strict=False)
    ranges = zip([*(f"{x} < {edge!r}" for edge in line.edges), "1"], points, strict=False)
    return [(f"missing({x})", points[-1]), *special, *ranges]


def _make_variable_name(name: str) -> str:
    """Return the name itself if SAS allows it, or else a short one made from it."""
    if (
        re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
        and len(name) <= _MAX_NAME_LENGTH
        and name.lower() not in _RESERVED_NAMES
    ):
        return name
    alias = make_alias(f"{name} ")
    return alias[: _MAX_NAME_LENGTH - 9].removesuffix(alias[-9:]) + alias[-9:]
