"""Closed and maximal patterns: a test that prunes the search, and an exact filter on what it leaves."""

from itertools import combinations
from typing import Any

import numpy as np

from semma.parallel import kernel
from semma.sequences.mining.outliers import outlier_sequence
from semma.sequences.mining.simd import lanes_above, lowest_bit
from semma.sequences.mining.workspace import NOWHERE, Database, Found, Space, inlined

# Longer patterns do not pass their marks along the chain, which takes memory by the square of the length.
_LONGEST = 1_000


@inlined
def has_insertion(data: Database, space: Space, depth: int) -> bool:
    """Whether one symbol fits at one place into the node's first occurrence in every sequence.

    Then it fits into all the node's descendants too, and none is closed (after Wang and Han's BackScan).
    """
    node, count = space.nodes[depth], -1
    block, lanes = node.block - 1, 0
    for at in range(node.support + node.outliers):
        if at >= node.support:
            sequence = outlier_sequence(data, space.outliers[depth, at - node.support, 0])
        elif node.in_columns:
            while not lanes:
                block += 1
                lanes = lanes_above(space.columns, NOWHERE, block)
            sequence = space.entries[space.links[block, 1] + lowest_bit(lanes)].sequence
            lanes &= lanes - 1
        else:
            sequence = space.entries[node.entry + at].sequence
        count = _narrow_insertions(data, space, depth, sequence, count)
        if not count:
            return False
    return True


@inlined
def _narrow_insertions(data: Database, space: Space, depth: int, sequence: int, count: int) -> int:
    """Keep those of `count` insertions that fit this sequence too or, if `count` is -1, list all that do.

    An insertion is a place and a symbol. Even places lie before an element; odd ones make it a larger set.
    """
    insertions, seen, symbols, progress = space.insertions, space.seen, data.symbols, space.progress[0]
    start = row = np.int64(data.first_row[data.first_step[sequence]])
    index = kept = 0
    for place in range(2 * depth):
        if index == count:
            break
        token = space.nodes[place // 2 + 1].token
        if place % 2 == 0:
            row = start
            while symbols[row] != token:
                row += 1
        end = np.int64(data.first_row[data.steps[row] + place % 2])
        progress.work += 3 * (end - start)
        if count < 0:
            for other in range(start, min(end, start + len(insertions) - kept)):
                insertions[kept, 0], insertions[kept, 1] = place, symbols[other]
                kept += data.sizes[symbols[other]] > data.sizes[token] * (place % 2)
        elif insertions[index, 0] == place:
            for other in range(start, end):
                seen[symbols[other]] = progress.stamp
            while index < count and insertions[index, 0] == place:
                insertions[kept, 0], insertions[kept, 1] = place, insertions[index, 1]
                kept += seen[insertions[index, 1]] == progress.stamp
                index += 1
            progress.stamp += 1
        start = end
    return kept


def uncontained(found: Found, elements: list[tuple[int, ...]], closed: bool, gapped: bool) -> np.ndarray:
    """Whether each listed pattern is in no other or, if `closed`, in no other with the same support."""
    numbers = {element: symbol for symbol, element in enumerate(elements)}
    # For each symbol, those with one event fewer. -1 stands for the empty set.
    smaller = np.full((len(elements), max(map(len, elements), default=1)), -1, np.int32)
    sizes = np.array([len(element) for element in elements], np.int32)
    for symbol in np.flatnonzero(sizes > 1):
        subsets = combinations(elements[symbol], sizes[symbol] - 1)
        smaller[symbol, : sizes[symbol]] = [numbers[subset] for subset in subsets]
    supports = np.zeros(len(found.parents), np.int32)
    supports[found.listed] = found.class_support.sum(axis=1) if closed else 1
    return ~_contained(found.parents, found.tokens, supports, sizes, smaller, gapped)[found.listed]


@inlined
def _slot(table: Any, parent: int, token: int) -> int:
    """Where the hash table has, or would have, this child. A row is a parent, a token and the child."""
    # Siblings lie close together, which spares the cache.
    slot = ((parent + 1) * 0x9E3779B1 + token * 3) & (len(table) - 1)
    while table[slot, 2] >= 0 and (table[slot, 0] != parent or table[slot, 1] != token):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _contained(parents: Any, tokens: Any, supports: Any, sizes: Any, smaller: Any, gapped: bool) -> Any:
    """Whether each node of a tree in depth-first order is part of another with the same support.

    Each node marks the patterns with one event fewer, which mark theirs in turn. Where one of those is not
    in the tree that chain is broken, and the node marks all its subpatterns itself.
    """
    size = len(parents)
    table = np.full((2 << int(np.log2(1.5 * size + 1)), 3), -1, np.int32)
    # The jobs of a search each repeat their first path, so a node stands for its first copy.
    first = np.full(size + 1, -1, np.int32)
    lengths = np.zeros(size + 1, np.int32)
    for node in range(size):
        slot = _slot(table, first[parents[node]], tokens[node])
        if table[slot, 2] < 0:
            table[slot, 0], table[slot, 1], table[slot, 2] = first[parents[node]], tokens[node], node
        first[node], lengths[node] = table[slot, 2], lengths[parents[node]] + sizes[tokens[node]]
        supports[first[node]] = max(supports[first[node]], supports[node])

    contained, broken, extended = np.zeros((3, size + 1), np.bool_)
    broken[-1] = gapped
    # By length, the current path's patterns with one event fewer.
    shorter = np.empty((_LONGEST + 1, _LONGEST), np.int32)
    for node in range(size):
        parent, token, length = parents[node], tokens[node], lengths[node]
        extended[first[parent]] |= parent >= 0 and supports[first[parent]] == supports[first[node]]
        broken[node] = broken[parent] or length > _LONGEST
        for at in range(0 if broken[node] else length):
            if at < lengths[parent]:
                other = table[_slot(table, shorter[lengths[parent], at], token), 2]
            elif sizes[token] == 1:
                other = first[parent]
            else:
                other = table[_slot(table, first[parent], smaller[token, at - lengths[parent]]), 2]
            shorter[length, at] = other
            if other >= 0:
                contained[other] |= supports[other] == supports[node]
            broken[node] |= other < 0 and length > 1

    reached, path = np.empty(size + 1, np.int32), np.empty(lengths.max(), np.int32)
    visitor, subsets, seen = (
        np.full(size, -1, np.int32),
        np.empty(len(sizes), np.int32),
        np.zeros(len(sizes), np.bool_),
    )
    for node in range(size):
        # An extension with the same support marks all that this node would.
        if not broken[node] or extended[first[node]] or not supports[node]:
            continue
        depth, above = 0, node
        while above >= 0:
            path[depth], depth, above = tokens[above], depth + 1, parents[above]
        reached[0], count = -1, 1
        for token in path[:depth][::-1]:
            before = count
            for symbol in subsets[: _list_subsets(token, smaller, subsets, seen)]:
                for at in range(before):
                    other = table[_slot(table, reached[at], symbol), 2]
                    if other >= 0 and visitor[other] != node:
                        visitor[other], reached[count], count = node, other, count + 1
                        contained[other] |= other != first[node] and supports[other] == supports[node]
    return contained[first[:-1]]


@inlined
def _list_subsets(symbol: int, smaller: Any, subsets: Any, seen: Any) -> int:
    subsets[0], count, at = symbol, 1, 0
    while at < count:
        for other in smaller[subsets[at]]:
            if other >= 0 and not seen[other]:
                seen[other], subsets[count], count = True, other, count + 1
        at += 1
    for at in range(count):
        seen[subsets[at]] = False
    return count
