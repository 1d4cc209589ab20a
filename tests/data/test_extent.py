"""The SQL that finds where a source's dense rows end, against the same rule in plain loops."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from semma.data.sources.extent import write_last_dense_day_query


def find_last_dense_day(counts):
    """`counts` maps each day to its row count."""
    days = sorted(counts)
    totals = dict(zip(days, np.cumsum([counts[day] for day in days]), strict=True))
    for day, next_day in zip(days, [*days[1:], None], strict=True):
        if next_day is None or (next_day - day >= 20 * 365 and totals[day] > totals[days[-1]] / 2):
            final = day
            break
    days = [day for day in days if day <= final]
    tail = min(day for day in days if totals[day] >= 0.95 * totals[final])
    recent = min(day for day in days if day >= tail - 120)
    rate = (totals[tail] - totals[recent]) / max(tail - recent, 1)
    cut = max((day for day in days if day >= tail), key=lambda day: totals[day] - 0.2 * rate * day)
    length = final - cut
    earlier_counts = [
        sum(counts[day] for day in days if start < day <= start + length + 3)
        for start in days
        if recent <= start < cut and start + length <= cut
    ]
    is_sparse = totals[final] - totals[cut] < 0.2 * min([rate * length, *earlier_counts])
    return cut if length >= 14 and is_sparse else final


def simulate_counts(random):
    """Daily, weekly or monthly rows, then some outliers and perhaps a placeholder date."""
    step = random.choice([1, 7, 30])
    days = 19_000 + step * np.arange(random.integers(1, 400 // step + 2))
    counts = {int(day): int(random.integers(1, 60)) for day in days}
    for gap in random.integers(1, random.choice([20, 200]), random.integers(0, 6)):
        counts[int(days[-1] + gap)] = int(random.integers(1, 4))
    if random.random() < 0.3:
        counts[47_000] = int(random.integers(1, 500))
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_the_query_finds_the_day_that_the_loops_find(seed):
    random, cut_count = np.random.default_rng(seed), 0
    with duckdb.connect(config={"threads": 1}) as database:
        for _ in range(40):
            counts = simulate_counts(random)
            database.register("days", pd.DataFrame({"day_no": counts.keys(), "row_count": counts.values()}))
            ((actual,),) = database.sql(write_last_dense_day_query("SELECT * FROM days")).fetchall()
            assert actual == find_last_dense_day(counts)
            cut_count += actual < max(counts)
    assert 5 < cut_count < 35
