"""Arithmetic and comparisons over columns, translated into SQL: an expression cannot run code."""

import ast
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import isfinite
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from semma.data.sql import timestamps
from semma.data.sql.clauses import make_alias, write_if, write_literal
from semma.errors import InputError, did_you_mean
from semma.io.names import matching_column

MAX_EXPRESSION_LENGTH = 5000

_MAX_SQL_LENGTH = 200_000
_MAX_DOUBLE = "1.7e308"
_QUOTED = re.compile(r"""('[^']*'|"[^"]*")|`([^`]+)`""")
_SYNTAX = (
    "An expression has columns, numbers, 'text', + - * / **, comparisons (== for equal), in, and, or, not. "
    "Put a name with spaces or signs in `backticks`."
)


class Term(NamedTuple):
    """Some SQL, and its kind: number, text, date or condition. `text` is a quoted value as it was typed."""

    sql: str
    kind: str
    text: str | None = None


def translate(expression: str, columns: Mapping[str, Term], setting: str = "The expression") -> Term:
    """Return the SQL for `expression`, given the SQL for each column."""
    if (column := find_named_column(expression, columns)) is not None:
        return columns[column]
    tree, names = _parse(expression, setting)
    terms = {key: columns[require_column(name, columns, setting)] for key, name in names.items()}
    try:
        return _translate_node(tree, terms)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f'{setting} "{expression}" cannot be worked out: {error}') from None


def translate_condition(expression: str, columns: Mapping[str, Term], setting: str = "The condition") -> str:
    """Return SQL that is true or false, and never missing."""
    try:
        return _write_condition(translate(expression, columns, setting))
    except TypeError as error:
        raise InputError(f'{setting} "{expression}" is not a condition: {error}') from None


def cast_to_feature(term: Term) -> Term:
    """Models take a condition as 1 or 0."""
    return Term(_write_number(term), "number") if term.kind == "condition" else term


def evaluate(expression: str, frame: pd.DataFrame, setting: str = "The expression") -> pd.Series:
    """Return the value of `expression` on each row. A division by zero is missing.

    >>> frame = pd.DataFrame({"bill": [50, 80], "credit limit": [100, 0]})
    >>> evaluate("bill / `credit limit`", frame).tolist()
    [0.5, nan]
    """
    return _evaluate_term(translate(expression, _make_terms(frame), setting), frame)


def evaluate_condition(expression: str, frame: pd.DataFrame, setting: str = "The condition") -> np.ndarray:
    """Return where a condition is true. A comparison with a missing value is false, but for `!=`."""
    return _evaluate_term(
        Term(translate_condition(expression, _make_terms(frame), setting), "condition"), frame
    ).to_numpy(bool)


def make_column_term(sql: str, kind: str) -> Term:
    """A column of any width of number is a double in an expression, so no result depends on the file."""
    return Term(f"CAST({sql} AS DOUBLE)" if kind == "number" else sql, kind)


def _make_terms(frame: pd.DataFrame) -> dict[str, Term]:
    return {
        name: make_column_term(make_alias(str(name)), _get_kind(dtype))
        for name, dtype in frame.dtypes.items()
    }


def _get_kind(dtype: np.dtype) -> str:
    return {"M": "date", "O": "text"}.get(dtype.kind, "number")


def _evaluate_term(term: Term, frame: pd.DataFrame) -> pd.Series:
    columns = {"row_no": pa.array(np.arange(len(frame)))}
    for name in (name for name in frame if make_alias(str(name)) in term.sql):
        if (kind := _get_kind(frame[name].dtype)) == "date":
            array = pa.array(timestamps.encode(frame[name]), mask=frame[name].isna().to_numpy())
        elif kind == "number":
            values = frame[name].to_numpy(float, na_value=np.nan)
            array = pa.array(values, mask=~np.isfinite(values))
        else:
            array = pa.array(frame[name].astype("string"), pa.large_string())
        columns[make_alias(str(name))] = array
    with timestamps.get_connection() as database:
        database.register("frame", pa.table(columns))
        sql = f"MAKE_TIMESTAMP({term.sql})" if term.kind == "date" else term.sql
        values = pa.table(database.sql(f"SELECT {sql} AS v FROM frame"))["v"].to_pandas()
    return values.set_axis(frame.index).rename(None)


