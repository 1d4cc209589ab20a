"""One step down the tree: a node's occurrences and children, by scanning or in columns as is cheaper."""

from typing import Any

from numba import uint64

from semma.sequences.mining.closure import has_insertion
from semma.sequences.mining.outliers import follow_outliers, keep_frequent, outlier_sequence
from semma.sequences.mining.projection import (
    count_by_scanning,
    count_endings,
    deliver,
    first_entries,
    forbid,
    has_entries,
    keep_children,
    open_entries,
)
from semma.sequences.mining.vertical import (
    advance,
    back_to_entries,
    build_columns,
    count_classes,
    count_in_columns,
    has_columns,
)
from semma.sequences.mining.workspace import CHILDREN_FULL, LANES, NOWHERE, Database, Goal, Space, inlined

# Costs in column operations, as measured: visiting a node, scanning a row, and laying a row out in columns.
_NODE_COST, _SCAN_COST, _BUILD_COST = 50, 3, 6
# Columns are built only if they will not be mostly empty.
_ROWS_PER_COLUMN = 3
_BRANCHES = 2
_ALL_BITS = -1


@inlined
def open_root(data: Database, goal: Goal, space: Space) -> None:
    root = space.nodes[0]
    root.token = root.written = -1
    root.column_top, root.outliers = NOWHERE + 1, space.outliers.shape[1]
    for outlier in range(root.outliers):
        space.outliers[0, outlier, 0], space.outliers[0, outlier, 1] = outlier, -1
    for symbol in range(len(data.supports)):
        if data.supports[symbol] >= goal.min_count:
            space.children[root.child_end].token = symbol
            space.children[root.child_end].support = data.supports[symbol]
            space.children[root.child_end].barred = 0
            root.child_end += 1


@inlined
def _first_only(data: Database, goal: Goal, node: Any) -> bool:
    """Whether the node's descendants depend only on its first occurrence in each sequence."""
    return node.absences == goal.max_absences and not len(data.gap_end) and not len(data.span_end)


