"""The walk through the tree of patterns, which can stop after any node and be resumed from its path."""

import zlib
from pathlib import Path
from typing import Any

from semma.parallel import kernel
from semma.sequences import contingency
from semma.sequences.mining.growth import enter, expand, open_root
from semma.sequences.mining.workspace import Database, Found, Goal, Space, inlined

_chi2 = inlined(contingency.chi2_of_floats)


@inlined
def _score(data: Database, space: Space, support: int) -> tuple[float, float]:
    """The score of the pattern just counted, and a bound on the scores of its descendants.

    With classes this is the best χ² of one against the rest. χ² is convex, so it is highest where the pattern
    keeps all its sequences of one side and none of the other (Morishita and Sese).
    """
    if len(data.class_sizes) == 1:
        return float(support), float(support)
    score = bound = 0.0
    for label in range(len(data.class_sizes) if len(data.class_sizes) > 2 else 1):
        size, rest = float(data.class_sizes[label]), float(len(data.labels) - data.class_sizes[label])
        inside, outside = float(space.class_counts[label]), float(support - space.class_counts[label])
        score = max(score, _chi2(inside, size - inside, outside, rest - outside))
        bound = max(bound, _chi2(inside, size - inside, 0.0, rest), _chi2(0.0, size, outside, rest - outside))
    return score, max(score, bound)


@inlined
def judge(data: Database, goal: Goal, space: Space, found: Found, depth: int, new: bool) -> bool:
    """List the node if it is wanted, and say whether any of its descendants can be."""
    node, progress = space.nodes[depth], space.progress[0]
    support, cost = 0, node.length + node.absences
    for label in range(len(space.class_counts)):
        support += space.class_counts[label]
    wanted = support >= goal.min_count and node.length >= goal.min_length and node.included == goal.included
    promising, score = True, 0.0
    if goal.ranked:
        score, bound = _score(data, space, support)
        wanted &= score > goal.floor_score or (score == goal.floor_score and cost <= goal.floor_cost)
        # The support of an absence is that of one at the end, which does not bound one followed by an event.
        if node.token < len(data.sizes):
            promising = bound > goal.floor_score or (bound == goal.floor_score and cost < goal.floor_cost)
    progress.examined += new
    if wanted and new:
        first = depth
        while first > 1 and space.nodes[first - 1].written < 0:
            first -= 1
        for level in range(first, depth + 1):
            found.parents[progress.nodes] = space.nodes[level - 1].written
            found.tokens[progress.nodes] = space.nodes[level].token
            space.nodes[level].written = progress.nodes
            progress.nodes += 1
        found.listed[progress.listed] = node.written
        for label in range(len(space.class_counts)):
            found.class_support[progress.listed, label] = space.class_counts[label]
        if goal.ranked:
            found.scores[progress.listed], found.costs[progress.listed] = score, cost
        progress.listed += 1
    return promising


def _descend(
    data: Database, goal: Goal, space: Space, found: Found, path: Any, base: int, stop: int, budget: int
) -> None:
    """Visit `path` and the nodes after it, up to the sibling of `path[base]` whose token is `stop`.

    If the budget of work or the room in `found` runs out first, `progress.depth` is that of the node whose
    next child is still to be visited; otherwise it is -1.
    """
    progress, nodes = space.progress[0], space.nodes
    open_root(data, goal, space)
    depth, replaying = 0, True
    while not progress.out_of_space:
        parent = nodes[depth]
        while replaying and parent.next_child < parent.child_end:
            if space.children[parent.next_child].token >= path[depth]:
                break
            parent.next_child += 1
        token = space.children[parent.next_child].token if parent.next_child < parent.child_end else -1
        replaying = replaying and depth < len(path) - 1 and token == path[depth]
        if depth < base and not replaying:
            break
        if token < 0 or (depth == base and token >= stop):
            if depth == base:
                break
            depth -= 1
            nodes[depth].spent += 0 if parent.own_columns else parent.spent
            continue
        if progress.examined == 0:
            # Replaying the path is overhead, so a costly one earns a longer turn.
            budget = max(budget, 8 * progress.work)
        elif (
            progress.work > budget
            or progress.listed == len(found.listed)
            or progress.nodes + depth >= len(found.tokens)
        ):
            progress.depth = depth
            return
        node = nodes[depth + 1]
        enter(data, goal, space, parent, node, depth)
        promising = judge(data, goal, space, found, depth + 1, not replaying)
        if promising and not progress.out_of_space and expand(data, goal, space, depth + 1):
            depth += 1
        elif depth < base:
            break
        else:
            parent.spent += node.spent
            replaying = False
    progress.depth = -1


# numba notices an edit to a kernel's own file only, so a checksum of the files that it calls joins its name.
_SOURCES = [Path(contingency.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_descend.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, _SOURCES))):x}"
descend = kernel(_descend, _nrt=False)
