"""The escalation policy: which actions a customer may get today, given those that they have had.

A `date` is a time stamp, or a number where a study's times are positions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from semma.assess.policy.allocation import (
    assign_actions,
    assign_by_customer,
    compute_eligibility,
    is_in_control_group,
)
from semma.data.partition import hash_to_uniform
from semma.durations import Duration, add_duration
from semma.study.decisions import DAYS_SINCE_ACTION, LAST_ACTION, NO_ACTION, Action

# An action older than this no longer satisfies another action's `after`.
AFTER_LAPSES = Duration(6, "month")
# Agents start on a list within this time.
_START_DELAY = Duration(7, "day")

_STEP = ["id", "date", "action"]
_PLAN = ["id", "date", "action", "control", "holdout", "controlled"]


def compute_expiry(dates: Any, duration: Duration) -> Any:
    """Return when a cooldown ends. One month from 30 April is 30 May, so a list on each 30th may repeat."""
    return add_duration(dates, duration, keeps_month_end=False)


def is_in(ids: pd.Series, others: pd.Series) -> NDArray:
    """Return `ids.isin(others)`, which for text loops in Python."""
    return pd.Index(others.unique()).get_indexer(pd.Index(ids)) >= 0


@dataclass(frozen=True)
class ActionHistory:
    """
    plans: a row for each action that a list found due. Columns: id, date, action; control and holdout, either
        of which means that it was held back; and controlled, whether the list had a control group.
    contacts: what was really done, if that is known. Columns: id, date, action.
    uncertain: the actions of lists that may or may not have been sent. Columns: id, date, action.
    """

    plans: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_PLAN))
    contacts: pd.DataFrame | None = None
    uncertain: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_STEP))

    @classmethod
    def of(cls, listed: pd.DataFrame, contacts: pd.DataFrame | None = None) -> Self:
        """`listed` has the lists' rows: id, date, and the columns of `assign_actions`."""
        controlled = listed["date"].isin(listed["date"][listed["control"]].unique())
        plans = listed.assign(action=listed["planned"].astype(str), controlled=controlled)
        return cls(plans.loc[listed["planned"] != NO_ACTION, _PLAN], contacts)

    def copy_with_codes(self, customers: pd.Index) -> Self:
        """Return a copy with each id as its index in `customers`, or -1. Integers match faster than text."""

        def encode_ids(steps: pd.DataFrame) -> pd.DataFrame:
            return steps.assign(id=customers.get_indexer(pd.Index(steps["id"])))

        contacts = None if self.contacts is None else encode_ids(self.contacts)
        return type(self)(encode_ids(self.plans), contacts, encode_ids(self.uncertain))

    @property
    def sent(self) -> pd.DataFrame:
        return self.plans[~(self.plans["control"] | self.plans["holdout"]).astype(bool)]

    @property
    def done(self) -> pd.DataFrame:
        return self.sent if self.contacts is None else self.contacts

    @property
    def unconfirmed(self) -> pd.DataFrame:
        """The actions of lists that the contacts do not cover. They may well have been taken.

        Contacts start after a study's first list. They still cover it if they start within a week, and
        show at least half of its actions of that kind.
        """
        sent, contacts = self.sent, self.contacts
        if contacts is None or sent.empty:
            return sent[:0]
        if contacts.empty:
            return sent
        start, end = contacts["date"].min(), contacts["date"].max()
        is_covered = sent["date"].between(start, end).to_numpy(copy=True)
        if isinstance(start, pd.Timestamp):
            is_near = (
                (sent["date"] < start) & (compute_expiry(sent["date"], _START_DELAY) >= start)
            ).to_numpy()
            near, keys = sent[is_near], ["id", "action"]
            is_shown = pd.MultiIndex.from_frame(near[keys]).isin(pd.MultiIndex.from_frame(contacts[keys]))
            fractions = near.assign(shown=is_shown).groupby(["date", "action"])["shown"].transform("mean")
            is_covered[is_near] = fractions >= 0.5
        return sent[~is_covered]

    @property
    def contacted_controls(self) -> int:
        """How many of the control group were contacted all the same, once they were due an action."""
        since = self.plans[self.plans["control"].astype(bool)].groupby("id")["date"].min()
        if self.contacts is None or self.contacts.empty or since.empty:
            return 0
        return self.contacts["id"][
            self.contacts["date"] >= since.reindex(self.contacts["id"]).to_numpy()
        ].nunique()


