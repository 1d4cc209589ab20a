"""Small sources and studies for the tests of cases."""

import pickle

import numpy as np
import pandas as pd

from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.study.schema import Study

MONTHS = pd.date_range("2024-01-31", periods=12, freq="ME")
ROLES = {
    "table": {"id": "id", "fixed": "all"},
    "history": {"id": "id", "time": "month"},
    "events": {"id": "id", "time": "time", "event": "event"},
}


def make_study(directory, **settings):
    """A study whose sources are given as frames, or as (frame, the source's further settings)."""
    for kind in ROLES.keys() & settings.keys():
        frame, extra_settings = settings[kind] if isinstance(settings[kind], tuple) else (settings[kind], {})
        frame.to_csv(path := directory / f"{kind}.csv", index=False)
        settings[kind] = {"path": str(path), **ROLES[kind], **extra_settings}
    for block in settings.keys() & {"ledgers", "lookups"}:
        named, settings[block] = settings[block], {}
        for name, (frame, extra_settings) in named.items():
            frame.to_csv(path := directory / f"{name}.csv", index=False)
            roles = {"id": "id", "time": "time"} if block == "ledgers" else {}
            settings[block][name] = {"path": str(path), **roles, **extra_settings}
    return Study.model_validate({"name": "test", "target": "bad", **settings})


def build_training_dataset(directory, **settings):
    return training_cases(make_study(directory, **settings))


def build_scoring_dataset(spec, directory, as_of=None, **sources):
    """The one batch of a small scoring, and its notices."""
    batches = scoring_batches(spec, make_study(directory, **sources), as_of)
    (cases,) = batches
    return cases, batches.notices


def assert_partitions_serialize(spec, study):
    """Each partition is built the same from a pickled copy of its own customers' rows."""
    partitions = list(scoring_batches(spec, study, batch_size=25).partitions())
    assert len(partitions) > 1
    for partition in partitions:
        sent = pickle.loads(pickle.dumps(partition.serialize()))
        held = {
            number
            for rows in sent.sources.rows.values()
            if "customer" in rows.schema.names
            for number in rows["customer"].drop_null().to_pylist()
        }
        assert max(held) - min(held) <= np.ptp(partition.observations["customer"])
        for here, there in zip(partition, sent, strict=True):
            assert_same(to_comparable_frame(there), to_comparable_frame(here))


def table(size=120, seed=0, rate=0.3):
    random = np.random.default_rng(seed)
    return pd.DataFrame({
        "id": [f"c{number}" for number in range(size)],
        "age": random.integers(18, 80, size),
        "region": random.choice(["north", "south"], size),
        "bad": (random.random(size) < rate).astype(int),
    })  # fmt: skip


def history(size=120, seed=0, months=MONTHS):
    random, rows = np.random.default_rng(seed), size * len(months)
    return pd.DataFrame({
        "id": np.repeat([f"c{number}" for number in range(size)], len(months)),
        "month": np.tile(months, size),
        "bill": random.integers(0, 100, rows),
        "late": random.choice([0, 1, 2], rows, p=[0.7, 0.15, 0.15]),
    })  # fmt: skip


def events(size=120, seed=0, each=12):
    random, rows = np.random.default_rng(seed), size * each
    return pd.DataFrame({
        "id": [f"c{number}" for number in random.integers(0, size, rows)],
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 366, rows), "D"),
        "event": random.choice(["CALL", "PAY", "REMIND", "DEBT"], rows, p=[0.35, 0.3, 0.25, 0.1]),
    })  # fmt: skip


def make_frame(columns, *values):
    return pd.DataFrame(values, columns=columns.split())


def to_comparable_frame(cases):
    """All that a score can depend on, as one frame indexed by id and date."""
    parts = {"baseline": cases.baseline, "latest": cases.latest}
    if cases.events is not None:
        log = cases.events
        parts["events"] = [
            str([(log.names[code], time) for code, time in zip(log.codes[a:b], log.times[a:b], strict=True)])
            for a, b in zip(log.offsets, log.offsets[1:], strict=False)
        ]
        parts["until"] = log.until
    frame = cases.frame.assign(**{name: value for name, value in parts.items() if value is not None})
    if cases.earlier is not None:
        frame = frame.join(cases.earlier.add_prefix("earlier "))
    return frame.set_index([cases.ids] if cases.as_of is None else [cases.ids, cases.as_of]).sort_index()


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=True, check_dtype=False, check_index_type=False)


def count_exclusions(cases):
    funnel = cases.summary.funnel
    return dict(funnel.loc[funnel["step"] == "Left out", ["reason", "rows"]].to_numpy())