@inlined
def _narrow_columns(data: Database, space: Space, depth: int) -> None:
    """Rent or buy: give a node its own columns once empty lanes have cost it as much as building would."""
    node = space.nodes[depth]
    waste = 1 - (node.support // LANES + 1) / (node.block_end - node.block)
    cost = _BUILD_COST * node.support * node.mean_rows
    if node.spent * waste > cost and has_entries(space, node, node.support):
        space.nodes[depth - 1].spent += node.spent
        space.progress[0].work += cost
        back_to_entries(space, node)
        build_columns(data, space, node)


@inlined
def enter(data: Database, goal: Goal, space: Space, parent: Any, node: Any, depth: int) -> None:
    """Make `node` the parent's next child, and find its occurrences and its support by class."""
    if parent.in_columns and not parent.own_columns:
        _narrow_columns(data, space, depth)
    child = space.children[parent.next_child]
    parent.next_child += 1
    symbols = len(data.sizes)
    absence = child.token >= symbols
    node.token, node.support, node.written = child.token, child.support, -1
    node.length = parent.length + (0 if absence else data.sizes[child.token])
    node.absences = parent.absences + absence
    node.included = parent.included | (0 if absence else data.included[child.token])
    node.child = node.next_child = node.child_end = parent.child_end
    node.entry_top, node.column_top = parent.entry_top, parent.column_top
    node.in_columns, node.own_columns, node.mean_rows, node.spent = parent.in_columns, 0, parent.mean_rows, 0
    follow_outliers(data, space, parent, node, depth)
    if depth == 0:
        node.support -= node.outliers
    work = _NODE_COST * (1 + node.outliers)
    if _is_bare_leaf(data, goal, node, 0) or space.progress[0].out_of_space:
        space.class_counts[0] = node.support
    elif parent.in_columns:
        node.place, node.advanced = child.place, 0
        node.block = node.block_end = node.column_top
        blocks = parent.block_end - parent.block
        if has_columns(space, node.block + blocks + 1) and len(space.class_counts) > 1:
            advance(space, parent, node, blocks)
        count_classes(space, node)
    elif absence and node.length == goal.max_length:
        for label in range(len(space.class_counts)):
            space.class_counts[label] = space.endings[child.token - symbols, label]
    else:
        for label in range(len(space.class_counts)):
            space.class_counts[label] = 0
        if absence:
            forbid(data, space, parent, node, child.token - symbols)
            work += (node.entry_end - node.entry) * 10
        else:
            node.entry, node.entry_end = child.place, child.place + child.size
            if depth == 0:
                first_entries(data, space, node, _first_only(data, goal, node))
            open_entries(data, space, node)
            work += (node.entry_end - node.entry) * 4
    for index in range(node.outliers):
        space.class_counts[data.labels[outlier_sequence(data, space.outliers[depth + 1, index, 0])]] += 1
    space.progress[0].work += work + node.spent


@inlined
def _is_bare_leaf(data: Database, goal: Goal, node: Any, more: int) -> bool:
    """Whether a node `more` events longer needs no occurrences, as only its support is wanted."""
    finished = node.length + more == goal.max_length and node.absences == goal.max_absences
    return finished and len(data.class_sizes) == 1 and (more > 0 or node.token < len(data.sizes))


@inlined
def expand(data: Database, goal: Goal, space: Space, depth: int) -> bool:
    """Find the node's frequent children, and prepare their occurrences. Returns whether there are any."""
    node, parent, progress = space.nodes[depth], space.nodes[depth - 1], space.progress[0]
    symbols = len(data.sizes)
    absence = node.token >= symbols
    if absence and node.token - symbols == parent.token:
        return False
    if node.child + symbols + len(data.absent) > len(space.children):
        progress.out_of_space = CHILDREN_FULL
        return False
    if node.length < goal.max_length:
        _add_events(data, goal, space, depth)
    else:
        progress.shortened = 1
    if node.absences < goal.max_absences and not absence:
        if node.length == goal.max_length:
            count_endings(data, space, node)
        for symbol in data.absent:
            # "A, then no A" says no more than "A", unless there is a time to wait.
            if symbol != node.token or len(data.waited):
                space.children[node.child_end].token = symbols + symbol
                space.children[node.child_end].barred = 0
                node.child_end += 1
    return node.child_end > node.child


@inlined
def _add_candidates(data: Database, goal: Goal, space: Space, depth: int, barred: int) -> None:
    """Unless gaps are limited, only what often follows the pattern without its last element can follow it."""
    node, symbols = space.nodes[depth], len(data.sizes)
    pool = space.nodes[depth - 1 - (space.nodes[depth - 1].token >= symbols)]
    if len(data.gap_end) and node.token < symbols:
        pool = space.nodes[0]
    top, room = uint64(node.child), goal.max_length - node.length
    for index in range(uint64(pool.child), uint64(pool.child_end)):
        candidate, child = space.children[index], space.children[top]
        if candidate.token >= symbols:
            break
        child.token, child.support, child.place = candidate.token, 0, candidate.place
        child.barred = candidate.barred
        possible = (data.sizes[candidate.token] <= room) & (barred & _bit(data, candidate.token) == 0)
        # "No B, then B" says no more than "B".
        top += uint64(possible & (candidate.token != node.token - symbols))
    node.child_end = top
    space.progress[0].work += pool.child_end - pool.child


@inlined
def _bit(data: Database, symbol: int) -> int:
    """The last symbols, which are the commonest, have a bit each. The others share one."""
    return 1 << min(len(data.sizes) - 1 - symbol, 63)


@inlined
def _bar_others(data: Database, space: Space, parent: Any, node: Any) -> None:
    """What seldom follows P B seldom follows P A B, so later siblings need not count it after B."""
    followers = 0
    for index in range(uint64(node.child), uint64(node.child_end)):
        followers |= _bit(data, space.children[index].token)
    space.children[parent.next_child - 1].barred = ~followers


@inlined
def _add_events(data: Database, goal: Goal, space: Space, depth: int) -> None:
    node, parent, progress = space.nodes[depth], space.nodes[depth - 1], space.progress[0]
    absence, first_only = node.token >= len(data.sizes), _first_only(data, goal, node)
    barred = space.children[parent.next_child - 1].barred
    if barred == _ALL_BITS:
        return
    _add_candidates(data, goal, space, depth, barred)
    blocks = parent.block_end - parent.block
    comparisons = min(blocks, node.support) * (node.child_end - node.child)
    if (
        node.in_columns
        and comparisons > _BUILD_COST * node.support * node.mean_rows
        and has_entries(space, node, node.support)
    ):
        advance(space, parent, node, blocks)
        back_to_entries(space, node)
    rows = longest = 0
    if node.in_columns:
        spent = node.spent
        count_in_columns(space, parent, node, goal.min_count - node.outliers)
        progress.work += node.spent - spent
    else:
        rows, longest = count_by_scanning(data, space, node, first_only)
        keep_children(space, node, goal.min_count - node.outliers)
        progress.work += _SCAN_COST * rows + 4 * (node.entry_end - node.entry)
    if node.outliers:
        keep_frequent(data, space, depth, goal.min_count)
    if not goal.max_absences and not len(data.gap_end):
        _bar_others(data, space, parent, node)
    # The test pays only where the tree branches.
    if goal.pruned and node.child_end - node.child >= _BRANCHES and has_insertion(data, space, depth):
        node.child_end = node.child
    if node.included != goal.included and not absence and not len(data.gap_end):
        reachable = node.included
        for index in range(node.child, node.child_end):
            reachable |= data.included[space.children[index].token]
        if reachable != goal.included:
            node.child_end = node.child
    if node.in_columns or node.child_end == node.child or _is_bare_leaf(data, goal, node, 1):
        return

    node.mean_rows = rows // (node.entry_end - node.entry) + 1
    progress.work += _BUILD_COST * rows
    widest = space.columns[NOWHERE, 0]
    cells = (node.support // LANES + 1) * (node.child_end - node.child)
    fits = longest <= widest and len(data.class_sizes) <= widest
    if first_only and not absence and fits and cells * _ROWS_PER_COLUMN <= rows:
        build_columns(data, space, node)
    else:
        deliver(data, space, node, first_only)
