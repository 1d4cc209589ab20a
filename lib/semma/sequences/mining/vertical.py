"""First occurrences as columns of positions, 64 sequences to a block.

Without gaps, spans or absences to come, a pattern's first end in each sequence is all that matters. A symbol
follows where its last position is above that end, so one comparison counts 64 sequences. This second form
exists because scanning alone is over ten times slower on logs of long sequences with few kinds of event.

A block is a column of labels, a column of last positions for each child of the node that built it, then the
children's earlier positions. `links` gives a last-position column the range of its earlier ones, and a column
of ends its block's first child column and first entry. Positions count from that entry's step.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from semma.sequences.mining.projection import has_entries, keep_children, prefetch_rows
from semma.sequences.mining.simd import count_bits, fill, lanes_above, lowest_bit, next_positions, prefetch
from semma.sequences.mining.workspace import COLUMNS_FULL, LANES, NOWHERE, SCRATCH, Database, Space, inlined

_ADVANCE_COST = 6
_FAR, _NEAR, _PREFETCHED = np.uint64(6), np.uint64(3), 4
_STRETCHES, _SHORTEST_STRETCH = 8, 12


@inlined
def has_columns(space: Space, top: int) -> bool:
    if top > len(space.columns):
        space.progress[0].out_of_space = COLUMNS_FULL
    return not space.progress[0].out_of_space


@inlined
def build_columns(data: Database, space: Space, node: Any) -> None:
    """Lay out the rows after the node's entries, an entry to a lane, for all its descendants."""
    columns, links, slots, most = space.columns, space.links, space.slots, space.counts
    symbols, repeats, seen, entries = data.symbols, data.repeats, space.seen, space.entries
    width = node.child_end - node.child
    stamp = space.progress[0].stamp
    space.progress[0].stamp += 1
    node.block = node.column_top
    node.block_end = top = node.block + (node.entry_end - node.entry + LANES - 1) // LANES
    node.in_columns = node.own_columns = 1
    for place in range(width):
        child = space.children[node.child + place]
        child.place, slots[child.token], seen[child.token] = place, place, stamp
    for block in range(node.block, node.block_end):
        first = node.entry + (block - node.block) * LANES
        lanes = min(LANES, node.entry_end - first)
        for place in range(width):
            most[space.children[node.child + place].token] = 0
        # The children's rows are listed first, above the entries, so that the later loops are flat.
        listed = uint64(node.entry_top)
        for lane in range(lanes):
            entry = entries[first + lane]
            prefetch_rows(data, space, node, first + lane)
            step, start, end = entry.step, data.first_row[entry.step + 1], data.first_row[entry.limit]
            if not has_entries(space, node, int64(listed - uint64(node.entry_top)) + end - start):
                return
            for row in range(start, end):
                cell = entries[listed]
                cell.sequence, cell.step, cell.limit = lane, step, row
                listed += uint64(seen[symbols[row]] == stamp)
        for index in range(uint64(node.entry_top), listed):
            row = entries[index].limit
            most[symbols[row]] = max(most[symbols[row]], repeats[row])
        base = top + 1
        top = base + width
        if not has_columns(space, top):
            return
        for place in range(width):
            links[base + place, 0] = top
            top += most[space.children[node.child + place].token]
            links[base + place, 1] = top
        if not has_columns(space, top):
            return
        links[block, 0], links[block, 1] = base, first
        fill(columns, block, 0)
        for column in range(base - 1, top):
            fill(columns, column, 0)
        for lane in range(lanes if len(data.class_sizes) > 1 else 0):
            columns[base - 1, lane] = data.labels[entries[first + lane].sequence]
        for index in range(uint64(node.entry_top), listed):
            cell = entries[index]
            last, later = uint64(base + slots[symbols[cell.limit]]), repeats[cell.limit]
            earlier = uint64(links[last, 0] + later - 1)
            columns[earlier if later else last, cell.sequence] = data.steps[cell.limit] - cell.step
    node.column_top = top


@inlined
def advance(space: Space, parent: Any, node: Any, blocks: int) -> None:
    """Find the node's ends in up to `blocks` more of the parent's blocks.

    Blocks that no longer hold the pattern drop out. The caller has made sure of room for the others.
    """
    columns, links = space.columns, space.links
    start, top, place = parent.block + node.advanced, uint64(node.block_end), node.place
    end = min(start + blocks, parent.block_end)
    final = uint64(parent.block_end - 1)
    for block in range(uint64(start), uint64(end)):
        # Each block's columns lie far from the last one's, which the processor cannot foresee.
        far, near = (links[min(block + _FAR, final), 0] + place, links[min(block + _NEAR, final), 0] + place)
        prefetch(links, far)
        prefetch(columns, far)
        for column in range(_PREFETCHED):
            prefetch(columns, links[uint64(near), 0] + column)
        base, first = links[block, 0], links[block, 1]
        last = uint64(base + place)
        lanes = lanes_above(columns, last, block)
        next_positions(columns, last, links[last, 0], links[last, 1], block, top)
        links[top, 0], links[top, 1] = base, first
        top += uint64(lanes != 0)
    node.advanced += end - start
    node.spent += _ADVANCE_COST * (end - start)
    node.block_end = node.column_top = top


@inlined
def count_classes(space: Space, node: Any) -> None:
    columns = space.columns
    remaining = node.support
    for label in range(len(space.class_counts) - 1):
        fill(columns, SCRATCH, label)
        above = 0
        for block in range(node.block, node.block_end):
            labels = space.links[block, 0] - 1
            above += count_bits(lanes_above(columns, NOWHERE, block) & lanes_above(columns, labels, SCRATCH))
        space.class_counts[label], remaining = remaining - above, above
    space.class_counts[-1] = remaining


@inlined
def count_in_columns(space: Space, parent: Any, node: Any, min_count: int) -> None:
    """Keep those of the node's candidate children that follow it in enough sequences.

    Short sequences come first, and there most candidates soon miss more than they can afford. Most nodes are
    leaves, so this often ends before all their ends have been found.
    """
    columns, links, children = space.columns, space.links, space.children
    blocks = parent.block_end - parent.block
    stretch = max(_SHORTEST_STRETCH, blocks // _STRETCHES)
    start, unseen = node.block, node.support
    while unseen and node.child < node.child_end:
        advance(space, parent, node, stretch)
        end = min(start + stretch, node.block_end)
        for block in range(uint64(start), uint64(end)):
            base, following = links[block, 0], links[min(block + uint64(2), uint64(end - 1)), 0]
            unseen -= count_bits(lanes_above(columns, NOWHERE, block))
            for index in range(uint64(node.child), uint64(node.child_end)):
                prefetch(columns, following + children[index].place)
                children[index].support += count_bits(
                    lanes_above(columns, base + children[index].place, block)
                )
        node.spent += (end - start) * (node.child_end - node.child)
        start = end
        keep_children(space, node, min_count - unseen)


@inlined
def back_to_entries(space: Space, node: Any) -> None:
    """The node's ends as entries. The caller has made sure of room for them."""
    node.entry = top = node.entry_top
    for block in range(node.block, node.block_end):
        lanes = lanes_above(space.columns, NOWHERE, block)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            source, entry = space.entries[space.links[block, 1] + lane], space.entries[top]
            entry.sequence, entry.step = source.sequence, source.step + space.columns[block, lane]
            entry.limit = entry.stop = source.limit
            top += 1
    node.entry_end = node.entry_top = top
    node.in_columns = 0
