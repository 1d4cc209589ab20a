"""The SAS step, executed by a small interpreter of the statements that it uses. All data is simulated."""

import math
import re

import numpy as np
import pandas as pd
import pytest

import semma
from export_runs import INVOICE_ROLES, PAYMENT_ROLES, simulate_ledgers, train_run
from semma.data.sql.expressions import Term, cast_to_feature, evaluate, translate
from semma.data.streaming import scoring_batches
from semma.export.sas_expressions import translate_to_sas
from semma.model.store import load_model
from semma.study.loading import load_study

TEXT = r"'((?:[^']|'')*)'(x\b)?"
CARD = {"models": ["points"], "champion": "points"}


class Missing(float):
    """As in SAS, it is smaller than any number, false, and the result of any arithmetic with it."""

    def __bool__(self):
        return False

    def propagate(self, *_):
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = propagate
    __neg__ = __abs__ = propagate


MISSING = Missing("-inf")


def is_missing(value):
    return value is MISSING or value == ""


def coalesce(*values):
    return next((value for value in values if not is_missing(value)), values[-1])


def propagate_missing(function):
    return lambda *values: MISSING if any(map(is_missing, values)) else function(*values)


FUNCTIONS = {
    "MISSING": MISSING,
    "missing": is_missing,
    **dict.fromkeys(["ifn", "ifc"], lambda test, chosen, otherwise: chosen if test else otherwise),
    **dict.fromkeys(["coalesce", "coalescec"], coalesce),
    "divide": propagate_missing(lambda top, bottom: top / bottom if bottom else MISSING),
    "floorz": propagate_missing(math.floor),
    **{function.__name__: propagate_missing(function) for function in (math.log, math.sqrt, math.exp)},
    "klowcase": str.lower,
    "strip": str.strip,
}


def convert_expression(sas):
    def convert_token(match):
        if match[1] is not None:
            return repr(bytes.fromhex(match[1]).decode() if match[2] else match[1].replace("''", "'"))
        return {" = ": " == ", " ne ": " != ", "||": "+", ".": "MISSING"}[match[0]]

    return re.sub(rf"{TEXT}| = | ne |\|\||(?<!\d)\.", convert_token, sas)


def convert_rows(frame):
    defaults = {name: "" if dtype.kind == "O" else MISSING for name, dtype in frame.dtypes.items()}
    return [
        {name: defaults[name] if pd.isna(value) else value for name, value in row.items()}
        for row in frame.to_dict("records")
    ]


def run_data_step(code, inputs):
    """`inputs` has a column for each label. Returns semma_scores."""
    statements = []
    for line in code.split("  set semma_inputs;\n")[1].splitlines():
        line = line.strip().removesuffix(";")
        if match := re.fullmatch(r"when \((.*)\) (points = .*)", line):
            statements.append(f"elif {convert_expression(match[1])}: {match[2]}")
        elif match := re.fullmatch(r"if (.*) then call missing\((\w+)\)", line):
            blank = f"'' if isinstance({match[2]}, str) else MISSING"
            statements.append(f"if {convert_expression(match[1])}: {match[2]} = {blank}")
        elif match := re.fullmatch(r"(\w+) = (.*)", line):
            statements.append(f"{match[1]} = {convert_expression(match[2])}")
        elif line == "select":
            statements.append("if False: pass")
        else:
            assert line.split()[0] in ("label", "length", "drop", "otherwise", "end", "run", "options")
    variables = {
        label.replace("''", "'"): name for name, label, _ in re.findall(rf"label (\w+) = {TEXT};", code)
    }
    assert all(len(name) <= 32 for name in variables.values())
    program = compile("\n".join(statements), "data step", "exec")
    labels = {label: name if name in ("waited", "allowed") else label for label, name in variables.items()}
    rows = convert_rows(pd.DataFrame({variables[label]: inputs[column] for label, column in labels.items()}))
    for row in rows:
        exec(program, dict(FUNCTIONS), row)
    return pd.DataFrame(rows)


def assert_same_as_scoring(run, code, inputs):
    actual, expected = run_data_step(code, inputs), semma.score(run)
    assert expected["points"].nunique() > 5
    assert actual["points"].tolist() == expected["points"].tolist()
    assert actual["prediction"].tolist() == pytest.approx(expected["prediction"].tolist(), rel=1e-9)