@dataclass(frozen=True)
class EscalationPolicy:
    """A study's actions, and the shares that are held back to measure them.

    With `invoices`, a customer's rows are their open invoices, and one action serves them all.
    """

    actions: Sequence[Action]
    horizon: Duration | None = None
    control: float = 0.0
    holdout: float = 0.0
    seed: int = 0
    invoices: bool = False

    def assign(
        self, rows: pd.DataFrame, frame: pd.DataFrame, date: Any, history: ActionHistory, share: float = 1.0
    ) -> pd.DataFrame:
        """Return `rows` (id, prediction, exposure) with the `date` and the columns of `assign_actions`.

        `frame` has the columns that any `when` names. The rows get their `share` of the capacities.
        """
        eligible = self.eligible(frame, rows["id"], date, history)
        settings = self.control, self.seed, share, self._draw_holdout(rows["id"], date, history)
        assigned = (assign_by_customer if self.invoices else assign_actions)(
            rows["prediction"], rows["exposure"], self.actions, rows["id"], eligible, *settings
        )
        return rows.join(assigned.set_axis(rows.index)).assign(date=date)

    def replay(self, rows: pd.DataFrame, frame: pd.DataFrame, list_count: float) -> pd.DataFrame:
        """Return a list for each `as_of` in turn, each with the history of the earlier ones.

        Together, the rows are as many as `list_count` whole lists.
        """
        lists: list[pd.DataFrame] = []
        for date, part in rows.groupby("as_of"):
            history = ActionHistory.of(pd.concat(lists)) if lists else ActionHistory()
            share = list_count * len(part) / len(rows)
            lists.append(self.assign(part, frame.loc[part.index], date, history, share))
        return pd.concat(lists).loc[rows.index]

    def eligible(self, frame: pd.DataFrame, ids: pd.Series, date: Any, history: ActionHistory) -> NDArray:
        """Return a mask of rows × actions: whether `when`, `after` and `rest` all allow it.

        A cooldown holds in both directions, so an action after `date` also rules out a repeat on it.
        """
        codes, customers = ids.factorize()
        unconfirmed = history.unconfirmed
        unconfirmed = unconfirmed.assign(id=customers.get_indexer(pd.Index(unconfirmed["id"])))
        history = history.copy_with_codes(customers)
        plans = history.plans
        # Today's control group escalates by its planned actions, so that it stays comparable with the others.
        control_steps = plans[(plans["control"] & ~plans["holdout"]).astype(bool)]
        control_steps = control_steps[
            is_in_control_group(customers[control_steps["id"]], self.control, self.seed)
        ]
        done = _concat_by_date(history.done, control_steps)
        possibly_done = _concat_by_date(done, unconfirmed, history.uncertain)
        done = done[done["date"] <= date]

        def has_step_within(steps: pd.DataFrame, span: Duration | None) -> NDArray:
            has_step = np.zeros(len(customers) + 1, dtype=bool)  # The last is for those not on this list.
            if span and span.size and len(steps):
                is_near = (compute_expiry(steps["date"], span) > date) & (
                    steps["date"] < compute_expiry(date, span)
                )
                has_step[steps["id"][is_near]] = True
            return has_step[codes]

        if any(action.when for action in self.actions):
            frame = _add_last_action(frame, codes, date, done)
        allowed = compute_eligibility(self.actions, frame)
        allowed[has_step_within(plans[plans["holdout"].astype(bool)], self.horizon)] = False
        for index, action in enumerate(self.actions):
            own = possibly_done[possibly_done["action"] == action.name]
            allowed[:, index] &= ~has_step_within(
                own, Duration.parse(action.rest) if action.rest else self.horizon
            )
            if action.after:
                # Each suspension needs a call of its own.
                steps = _concat_by_date(done[done["action"].isin(action.after)], own)
                latest = steps.drop_duplicates("id", keep="last")
                lapse = AFTER_LAPSES if isinstance(date, pd.Timestamp) else Duration(10**12, "step")
                allowed[:, index] &= has_step_within(latest[latest["action"] != action.name], lapse)
        return allowed

    def get_memory_spans(self) -> list[Duration]:
        """Return each length of time for which an action affects other lists."""
        spans = [self.horizon, *(Duration.parse(action.rest) for action in self.actions if action.rest)]
        names = (LAST_ACTION, DAYS_SINCE_ACTION)
        if any(each.after or any(name in (each.when or "") for name in names) for each in self.actions):
            spans.append(AFTER_LAPSES)
        return [span for span in spans if span and span.size]

    def _draw_holdout(self, ids: pd.Series, date: Any, history: ActionHistory) -> NDArray:
        """Return a random mask for this list. With a control group, first actions are never in it."""
        drawn = is_in(ids, history.plans["id"][history.plans["date"] < date]) | (not self.control)
        drawn &= bool(self.holdout)
        drawn[drawn] = (
            hash_to_uniform(ids[drawn].astype(str) + f" {date}", self.seed, "holdout") < self.holdout
        )
        return drawn


def _concat_by_date(*parts: pd.DataFrame) -> pd.DataFrame:
    filled = [part[_STEP] for part in parts if len(part)]
    return pd.concat(filled).sort_values("date", kind="stable") if filled else parts[0]


def _add_last_action(frame: pd.DataFrame, ids: NDArray, date: Any, done: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with `LAST_ACTION` and `DAYS_SINCE_ACTION`, unless it has those columns already."""
    last = done.drop_duplicates("id", keep="last").set_index("id")
    since = pd.Series(dtype=float) if last.empty else date - last["date"]
    days = since / pd.Timedelta(days=1) if since.dtype.kind == "m" else since
    columns = {
        LAST_ACTION: last["action"].reindex(ids, fill_value=NO_ACTION).to_numpy(object),
        DAYS_SINCE_ACTION: days.reindex(ids).to_numpy(float),
    }
    return frame.assign(**{name: values for name, values in columns.items() if name not in frame})
