"""The search as short jobs by prefix, run by joblib on threads or on a cluster.

A job stops after a budget of work and hands back what remains as new jobs. That one mechanism balances the
load, lets Ctrl-C through, shows progress, enforces the limits, and raises the floor of a top-k search.
"""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from semma.sequences.mining.traversal import descend
from semma.sequences.mining.workspace import Database, Found, Goal, Space, new_found, new_space

# About a tenth of a second. The first job is shorter: it only keeps small searches away from joblib.
_BUDGET, _FIRST_BUDGET = 80_000_000, 3_000_000
_PATTERNS_PER_JOB = 1 << 17
_JOBS_PER_WORKER, _PIECES = 12, 6
_SMALLEST_STACK, _AMPLE_COLUMNS = 1 << 16, 1 << 19
_RETRIES = 3
_NO_STOP = 2**31 - 1


class Job(NamedTuple):
    """The node at `path` and those after it, up to the sibling of `path[base]` whose token is `stop`."""

    path: tuple[int, ...] = (0,)
    base: int = 0
    stop: int = _NO_STOP


class Allowance(NamedTuple):
    """What a job may use."""

    budget: int
    patterns: int
    pieces: int  # new jobs to split off what remains
    stacks: tuple[int, ...]  # the lengths to start with: children, entries, columns
    max_bytes: int


class Outcome(NamedTuple):
    path: tuple[int, ...]
    found: Found
    remaining: list[Job]
    examined: int
    shortened: bool  # whether max_length ended a promising path
    stacks: tuple[int, ...]


class Search:
    """Iterating gives the jobs' outcomes, round by round. `goal` may be tightened meanwhile."""

    def __init__(self, data: Database, goal: Goal, *, room: int | None, max_bytes: int, n_jobs: int) -> None:
        self.data, self.goal, self.n_jobs = data, goal, n_jobs
        self.workers = effective_n_jobs(n_jobs)
        self.round_size = self.workers * (2 if goal.ranked else _JOBS_PER_WORKER)
        # Memory that is never written to costs nothing, whereas a stack that proves short costs a job.
        rows = len(data.symbols)
        guesses = 16 * len(data.sizes), rows, max(min(rows // 2, _AMPLE_COLUMNS), rows // 16)
        self.allowance = Allowance(
            budget=_FIRST_BUDGET,
            patterns=min(room or _PATTERNS_PER_JOB, _PATTERNS_PER_JOB),
            pieces=self.round_size - 1,
            stacks=tuple(max(guess, _SMALLEST_STACK) for guess in guesses),
            max_bytes=max_bytes,
        )

    def __iter__(self) -> Iterator[list[Outcome]]:
        outcomes = [run_job(Job(), self.goal, self.allowance, *self.data)]
        yield outcomes
        waiting = outcomes[0].remaining
        if not waiting:
            return
        with Parallel(self.n_jobs, prefer="threads", batch_size=1, pre_dispatch="all") as parallel:
            while waiting:
                # The commonest events have the longest jobs and the best scores, so they go first.
                waiting = sorted(waiting, reverse=not self.goal.ranked)
                jobs, waiting = waiting[: self.round_size], waiting[self.round_size :]
                allowance = self.allowance._replace(
                    budget=_BUDGET,
                    pieces=0 if len(waiting) >= self.round_size or self.workers == 1 else _PIECES,
                    stacks=tuple(map(max, zip(*(outcome.stacks for outcome in outcomes), strict=True))),
                )
                outcomes = self._run_round(parallel, jobs, allowance)
                waiting += [job for outcome in outcomes for job in outcome.remaining]
                yield outcomes

    def _run_round(self, parallel: Parallel, jobs: list[Job], allowance: Allowance) -> list[Outcome]:
        # Passed one by one, the arrays are sent to a cluster once a round, not once a job.
        tasks = [delayed(run_job)(job, self.goal, allowance, *self.data) for job in jobs]
        for _ in range(_RETRIES):
            # Dask cancels the round if a worker dies with the only copy of an array.
            with suppress(CancelledError):
                return parallel(tasks)
        return parallel(tasks)


def run_job(job: Job, goal: Goal, allowance: Allowance, *arrays: np.ndarray) -> Outcome:
    """Work on a job for a while. If a stack proves too short, start again with a longer one."""
    # Arrays can reach a worker read-only, which numba would compile for anew.
    data = Database(*(np.require(array, requirements=("C", "A", "W", "E")) for array in arrays))
    stacks = list(allowance.stacks)
    while True:
        space = new_space(data, goal, *stacks)
        found = new_found(data, goal, allowance.patterns, len(space.nodes))
        descend(data, goal, space, found, np.array(job.path), job.base, job.stop, allowance.budget)
        progress = space.progress[0]
        if not progress["out_of_space"]:
            break
        stacks[progress["out_of_space"] - 1] *= 2
        sizes = space.children.itemsize, space.entries.itemsize, space.columns[0].nbytes
        if np.dot(stacks, sizes) > allowance.max_bytes or max(stacks) >= 2**31:
            raise MemoryError
    ends = [progress["nodes"]] * 2 + [progress["listed"]] * 4
    return Outcome(
        path=job.path,
        found=Found(*(array[:end].copy() for array, end in zip(found, ends, strict=True))),
        remaining=_split(job, space, allowance.pieces) if progress["depth"] >= 0 else [],
        examined=int(progress["examined"]),
        shortened=bool(progress["shortened"]),
        stacks=tuple(stacks),
    )


def _split(job: Job, space: Space, pieces: int) -> list[Job]:
    """What remains of a job, with the unvisited nodes nearest the root shared out among new ones."""
    nodes = space.nodes[: space.progress[0]["depth"] + 1]
    tokens = space.children["token"]
    path = (*nodes["token"][1:].tolist(), int(tokens[nodes[-1]["next_child"]]))
    for base in range(job.base, len(nodes) if pieces else 0):
        stop = job.stop if base == job.base else _NO_STOP
        siblings = tokens[nodes[base]["next_child"] : nodes[base]["child_end"]]
        siblings = siblings[(siblings > path[base]) & (siblings < stop)]
        if len(siblings):
            starts = [int(part[0]) for part in np.array_split(siblings, min(pieces, len(siblings)))]
            paths = [path, *((*path[:base], start) for start in starts)]
            return [Job(path, base, end) for path, end in zip(paths, [*starts, stop], strict=True)]
    return [job._replace(path=path)]
