from math import nan

import numpy as np
import pandas as pd
import pytest

from semma.data.sql.expressions import evaluate, evaluate_condition
from semma.errors import InputError

FRAME = pd.DataFrame({
    "bill_last": [50, 80, 0],
    "credit limit": [100, 0, nan],
    "region": ["NA", "a`b`", None],
    "joined": pd.to_datetime(["2024-01-01", "2024-03-01", None]),
})  # fmt: skip


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("bill / `credit limit`", [0.5, nan, nan]),
        ("credit limit", [100, 0, nan]),
        ("fill(BILL / Credit_Limit, -1)", [0.5, -1, -1]),
        ("max(bill - 60, 0) ** 2", [0, 400, 0]),
        ("10 < bill <= 50", [True, False, False]),
        ("region == 'NA' or not bill", [True, False, True]),
        ("region in ['a`b`', 'x'] and bill", [False, True, False]),
        ("region not in ('NA',)", [False, True, True]),
        ("missing(region)", [False, False, True]),
        ("joined >= '2024-02-01'", [False, True, False]),
        ("'2024-03-02' - joined", [61, 1, nan]),
        ("bill if region == 'NA' else 1", [50, 1, 1]),
        ("(bill > 0) + (bill > 60)", [1, 2, 0]),
        ("100", [100, 100, 100]),
        ("9 ** 9 ** 9 ** 9", [nan, nan, nan]),
    ],
)
def test_values(expression, expected):
    np.testing.assert_array_equal(evaluate(expression, FRAME), expected)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("bil_last > 1", 'Did you mean "bill_last"'),
        ("region == north", "put text in 'quotes'"),
        ("region = 'NA'", "== for equal"),
        ("bill > 1 & bill < 3", "not allowed"),
        ("region == 1", "text against a number"),
        ("region * 10 ** 9", "needs a number"),
        ("region == None", r"missing\(column\)"),
        ("min(bill)", "takes 2"),
        ("fill(bill)", "cannot be worked out"),
        ("bill in []", "cannot be worked out"),
        ("[bill]", "is a list"),
        ("bill.to_csv('x')", "not allowed"),
        ("bill.__class__", "not allowed"),
        ("open('x')", "unknown function"),
        ("[x for x in bill]", "not allowed"),
        ("bill[0]", "not allowed"),
        ("-" * 3000 + "bill", "cannot be"),
        ("bill + " * 1000 + "1", "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(expression, message):
    with pytest.raises(InputError, match=message):
        evaluate(expression, FRAME)


def test_a_condition_is_false_where_it_is_missing():
    assert evaluate_condition("`credit limit` >= 0", FRAME).tolist() == [True, True, False]
    with pytest.raises(InputError, match="is not a condition"):
        evaluate_condition("region", FRAME)