def list_names(expression: str, columns: Iterable[str] = (), setting: str = "The expression") -> list[str]:
    """Return the names in `expression`, as it spells them. One of `columns` alone needs no backticks."""
    if find_named_column(expression, columns) is not None:
        return [expression]
    return list(_parse(expression, setting)[1].values())


def find_named_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column meant by `name`, whatever its case. A history's `bill` stands for `bill_last`."""
    columns = list(columns)
    return matching_column(name, columns) or matching_column(f"{name.strip()}_last", columns)


def require_column(name: str, columns: Iterable[str], setting: str) -> str:
    if (column := find_named_column(name, columns)) is None:
        hint = did_you_mean(name, columns) or " Check the spelling, and put text in 'quotes'."
        raise InputError(f'{setting} names "{name}", which is not a column known at that point.{hint}')
    return column


def _parse(expression: str, setting: str) -> tuple[ast.expr, dict[str, str]]:
    """Return the syntax tree, and the column name behind each of its identifiers."""
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"{setting} is longer than {MAX_EXPRESSION_LENGTH:,} characters. Split it up.")
    quoted: dict[str, str] = {}

    def replace_quoted(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        quoted[key := f"_quoted_{len(quoted)}"] = match[2]
        return f" {key} "

    try:
        tree = ast.parse(_QUOTED.sub(replace_quoted, expression).replace("\n", " ").strip(), mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise InputError(f'{setting} "{expression}" cannot be read. {_SYNTAX}') from None
    nodes = list(ast.walk(tree))
    if not all(isinstance(node, _ALLOWED) for node in nodes):
        raise InputError(f'{setting} "{expression}" uses something that is not allowed. {_SYNTAX}')
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    if not all(isinstance(node, ast.Name) and node.id in _FUNCTIONS for node in called):
        raise InputError(f'{setting} "{expression}" calls an unknown function. Use {", ".join(_FUNCTIONS)}.')
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return tree, {name: quoted.get(name, name) for name in names}


def _translate_node(node: ast.expr, names: dict[str, Term]) -> Term:
    def translate_nodes(*nodes: ast.expr) -> list[Term]:
        return [_translate_node(part, names) for part in nodes]

    match node:
        case ast.Name(key):
            term = names[key]
        case ast.Constant(str() as text):
            term = Term(write_literal(text), "text", text)
        case ast.Constant(int() | float() as value) if isfinite(value):
            term = Term(write_literal(value), "number")
        case ast.Constant(value):
            raise TypeError(f"{value!r} is not a number or text. To test for no value, use missing(column).")
        case ast.UnaryOp(ast.Not(), operand):
            term = Term(f"(NOT {_write_condition(*translate_nodes(operand))})", "condition")
        case ast.UnaryOp(sign, operand):
            term = Term(
                f"({'-' * isinstance(sign, ast.USub)} {_write_number(*translate_nodes(operand))})", "number"
            )
        case ast.BinOp(left, operator, right):
            term = _translate_arithmetic(type(operator), *translate_nodes(left, right))
        case ast.BoolOp(boolean_operator, values):
            keyword = " AND " if isinstance(boolean_operator, ast.And) else " OR "
            term = Term(f"({keyword.join(map(_write_condition, translate_nodes(*values)))})", "condition")
        case ast.Compare(first, operators, others):
            comparisons = [
                _write_comparison(
                    type(operator),
                    _translate_node(left, names),
                    translate_nodes(*getattr(right, "elts", [right])),
                    right,
                )
                for operator, (left, right) in zip(operators, pairwise([first, *others]), strict=True)
            ]
            term = Term(f"({' AND '.join(comparisons)})", "condition")
        case ast.IfExp(test, chosen, otherwise):
            one, other = _unify_kinds(*translate_nodes(chosen, otherwise))
            term = Term(
                f"CASE WHEN {_write_condition(*translate_nodes(test))} THEN {one.sql} ELSE {other.sql} END",
                one.kind,
            )
        case ast.Call(ast.Name(function), arguments):
            term = _translate_call(function, translate_nodes(*arguments))
        case _:
            raise TypeError("it is a list, which can only follow `in`.")
    if len(term.sql) > _MAX_SQL_LENGTH:
        raise ValueError("it is nested too deeply. Split it up under `derive`.")
    return term


def _write_number(term: Term) -> str:
    if term.kind == "condition":
        return f"CAST(CASE WHEN {term.sql} THEN 1 ELSE 0 END AS DOUBLE)"
    if term.kind != "number":
        raise TypeError("it needs a number or a comparison where it has text or a date.")
    return term.sql


def _write_condition(term: Term) -> str:
    return term.sql if term.kind == "condition" else f"COALESCE({_write_number(term)} <> 0, FALSE)"


def _unify_kinds(left: Term, right: Term) -> tuple[Term, Term]:
    """Return both sides as one kind of value. Quoted text beside a date is a date."""

    def convert(term: Term, other: Term) -> Term:
        if other.kind == "date" and term.text is not None:
            return Term(
                str(pd.to_datetime(term.text, format="ISO8601").as_unit("us").asm8.view("i8")), "date"
            )
        return cast_to_feature(term)

    left, right = convert(left, right), convert(right, left)
    if left.kind != right.kind:
        one, other = (term.kind if term.kind == "text" else f"a {term.kind}" for term in (left, right))
        raise TypeError(f"it sets {one} against {other}. Text goes in 'quotes', numbers do not.")
    return left, right


def _translate_arithmetic(operator: type, left: Term, right: Term) -> Term:
    if operator is ast.Sub and "date" in (left.kind, right.kind):
        left, right = _unify_kinds(left, right)
        return Term(f"({timestamps.write_age(left.sql, f'({right.sql})', True)})", "number")
    return Term(_ARITHMETIC[operator].format(a=_write_number(left), b=_write_number(right)), "number")


def _write_comparison(operator: type, left: Term, options: list[Term], right_node: ast.expr) -> str:
    if not options or (hasattr(right_node, "elts") and operator not in (ast.In, ast.NotIn)):
        raise TypeError("a list needs a value, and can only follow `in`.")
    pairs = (_unify_kinds(left, option) for option in options)
    tests = " OR ".join(f"{one.sql} {_COMPARISONS[operator]} {other.sql}" for one, other in pairs)
    return f"({'NOT ' * (operator in (ast.NotEq, ast.NotIn))}COALESCE({tests}, FALSE))"


def _translate_call(function: str, terms: list[Term]) -> Term:
    template = _FUNCTIONS[function]
    if len(terms) != (count := 1 + ("{b}" in template)):
        raise TypeError(f"{function} takes {count}, and got {len(terms)} values.")
    if function == "missing":
        return Term(template.format(a=terms[0].sql), "condition")
    if function == "fill":
        value, default = _unify_kinds(*terms)
        return Term(template.format(a=value.sql, b=default.sql), value.kind)
    return Term(template.format(a=_write_number(terms[0]), b=_write_number(terms[-1])), "number")


_POWER = write_if("({a} > 0 OR ({a} = 0 AND {b} >= 0) OR ({a} < 0 AND {b} = FLOOR({b})))", "POWER({a}, {b})")
_ARITHMETIC: dict[type, str] = {
    ast.Add: "({a} + {b})",
    ast.Sub: "({a} - {b})",
    ast.Mult: "({a} * {b})",
    ast.Div: write_if("{b} <> 0", "{a} / {b}"),
    ast.FloorDiv: write_if("{b} <> 0", "FLOOR({a} / {b})"),
    ast.Mod: write_if("{b} <> 0", "{a} - {b} * FLOOR({a} / {b})"),
    ast.Pow: write_if(f"ABS({_POWER}) < {_MAX_DOUBLE}", "POWER({a}, {b})"),
}
_COMPARISONS: dict[type, str] = {
    **dict.fromkeys([ast.Eq, ast.NotEq, ast.In, ast.NotIn], "="),
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_FUNCTIONS = {
    "abs": "ABS({a})",
    "log": write_if("{a} > 0", "LN({a})"),
    "sqrt": write_if("{a} >= 0", "SQRT({a})"),
    "min": write_if("{a} + {b} IS NOT NULL", "LEAST({a}, {b})"),
    "max": write_if("{a} + {b} IS NOT NULL", "GREATEST({a}, {b})"),
    "missing": "({a} IS NULL)",
    "fill": "COALESCE({a}, {b})",
}
_ALLOWED = (
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Call),
    *(ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.USub, ast.UAdd, ast.Not, ast.And, ast.Or, *_ARITHMETIC, *_COMPARISONS),
)
