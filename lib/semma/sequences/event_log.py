"""Many sequences of events, held as flat arrays."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from semma.errors import InputError, did_you_mean
from semma.sequences.times import as_clock, as_times
from semma.storage import State

Event = str | int

_GROUPS = (list, tuple, set, frozenset)


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """Sequences of events. Build one with `from_frame`, `from_arrays` or `of`.

    Sequence i is the rows `offsets[i]:offsets[i + 1]` of `codes` (positions in the sorted `names`) and
    `times`, ordered by time and then by code. Events with one time stamp form one *step*: they do not follow
    each other, and a repeat among them counts once. `until` is the moment each sequence was observed.

    Examples
    --------
    >>> log = EventLog.of([["bill", ("call", "payment")], []])
    >>> len(log), log[0]
    (2, ['bill', ('call', 'payment')])
    """

    offsets: np.ndarray
    codes: np.ndarray
    times: np.ndarray
    names: tuple[Event, ...]
    ids: pd.Index
    until: np.ndarray | None = None

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, *, id: str, time: str, event: str, ids: Any = None, until: Any = None
    ) -> EventLog:
        """Sequences from a long table, in order of each id's first row, or those of `ids` in that order."""
        for column in (id, time, event):
            if column not in frame.columns:
                raise InputError(
                    f'The events have no column "{column}".{did_you_mean(column, frame.columns)}'
                )
        sequence, found = pd.factorize(frame[id])
        codes, names = pd.factorize(frame[event])
        for column, empty in ((id, sequence < 0), (time, frame[time].isna().to_numpy()), (event, codes < 0)):
            if empty.any():
                raise InputError(
                    f'The events\' column "{column}" is empty in {empty.sum():,} rows, the first being row '
                    f"{frame.index[empty.argmax()]}. Fill or drop those rows."
                )
        times = as_times(frame[time], f'The events\' column "{time}"')
        log = cls.from_arrays(sequence, times, codes, names, ids=pd.Index(np.asarray(found), name=id))
        if ids is not None:
            wanted = pd.Index(ids, name=id)
            positions = log.ids.get_indexer(wanted)
            if len(log) and len(wanted) and positions.max() < 0 and log.ids.dtype.kind != wanted.dtype.kind:
                raise InputError(
                    f'No id is in the events\' column "{id}", which holds {log.ids.dtype} where `ids` holds '
                    f"{wanted.dtype}. Convert one to the other."
                )
            log = log._gather(positions, wanted, None)
        return log if until is None else log.cut(until)

    @classmethod
    def from_arrays(
        cls, sequence: Any, times: Any, codes: Any, names: Iterable[Any], *, ids: Any, until: Any = None
    ) -> EventLog:
        """Sequences from one entry per event, in any order. `sequence` indexes `ids`, and `codes` `names`."""
        codes, ordered = _by_name(codes, names)
        sequence, times, codes = _in_order(np.asarray(sequence, np.int64), as_times(times), codes)
        offsets = np.searchsorted(sequence, np.arange(len(ids) + 1))
        log = cls(offsets, codes, times, ordered, pd.Index(ids))
        return log if until is None else log.cut(until)

    @classmethod
    def of(cls, sequences: EventLog | Iterable[Iterable[Any]]) -> EventLog:
        """A log as it is, or one from lists of events, in which a tuple or set holds simultaneous events."""
        if isinstance(sequences, EventLog):
            return sequences
        rows = _as_rows(sequences)
        indexed = isinstance(sequences, pd.Series) and sequences.index.is_unique
        ids = sequences.index if indexed else pd.RangeIndex(len(rows))  # type: ignore[attr-defined]
        steps, lengths = _flattened(rows)
        offsets = np.append(0, lengths.cumsum())
        times = np.arange(len(steps))
        times -= offsets[:-1].repeat(lengths)
        if encoded := _encode(steps):
            codes, names = _by_name(*encoded)
            return cls(offsets, codes, times, names, ids)
        events, sizes = _flattened([step if isinstance(step, _GROUPS) else (step,) for step in steps])
        if not (encoded := _encode(events)):
            wrong = next(event for event in events if not _is_name(event))
            raise InputError(f"An event must be a name or an integer: found {wrong!r}.")
        sequence = np.arange(len(rows)).repeat(lengths)
        return cls.from_arrays(sequence.repeat(sizes), times.repeat(sizes), *encoded, ids=ids)

    @classmethod
    def concat(cls, logs: Sequence[EventLog]) -> EventLog:
        """The sequences of several logs, one log after another."""
        dated = [log for log in logs if log.dated]
        if dated and any(len(log.times) for log in logs if not log.dated):
            raise InputError("A log timed by dates cannot be joined to one timed by numbers.")
        dtype = np.result_type(*(log.times for log in dated or logs))
        first_ids = np.cumsum([0, *map(len, logs)])
        first_codes = np.cumsum([0, *(len(log.names) for log in logs)])
        joined = cls.from_arrays(
            np.concatenate([log.owners() + first_ids[i] for i, log in enumerate(logs)]),
            np.concatenate([log.times.astype(dtype) for log in logs]),
            np.concatenate([log.codes + first_codes[i] for i, log in enumerate(logs)]),
            chain.from_iterable(log.names for log in logs),
            ids=logs[0].ids.append([log.ids for log in logs[1:]]),
        )
        if all(log.until is None for log in logs):
            return joined
        return replace(joined, until=np.concatenate([log._ends() for log in dated or logs]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, key: Any) -> Any:
        """One sequence as a list, or a log of those chosen by positions, a slice or a mask."""
        if isinstance(key, int | np.integer):
            one = self[[key]]
            steps = np.split(one.codes, np.flatnonzero(np.diff(one.steps())) + 1)
            named = [tuple(self.names[code] for code in step) for step in steps if len(step)]
            return [step if len(step) > 1 else step[0] for step in named]
        if isinstance(key, slice) and (chosen := range(len(self))[key]) and chosen.step == 1:
            offsets = self.offsets[chosen.start : chosen.stop + 1]
            rows, until = slice(offsets[0], offsets[-1]), None if self.until is None else self.until[key]
            return EventLog(
                offsets - offsets[0], self.codes[rows], self.times[rows], self.names, self.ids[key], until
            )
        # scikit-learn asks for log[positions, ...].
        positions = np.arange(len(self))[key]
        until = None if self.until is None else self.until[positions]
        return self._gather(positions, self.ids[positions], until)

    def __iter__(self) -> Iterator[list[Any]]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"EventLog({len(self):,} sequences, {len(self.codes):,} events of {len(self.names):,} kinds)"

    @property
    def shape(self) -> tuple[int]:
        """With a shape, scikit-learn splits a log by positions and so keeps its times."""
        return (len(self),)

    @property
    def dated(self) -> bool:
        """Whether times are dates, as opposed to plain numbers."""
        return self.times.dtype.kind == "M"

    @property
    def lengths(self) -> np.ndarray:
        """The number of events in each sequence."""
        return np.diff(self.offsets)

    def owners(self) -> np.ndarray:
        """The sequence of each row."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def steps(self) -> np.ndarray:
        """The step of each row, numbered from 0 through the whole log."""
        opens = np.ones(len(self.times) + 1, bool)
        opens[1:-1] = self.times[1:] != self.times[:-1]
        opens[self.offsets] = True
        return np.cumsum(opens[:-1]) - 1

    def clock(self) -> np.ndarray:
        """The time of each row as a float: microseconds where the log is dated."""
        return as_clock(self.times)

    def horizons(self) -> np.ndarray:
        """On the same clock, when each sequence was observed: `until`, or else its last event."""
        return as_clock(self._ends())

    def align(self, values: Any, name: str) -> Any:
        """`values` in the log's order. A Series indexed by id is matched by id, and all else by position.

        >>> log = EventLog.of(pd.Series({"A": ["bill"], "B": []}))
        >>> log.align(pd.Series({"B": 0, "A": 1}), "y").tolist()
        [1, 0]
        """
        if not isinstance(values, pd.Series | pd.DataFrame) or _is_row_numbers(self.ids):
            return values
        index = values.index
        if index.equals(self.ids):
            return values
        found = self.ids.isin(index)
        by_position = f"To match by position, give {name}.to_numpy()."
        if _is_row_numbers(index):
            if found.all() and len(index) == len(self) and self.ids.is_unique and self.ids.name is not None:
                raise InputError(
                    f"The index of {name} may hold row numbers or ids, as the ids are the same numbers in "
                    f'another order. To match by id, name the index "{self.ids.name}". {by_position}'
                )
            return values
        # Unnamed integers that lack some ids are the row numbers of a filtered or shuffled table.
        unnamed_numbers = index.name is None and index.dtype.kind in "iu"
        named_as_ids = index.name is not None and index.name == self.ids.name
        if not (found.all() or named_as_ids or (found.any() and not unnamed_numbers)):
            return values
        if not found.all():
            raise InputError(
                f"The index of {name} lacks {(~found).sum():,} of the log's ids, such as "
                f"{self.ids[~found].tolist()[0]!r}. Its own begin with {index[:3].tolist()}. {by_position}"
            )
        if not index.is_unique:
            raise InputError(f"The index of {name} repeats ids, and not in the log's order. {by_position}")
        return values.reindex(self.ids)

    def cut(self, until: Any, since: Any = None) -> EventLog:
        """The events after `since` and up to `until`: each one moment, or one for every sequence."""
        until = self._moments(until, "until")
        if self.until is not None:
            until = np.minimum(until, self.until)
        if not len(self.times):
            return replace(self, times=self.times.astype(until.dtype), until=until)
        keep = self.times <= np.repeat(until, self.lengths)
        if since is not None:
            keep &= self.times > np.repeat(self._moments(since, "since"), self.lengths)
        rows = np.flatnonzero(keep)
        offsets = np.searchsorted(rows, self.offsets)
        return replace(self, offsets=offsets, codes=self.codes[rows], times=self.times[rows], until=until)

    def to_frame(self) -> pd.DataFrame:
        """The log as a long table: id, time, event."""
        events = pd.Categorical.from_codes(self.codes, list(self.names))
        return pd.DataFrame({"id": self.ids[self.owners()], "time": self.times, "event": events})

    def to_state(self) -> State:
        ids = self.ids.to_numpy()
        return {
            **vars(self),
            "names": list(self.names),
            "ids": ids.tolist() if ids.dtype.hasobject else ids,
            "id_name": self.ids.name,
        }

    @classmethod
    def from_state(cls, state: State) -> EventLog:
        ids = pd.Index(state["ids"], name=state["id_name"])
        return cls(
            state["offsets"], state["codes"], state["times"], tuple(state["names"]), ids, state["until"]
        )

    def _gather(self, positions: np.ndarray, ids: pd.Index, until: np.ndarray | None) -> EventLog:
        """The sequences at `positions`, with an empty one for each -1."""
        starts = self.offsets[positions]
        lengths = np.where(positions < 0, 0, self.offsets[positions + 1] - starts)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.repeat(starts - offsets[:-1], lengths)
        rows += np.arange(len(rows))
        return EventLog(offsets, self.codes[rows], self.times[rows], self.names, ids, until)

    def _ends(self) -> np.ndarray:
        if self.until is not None:
            return self.until
        ends = np.zeros(len(self), self.times.dtype)
        ends[self.lengths > 0] = self.times[self.offsets[1:][self.lengths > 0] - 1]
        return ends

    def _moments(self, values: Any, setting: str) -> np.ndarray:
        values = self.align(values, setting)
        moments = as_times([values] if np.ndim(values) == 0 else values, f"`{setting}`")
        if len(moments) not in (1, len(self)) or pd.isna(moments).any():
            raise InputError(
                f"`{setting}` must be one moment, or one for each of the {len(self):,} sequences."
            )
        if len(self.times) and (moments.dtype.kind == "M") != self.dated:
            raise InputError(
                f"`{setting}` must be {'a date' if self.dated else 'a number'}, as the times are."
            )
        return np.broadcast_to(moments, len(self)).copy()


def name_order(name: Event) -> tuple[bool, Event]:
    """The sort key of event names: numbers come before text."""
    return isinstance(name, str), name


def _is_row_numbers(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _as_rows(sequences: Any) -> list[Any]:
    if isinstance(sequences, pd.DataFrame):
        raise InputError("A table of events needs EventLog.from_frame(frame, id=, time=, event=) first.")
    rows = list(sequences) if isinstance(sequences, Iterable) else [sequences]
    for kind in set(map(type, rows)):
        if issubclass(kind, str | bytes | set | frozenset | dict) or not hasattr(kind, "__len__"):
            raise InputError(f"Each sequence must be a list of events, but one is of type {kind.__name__}.")
    return rows


def _flattened(groups: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The members of all groups in one list, and the size of each group."""
    members: list[Any] = []
    for group in groups:
        members.extend(group)
    return members, np.fromiter(map(len, groups), np.int64, len(groups))


def _is_name(event: Any) -> bool:
    return isinstance(event, str | int | float | np.number) and event == event


def _encode(events: list[Any]) -> tuple[np.ndarray, list[Any]] | None:
    """A code for each event, and the names; or None if one is not a name."""
    with suppress(TypeError, OverflowError):
        # Integers need no dictionary, which is three times quicker.
        codes, names = pd.factorize(np.frombuffer(array("q", events), np.int64), size_hint=1)
        return codes, names.tolist()
    numbering: dict[Any, int] = defaultdict(count().__next__)
    with suppress(TypeError):
        if _is_name(events[0]):
            codes = np.fromiter(map(numbering.__getitem__, events), np.int32, len(events))
            return (codes, list(numbering)) if all(map(_is_name, numbering)) else None
    return None


def _by_name(codes: Any, names: Iterable[Any]) -> tuple[np.ndarray, tuple[Event, ...]]:
    """The codes as positions among the sorted, distinct names."""
    plain = [name.item() if isinstance(name, np.generic) else name for name in names]
    try:
        ordered = sorted(set(plain))
    except TypeError:
        ordered = sorted(set(plain), key=name_order)
    positions = dict(zip(ordered, count(), strict=False))
    return np.array([positions[name] for name in plain], np.int32)[np.asarray(codes, np.intp)], tuple(ordered)


def _in_order(sequence: np.ndarray, times: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows sorted by sequence, time and code, without repeats."""
    rising = (times[1:] > times[:-1]) | ((times[1:] == times[:-1]) & (codes[1:] > codes[:-1]))
    if ((sequence[1:] > sequence[:-1]) | ((sequence[1:] == sequence[:-1]) & rising)).all():
        return sequence, times, codes
    moments, ticks = np.unique(
        times.view(np.int64) if times.dtype.kind == "M" else times, return_inverse=True
    )
    shape = (int(sequence.max()) + 1, len(moments), int(codes.max()) + 1)
    if shape[0] * shape[1] * shape[2] < 2**63:
        # Sorting one packed key is ten times faster than sorting by three.
        keys = np.sort(np.ravel_multi_index((sequence, ticks, codes), shape))
        rest, codes = np.divmod(keys[np.append(True, keys[1:] != keys[:-1])], shape[2])
        sequence, ticks = np.divmod(rest, shape[1])
    else:
        sequence, ticks, codes = np.unique(np.stack([sequence, ticks, codes]), axis=1)
    return sequence, moments[ticks].view(times.dtype), codes.astype(np.int32)
