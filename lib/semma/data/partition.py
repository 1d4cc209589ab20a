"""Ways to split cases: by a hash, stratified, in groups or in time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NEVER = np.iinfo(np.int8).max  # The `trains_from` of a case that no fold learns from.

# Time-ordered folds validate on the later part of the training cases, and train on at least this fraction.
_VALIDATION_FRACTION = 0.6
_MIN_TRAINING_FRACTION = 0.2


def hash_to_uniform(ids: pd.Series | pd.Index | np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """Return a uniform number below 1 for each id, the same in every run. Purposes are independent."""
    text = pd.Index(ids).astype(str).to_numpy(object)
    hashes = pd.util.hash_array(text, hash_key=f"{purpose:.6}{seed:010d}".rjust(16), categorize=False)
    return (hashes >> np.uint64(11)) / 2.0**53


@dataclass
class Units:
    """The units that a split does not divide: customers, groups or rows. `codes` has each case's."""

    codes: np.ndarray
    draw: np.ndarray
    stratum: np.ndarray

    @classmethod
    def from_cases(
        cls, codes: np.ndarray, names: pd.Series, y: np.ndarray, is_classification: bool, seed: int
    ) -> Units:
        mean = np.bincount(codes, y) / np.bincount(codes)
        stratum = (
            mean > 0 if is_classification else np.searchsorted(np.quantile(mean, np.arange(1, 10) / 10), mean)
        )
        return cls(codes, hash_to_uniform(names, seed, "split"), stratum.astype(int))

    def select_by_hash(self, fraction: float) -> np.ndarray:
        """Return a mask of about `fraction` of the cases. A unit's result does not depend on the others."""
        return (self.draw < fraction)[self.codes]

    def select_stratified(self, fraction: float) -> np.ndarray:
        """Return a mask of the cases of `fraction` of each stratum's units: at least one, and not all."""
        strata = pd.Series(self.draw).groupby(self.stratum)
        size = strata.transform("size").to_numpy()
        test_count = np.clip(np.rint(size * fraction), 1, None) * (size > 1)
        return (strata.rank(method="first").to_numpy() <= np.minimum(test_count, size - 1))[self.codes]

    def assign_folds(self, train: np.ndarray, fold_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each case's fold and `trains_from`, assigning each stratum's units round-robin."""
        units = np.flatnonzero(np.bincount(self.codes[train]))
        fold = np.zeros(len(self.draw), np.int8)
        fold[units[np.lexsort((self.draw[units], self.stratum[units]))]] = np.arange(len(units)) % fold_count
        return np.where(train, fold[self.codes], -1), np.where(train, 0, NEVER).astype(np.int8)


def merge_linked_groups(groups: pd.Series, ids: pd.Series) -> pd.Series:
    """Return each case's group, after merging the groups that share a customer."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    group, names = pd.factorize(groups, sort=True)
    customer = pd.factorize(ids)[0] + len(names)
    size = customer.max() + 1
    links = coo_array((np.ones(len(ids)), (group, customer)), (size, size))
    _, component = connected_components(links, directed=False)
    first = np.unique(component[: len(names)], return_index=True)[1]
    return pd.Series(names.take(first[component[group]]))


def is_known_by(start: int, time: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the cases observed before `start` whose outcome was known by then."""
    return (time < start) & (end <= start)


def find_test_start(time: np.ndarray, end: np.ndarray, fraction: float) -> int | None:
    """Return the timestamp from which about `fraction` of the cases are observed.

    It is later if that leaves no training case with a known outcome, and None if no timestamp leaves one.
    """
    distinct_times, counts = np.unique(time, return_counts=True)
    later = np.cumsum(counts[::-1])[::-1] / len(time)
    usable = (distinct_times > distinct_times[0]) & (distinct_times >= np.quantile(end, 0.02, method="lower"))
    return int(distinct_times[usable][np.abs(later[usable] - fraction).argmin()]) if usable.any() else None


def make_time_folds(
    time: np.ndarray, end: np.ndarray, y: np.ndarray, train: np.ndarray, fold_count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each case's fold and `trains_from`, or None if there are too few dates for two folds.

    Each fold trains on the outcomes known by its start, and validates on the next block of time.
    """
    fractions = 1 - _VALIDATION_FRACTION * np.arange(fold_count, 0, -1) / fold_count
    starts = []
    for start in np.unique(np.quantile(time[train], fractions, method="higher")):
        training_targets = y[train & is_known_by(start, time, end)]
        if len(training_targets) >= _MIN_TRAINING_FRACTION * train.sum() and np.ptp(training_targets) > 0:
            starts.append(start)
    if len(starts) < 2:
        return None
    fold = np.searchsorted(starts, time, side="right") - 1
    trains_from = np.maximum(fold + 1, np.searchsorted(starts, end))
    return np.where(train, fold, -1).astype(np.int8), np.where(train, trains_from, NEVER).astype(np.int8)


def make_time_blocks(time: np.ndarray) -> np.ndarray:
    """Return a code for each block of consecutive timestamps: about as many blocks as each has."""
    distinct_times, rank = np.unique(time, return_inverse=True)
    return rank // int(np.sqrt(len(distinct_times)))
