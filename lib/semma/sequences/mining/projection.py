"""Occurrences as lists of entries, extended by scanning the rows after them. This serves every constraint.

Of the occurrences that a later event could extend, the latest has the shortest gap, the shortest span and the
fewest events between. So each entry scans only up to the next one, and no row is scanned twice.
"""

from typing import Any

from numba import int64, uint64

from semma.sequences.mining.simd import prefetch
from semma.sequences.mining.workspace import ENTRIES_FULL, Database, Space, inlined

_AHEAD = 5


@inlined
def has_entries(space: Space, node: Any, number: int) -> bool:
    if node.entry_top + number > len(space.entries):
        space.progress[0].out_of_space = ENTRIES_FULL
    return not space.progress[0].out_of_space


@inlined
def prefetch_rows(data: Database, space: Space, node: Any, index: int) -> None:
    """Ask for what the entries after this one will read, which lies all over the database."""
    last = uint64(node.entry_end - 1)
    prefetch(data.first_row, space.entries[min(uint64(index + 2 * _AHEAD), last)].step + 1)
    row = data.first_row[space.entries[min(uint64(index + _AHEAD), last)].step + 1]
    prefetch(data.symbols, row)
    prefetch(data.repeats, row)
    prefetch(data.steps, row)


@inlined
def first_entries(data: Database, space: Space, node: Any, first_only: bool) -> None:
    """The occurrences of a pattern of one symbol."""
    start, end = data.first_occurrence[node.token], data.first_occurrence[node.token + 1]
    node.entry = top = node.entry_end = node.entry_top
    if not has_entries(space, node, end - start):
        return
    sequence_end = 0
    if data.outlier_starts.shape[1] > 1:
        end = data.outlier_starts[node.token, 0]
    for index in range(start, end):
        step = data.occurrences[index]
        if step >= sequence_end or not first_only:
            sequence_end = data.first_step[data.owners[step] + 1]
            space.entries[top].sequence, space.entries[top].step = data.owners[step], step
            space.entries[top].limit = data.span_end[step] if len(data.span_end) else sequence_end
            top += 1
    node.entry_end = node.entry_top = top


@inlined
def open_entries(data: Database, space: Space, node: Any) -> None:
    """Work out how far each entry may scan, and count the sequences by class."""
    previous = -1
    for index in range(node.entry, node.entry_end):
        entry = space.entries[index]
        entry.stop = min(entry.limit, data.gap_end[entry.step]) if len(data.gap_end) else entry.limit
        if index + 1 < node.entry_end:
            entry.stop = min(entry.stop, space.entries[index + 1].step + 1)
        space.class_counts[data.labels[entry.sequence]] += entry.sequence != previous
        previous = entry.sequence


@inlined
def first_after(steps: Any, start: int, end: int, step: int) -> int:
    """Where the sorted `steps[start:end]` first exceed `step`. Doubling strides suit near and far alike."""
    stride = 1
    while start < end and steps[start] <= step:
        if start + stride < end and steps[start + stride] <= step:
            start, stride = start + stride, 2 * stride
        else:
            start, stride = start + 1, 1
    return start


@inlined
def forbid(data: Database, space: Space, parent: Any, node: Any, symbol: int) -> None:
    """The parent's entries, each stopped at the next `symbol`; count the sequences in which none follows."""
    node.entry = top = node.entry_end = node.entry_top
    if not has_entries(space, node, parent.entry_end - parent.entry):
        return
    occurrence, end = int64(data.first_occurrence[symbol]), int64(data.first_occurrence[symbol + 1])
    previous = barrier = -1
    for index in range(uint64(parent.entry), uint64(parent.entry_end)):
        entry, copy = space.entries[index], space.entries[uint64(top)]
        sequence, step = entry.sequence, entry.step
        if barrier <= step:
            occurrence = first_after(data.occurrences, occurrence, end, step)
            barrier = data.occurrences[occurrence] if occurrence < end else len(data.owners)
        copy.sequence, copy.step, copy.limit = sequence, step, entry.limit
        copy.stop = min(entry.stop, barrier + 1)
        top += 1
        clean = (barrier >= data.first_step[sequence + 1]) & (sequence != previous)
        if len(data.waited):
            clean &= data.waited[step]
        space.class_counts[data.labels[sequence]] += clean
        previous = sequence if clean else previous
    node.entry_end = node.entry_top = top


