"""A log as rows of bits, on which the scorecard's search tries its terms of rules.

`match` walks one sequence at a time, which suits a few patterns on many sequences. The search tries tens of
thousands of patterns on the same sample, and moving 64 steps with each instruction is ten times faster there.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from semma.parallel import kernel
from semma.sequences.event_log import EventLog
from semma.sequences.times import Limit, on_clock

# A term is a tuple of tokens, each `argument * KINDS + kind`. The argument of the first three kinds is an
# event's code, and that of GAP, RECENT and WAIT a position in `windows`. The last four kinds lead a term.
THEN, WITH, ABSENT, DIRECT, GAP, RECENT, WAIT = range(7)
KINDS = 8
Term = tuple[int, ...]

_ZERO, _ONE, _TOP = np.uint64(0), np.uint64(1), np.uint64(63)
# Multiplying a lone bit by a de Bruijn number leaves a different value in the top six bits for each position.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_POSITION = np.argsort([(int(_DE_BRUIJN) << bit) % 2**64 >> 58 for bit in range(64)])


class Bitmaps:
    """One bit for each step of each sequence, and after each sequence one more that closes it.

    Only `events` may appear in terms. `windows` are all in steps or all in time.
    """

    def __init__(self, log: EventLog, events: np.ndarray, windows: Sequence[Limit]) -> None:
        self.log, self.windows, self.size = log, list(windows), len(log)
        self.names = [log.names[event] for event in events]
        self.tried = 0
        owners, steps = log.owners(), log.steps()
        places = steps + owners
        self._closing = np.append(0, steps + 1)[log.offsets[1:]] + np.arange(len(log))
        self._words = int(self._closing[-1]) // 64 + 1
        opens = np.diff(steps, prepend=-1) > 0
        self.has_ties = not opens.all()

        renumbered = np.full(len(log.names), -1)
        renumbered[events] = np.arange(len(events))
        known = renumbered[log.codes] >= 0
        self.codes, self.owners, self.places = renumbered[log.codes[known]], owners[known], places[known]
        self.counts = csc_array(
            (np.ones(len(self.codes), np.float32), (self.owners, self.codes)), shape=(len(log), len(events))
        )
        self.holders = (self.counts > 0).astype(np.float32).T
        self.commonest = np.argsort(-np.diff(self.counts.indptr), kind="stable").tolist()
        self._events = self._bits(self.codes, self.places, len(events))
        self._closers = self._bits(0, self._closing, 1)[0]

        measures = [on_clock(window, log.dated, "A window") for window in windows]
        timed = any(is_time for _, is_time in measures)
        self.lengths = np.array([length for length, _ in measures])
        self.clock = np.zeros(self._words * 64)
        self.clock[places] = log.clock() if timed else places
        ages = (log.horizons() if timed else self._closing - 1)[owners] - self.clock[places]
        self._recent = np.zeros((len(windows), self._words), np.uint64)
        for row, length in zip(self._recent, self.lengths, strict=True):
            row[:] = self._bits(0, places[opens & (ages < length)], 1)

    def covers(self, terms: Sequence[Term]) -> np.ndarray:
        """Terms × sequences: 1 where the sequence holds the term."""
        held = np.empty((len(terms), self.size), np.float32)
        self._run(terms, np.empty((2, 0), np.float32), held)
        return held

    def totals(self, terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
        """For each term, the sums of two rows of values over the sequences that hold it, and their count."""
        self.tried += len(terms)
        return self._run(terms, values, np.empty((1, self.size), np.float32))

    def _run(self, terms: Sequence[Term], values: np.ndarray, held: np.ndarray) -> np.ndarray:
        tokens = np.fromiter(chain.from_iterable(terms), np.int64)
        starts = np.cumsum([0, *map(len, terms)], dtype=np.int64)
        sums = np.zeros((3, len(terms)))
        _try_terms(
            tokens, starts, self._events, self._recent, self._closers, self._closing.view(np.uint64),
            self.clock, self.lengths, np.empty((3, self._words), np.uint64), values, held, sums,
        )  # fmt: skip
        return sums

    def _bits(self, rows: Any, places: np.ndarray, height: int) -> np.ndarray:
        bits = np.zeros(height * self._words, np.uint64)
        # No bit is given twice, so adding sets it, and numpy adds much faster than it ORs.
        np.add.at(bits, rows * self._words + (places >> 6), _ONE << (places & 63).astype(np.uint64))
        return bits.reshape(height, self._words)


@kernel
def _try_terms(
    tokens: Any, starts: Any, events: Any, recent: Any, closers: Any, closing: Any, clock: Any, lengths: Any,
    scratch: Any, values: Any, held: Any, sums: Any,
) -> None:  # fmt: skip
    """`ends` marks every step at which the term so far can end. A last move leads on to the closing bits."""
    words = len(closers)
    for term in range(len(starts) - 1):
        ends, reached, blocked = scratch[0], scratch[1], scratch[2]
        barriers = closers
        begun = direct = False
        gap = since = wait = -1
        for at in range(starts[term], starts[term + 1] + 1):
            last = at == starts[term + 1]
            argument, kind = (0, THEN) if last else divmod(tokens[at], KINDS)
            if kind >= DIRECT:
                direct |= kind == DIRECT
                gap = argument if kind == GAP else gap
                since = argument if kind == RECENT else since
                wait = argument if kind == WAIT else wait
                continue
            event = closers if last else events[argument]
            if kind == ABSENT:
                for word in range(words):
                    blocked[word] = barriers[word] | event[word]
                barriers = blocked
            elif kind == WITH or not begun:
                allowed = ends if begun else recent[since] if since >= 0 else event
                for word in range(words):
                    reached[word] = allowed[word] & event[word]
                ends, reached, begun = reached, ends, True
            else:
                if last and wait >= 0:
                    for word in range(words):
                        ends[word] &= ~recent[wait, word]
                # Adding a bit to a run of open steps carries it along, up to and into the next barrier.
                travels = _ZERO if direct and not last else ~_ZERO
                shifted_out = carry = _ZERO
                for word in range(words):
                    start = ends[word] << _ONE | shifted_out
                    shifted_out = ends[word] >> _TOP
                    clear = ~barriers[word] & travels
                    total = (start & clear) + clear + carry
                    carry = ((start & clear) | (clear & ~total)) >> _TOP
                    reached[word] = ((total ^ clear) | start) & event[word]
                if gap >= 0 and not last:
                    latest = 0.0
                    for word in range(words):
                        pending, late = ends[word] | reached[word], _ZERO
                        while pending:
                            bit = pending & (~pending + _ONE)
                            pending ^= bit
                            now = clock[word * 64 + _POSITION[bit * _DE_BRUIJN >> np.uint64(58)]]
                            late |= bit if now - latest > lengths[gap] else _ZERO
                            latest = now if ends[word] & bit else latest
                        reached[word] &= ~late
                ends, reached, barriers = reached, ends, closers
        row = held[term % len(held)]
        for sequence in range(len(closing)):
            place = closing[sequence]
            row[sequence] = np.int32(ends[place >> np.uint64(6)] >> (place & _TOP) & _ONE)
        if values.shape[1]:
            sums[0, term], sums[1, term] = np.dot(values[0], row), np.dot(values[1], row)
            sums[2, term] = np.dot(row, row)
