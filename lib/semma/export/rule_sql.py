"""Whether each case meets each sequential rule, by window functions over its time stamps.

Of the earlier stamps at which a pattern had come as far as its last element, the latest is optimal for
any gap and any absence. So each element takes one pass, and no table is joined to itself.
"""

from collections.abc import Sequence
from datetime import timedelta

from semma.data.sql import timestamps
from semma.data.sql.clauses import append_columns, write_if, write_in
from semma.export.formulas import indicator
from semma.sequences.rules.rule_set import Rule
from semma.sequences.times import Limit

_EARLIER = "OVER (PARTITION BY case_no ORDER BY moment ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"


def write_occurrence_query(rules: Sequence[Rule], events: str) -> str:
    """Return for each case_no with events, `found_0`, `found_1` and so on: 1 if that rule's pattern occurs.

    `events` is a query of case_no, moment, event and events_now.
    """
    sets = dict.fromkeys(absent for rule in rules for absent in rule.pattern.absences if absent)
    sets |= dict.fromkeys(
        (kinds,) for rule in rules for element in rule.pattern.elements for kinds in element
    )
    flag_names = {kinds: f"has_{rule_index}" for rule_index, kinds in enumerate(sets)}
    flags = "".join(
        f", MAX({indicator(write_in('event', map(str, kinds)))}) AS {name}"
        for kinds, name in flag_names.items()
    )
    timestamps_query = f"SELECT case_no, moment, MAX(events_now) AS events_now{flags} FROM ({events}) e"
    query = append_columns(
        f"{timestamps_query} GROUP BY case_no, moment",
        step_no="ROW_NUMBER() OVER (PARTITION BY case_no ORDER BY moment)",
        last_step="COUNT(*) OVER (PARTITION BY case_no)",
        last_moment="MAX(moment) OVER (PARTITION BY case_no)",
    )
    for position in range(max(len(rule.pattern.elements) for rule in rules)):
        reached = {
            f"reached_{rule_index}_{position}": indicator(
                " AND ".join(_write_element_conditions(rule, rule_index, position, flag_names))
            )
            for rule_index, rule in enumerate(rules)
            if position < len(rule.pattern.elements)
        }
        query = append_columns(query, **reached)

    columns = []
    for rule_index, rule in enumerate(rules):
        pattern = rule.pattern
        ends = f"reached_{rule_index}_{len(pattern.elements) - 1} = 1"
        if pattern.wait is not None:
            ends += f" AND {_write_age(rule, pattern.wait)} >= {_encode_limit(pattern.wait)}"
        last_forbidden = (
            _write_latest(flag_names[pattern.absences[-1]], "step_no") if pattern.absences[-1] else "0"
        )
        occurs = f"MAX({write_if(ends, 'step_no')}) >= COALESCE({last_forbidden}, 0)"
        columns.append(f"{indicator(occurs)} AS found_{rule_index}")
    return f"SELECT case_no, {', '.join(columns)} FROM ({query}) c GROUP BY case_no"


def _write_element_conditions(rule: Rule, rule_index: int, position: int, flag_names: dict) -> list[str]:
    """Return the conditions under which the element at `position` of `rule` matches at a timestamp."""
    pattern = rule.pattern
    conditions = [f"{flag_names[event,]} = 1" for event in pattern.elements[position]]
    if position == 0:
        if pattern.recent is not None:
            conditions.append(f"{_write_age(rule, pattern.recent)} < {_encode_limit(pattern.recent)}")
        return conditions
    before, absent = f"reached_{rule_index}_{position - 1}", pattern.absences[position - 1]
    last_forbidden = f"{_write_latest(flag_names[absent], 'step_no')} {_EARLIER}" if absent else "0"
    conditions.append(f"{_write_latest(before, 'step_no')} {_EARLIER} >= COALESCE({last_forbidden}, 0)")
    if pattern.max_gap is not None:
        time = "step_no" if isinstance(pattern.max_gap, int) else "moment"
        conditions.append(
            f"{time} - {_write_latest(before, time)} {_EARLIER} <= {_encode_limit(pattern.max_gap)}"
        )
    return conditions


def _write_latest(flag: str, time: str) -> str:
    return f"MAX({write_if(f'{flag} = 1', time)})"


def _write_age(rule: Rule, limit: Limit) -> str:
    if isinstance(limit, int):
        return "last_step - step_no"
    return f"{'events_now' if rule.observed else 'last_moment'} - moment"


def _encode_limit(limit: int | float | timedelta) -> int:
    if isinstance(limit, timedelta):
        return limit // timedelta(microseconds=1)
    return limit if isinstance(limit, int) else round(limit * timestamps.STEP)