def simulate_applicants(count=1500):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({
        "id": [f"c{number}" for number in range(count)],
        "order": random.choice([-999, *range(500, 800, 20)], count),
        "debt": random.integers(0, 50, count),
        "credit limit, in thousands of the account's currency": random.integers(0, 40, count),
        "region": random.choice(["N", "o'c &m", "two\nlines", "No data"], count),
        "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 18_000, count), "D"),
    })  # fmt: skip
    logit = (650 - frame["order"].replace(-999, 520)) / 60 + 2 * (frame["debt"] > frame.iloc[:, 3]) - 2
    logit += frame["region"].map({"N": 0, "o'c &m": 1.5, "two\nlines": -1.5, "No data": 1.5})
    logit += frame["born"] > "1985"
    return frame.assign(bad=(random.random(count) < 1 / (1 + np.exp(-logit))).astype(int))


@pytest.mark.parametrize(
    "expression",
    [
        "a / b + a // b - a % b * -a",
        "log(a) + sqrt(b) + abs(a) ** 2",
        "min(a, b) - max(a, 1)",
        "(a < b) + 2 * (a != b) + 4 * (not a >= 0) + 8 * (0 < a <= 2 or b)",
        "fill(a, b) if missing(t) or t in ['x', \"o'c\"] else 1e-7",
        "fill(t, 'a longer text') if t != 'x' else 'y'",
    ],
)
def test_an_expression_has_the_value_that_scoring_gives_it(expression):
    numbers = [-2.5, 0, 1, 2, np.nan]
    frame = pd.MultiIndex.from_product([numbers, numbers, ["x", "o'c", "z", None]], names=[*"abt"]).to_frame(
        index=False
    )
    kinds = {"a": "number", "b": "number", "t": "text"}
    term = cast_to_feature(translate(expression, {name: Term(name, kind) for name, kind in kinds.items()}))
    python = convert_expression(translate_to_sas(term.sql, kinds))
    actual = [eval(python, dict(FUNCTIONS), row) for row in convert_rows(frame)]
    assert actual == pytest.approx(
        [row["x"] for row in convert_rows(evaluate(expression, frame).to_frame("x"))]
    )


@pytest.mark.slow
def test_the_step_repeats_the_edits_and_the_missing_codes(tmp_path):
    applicants = simulate_applicants()
    edits = f"""
inputs.impute("order", 520)
inputs.impute("region", "o'c &m")
inputs.derive("usage", "debt / `{applicants.columns[3]}`")
inputs.transform("usage", "sqrt(usage)")
changes = inputs."""
    source = (applicants, {"missing": ["-999", "no data"]})
    run = train_run(tmp_path, ("changes = inputs.", edits), table=source, **CARD)
    assert {"order", "region", "usage"} <= set(load_model(run.model).ensemble.card_.inputs_)
    code = semma.export_run(run, "sas")
    assert_same_as_scoring(run, code, applicants)
    before_step = code.split("  set semma_inputs;")[0]
    assert "options varinitchk=error;" in before_step
    assert re.search(r"keep=(.*)\)", before_step)[1].split() == re.findall(r"label (\w+) =", code)


@pytest.mark.slow
def test_an_edit_of_a_date_is_refused(tmp_path):
    edit = """inputs.derive("age", "'2025-01-01' - born")\nchanges = inputs."""
    run = train_run(tmp_path, ("changes = inputs.", edit), table=simulate_applicants(), **CARD)
    with pytest.raises(semma.InputError, match=r'makes "age" from a date.*`derive`'):
        semma.export_run(run, "sas")


@pytest.mark.slow
def test_an_open_invoice_has_the_lists_prediction(tmp_path):
    invoices, payments = simulate_ledgers()
    ledgers = {"invoices": (invoices, INVOICE_ROLES), "payments": (payments, PAYMENT_ROLES)}
    run = train_run(tmp_path, ledgers=ledgers, target={"late": "invoices"}, **CARD)
    model = load_model(run.model)
    (cases,) = scoring_batches(model.recipe, load_study(run.study))
    inputs = pd.concat(
        [model.apply(cases).arguments[0], cases.invoices[["waited", "allowed"]]], axis="columns"
    )
    assert_same_as_scoring(run, semma.export_run(run, "sas"), inputs)