@inlined
def count_endings(data: Database, space: Space, node: Any) -> None:
    """By absent symbol and class, the sequences in which it does not follow the node, all in one scan.

    Only a sequence's last occurrence that has waited long enough need be tried. Most absences end a pattern
    of full length, and this spares those a `forbid` each.
    """
    endings, seen, tried = space.endings, space.seen, space.class_counts
    for label in range(len(tried)):
        tried[label] = 0
        for symbol in data.absent:
            endings[symbol, label] = 0
    base = space.progress[0].stamp
    space.progress[0].stamp += len(data.labels)
    previous = -1
    for index in range(node.entry_end - 1, node.entry - 1, -1):
        sequence, step = space.entries[index].sequence, space.entries[index].step
        if sequence != previous and (not len(data.waited) or data.waited[step]):
            previous, label = sequence, data.labels[sequence]
            tried[label] += 1
            start, end = data.first_row[step + 1], data.first_row[data.first_step[sequence + 1]]
            space.progress[0].work += 3 * (int64(end) - start)
            for row in range(start, end):
                endings[data.symbols[row], label] -= seen[data.symbols[row]] != base + sequence
                seen[data.symbols[row]] = base + sequence
    for symbol in data.absent:
        for label in range(len(tried)):
            endings[symbol, label] += tried[label]


@inlined
def keep_children(space: Space, node: Any, least: int) -> None:
    """Drop the node's children whose support is under `least`."""
    top = uint64(node.child)
    for index in range(top, uint64(node.child_end)):
        child, kept = space.children[index], space.children[top]
        kept.token, kept.support, kept.place = child.token, child.support, child.place
        kept.barred = child.barred
        top += uint64(child.support >= least)
    node.child_end = top


@inlined
def count_by_scanning(data: Database, space: Space, node: Any, first_only: bool) -> tuple[int, int]:
    """Count the supports of the node's candidate children. Returns the rows read and the longest scan."""
    counts, seen, slots, symbols = space.counts, space.seen, space.slots, data.symbols
    for index in range(node.child, node.child_end):
        counts[space.children[index].token] = slots[space.children[index].token] = 0
    base = space.progress[0].stamp
    space.progress[0].stamp += len(data.labels)
    rows = longest = 0
    to_the_end = first_only and node.token < len(data.sizes)
    for index in range(node.entry, node.entry_end):
        entry = space.entries[index]
        prefetch_rows(data, space, node, index)
        start, end = data.first_row[entry.step + 1], data.first_row[entry.stop]
        stamp = base + entry.sequence
        rows += int64(end) - start
        longest = max(longest, int64(entry.stop) - entry.step)
        if to_the_end:
            for row in range(start, end):
                counts[symbols[row]] += data.repeats[row] == 0
        else:
            for row in range(start, end):
                symbol = symbols[row]
                counts[symbol] += seen[symbol] != stamp
                seen[symbol] = stamp
                slots[symbol] += 1
    for index in range(node.child, node.child_end):
        space.children[index].support = counts[space.children[index].token]
    return rows, longest


@inlined
def deliver(data: Database, space: Space, node: Any, first_only: bool) -> None:
    """Hand the occurrences that `count_by_scanning` saw to the children, all in one more scan."""
    seen, slots, symbols, entries = space.seen, space.slots, data.symbols, space.entries
    base = space.progress[0].stamp
    space.progress[0].stamp += len(data.labels) + 1
    # A symbol is a child's if it was seen at `base` or later.
    top = node.entry_top
    for index in range(node.child, node.child_end):
        child = space.children[index]
        child.place, child.size = top, child.support if first_only else slots[child.token]
        slots[child.token], seen[child.token] = top, base
        top += child.size
    # Other symbols all write to one spare entry, which spares the loop a branch that cannot be predicted.
    if not has_entries(space, node, top + 1 - node.entry_top):
        return
    node.entry_top = top
    for index in range(node.entry, node.entry_end):
        entry = entries[index]
        prefetch_rows(data, space, node, index)
        sequence, limit = entry.sequence, entry.limit
        stamp = base + 1 + sequence if first_only else base
        for row in range(data.first_row[entry.step + 1], data.first_row[entry.stop]):
            symbol = symbols[row]
            mark = seen[symbol]
            wanted = (mark >= base) & ((mark != stamp) | (not first_only))
            target = entries[slots[symbol] if wanted else top]
            target.sequence, target.step, target.limit = sequence, data.steps[row], limit
            slots[symbol] += wanted
            seen[symbol] = stamp if wanted else mark
