"""Gap and span limits, absence, top k and matching, beside the peers that offer them; then scale."""

import time
from itertools import product

import numpy as np
import pandas as pd
from mining_job import read_sequences
from mining_peers import agree, run

from semma import EventLog, mine_patterns
from semma.sequences.matching import match
from semma.sequences.patterns import Pattern

PEER_SECONDS = 30
TRIPLES = [list(events) for events in product(range(1, 5), repeat=3)]

# Feature, the job, and the peers that can do it.
JOBS = [
    ("gap of 3 steps", {"data": "sign", "count": 5, "limits": {"max_gap": 3}}, ["pycspade", "seq2pat"]),
    ("gap of 3 steps", {"data": "msnbc", "count": 160, "limits": {"max_gap": 3}}, ["pycspade", "seq2pat"]),
    ("span of 8 steps", {"data": "sign", "count": 10, "limits": {"max_span": 8}}, ["seq2pat"]),
    ("absence, 3 events", {"data": "msnbc", "count": 320, "limits": {"absent": True, "max_length": 3}}, []),
    (
        "absence, 3 events",
        {"data": "paper_shape", "count": 5000, "limits": {"absent": True, "max_length": 3}},
        [],
    ),
    ("top 10,000", {"data": "bible", "count": None, "limits": {"top": 10_000}}, []),
    ("top 10,000", {"data": "paper_shape", "count": None, "limits": {"top": 10_000}}, []),
    ("matching", {"data": "msnbc", "first": 2000, "patterns": TRIPLES}, ["seq2pat matching"]),
]


def beside_peers():
    for feature, job, peers in JOBS:
        ours = run("semma matching" if "patterns" in job else "semma", **job)
        row = {
            "feature": feature,
            "set": job["data"],
            "patterns": ours["patterns"],
            "semma CPU s": ours["cpu"],
        }
        finished = [theirs for peer in peers if (theirs := run(peer, seconds=PEER_SECONDS, **job))]
        if finished:
            theirs = min(finished, key=lambda figures: figures["cpu"])
            row |= {
                "peer": theirs["miner"].split()[0],
                "peer CPU s": theirs["cpu"],
                "same": agree(ours, theirs),
            }
            row["ratio"] = theirs["cpu"] / ours["cpu"]
        yield row


def timed(feature, data, work):
    start = time.process_time()
    patterns = work()
    return {"feature": feature, "set": data, "patterns": patterns, "semma CPU s": time.process_time() - start}


def at_scale():
    random = np.random.default_rng(0)
    sequences = read_sequences("paper_shape")
    # Each copy is rotated, so that no sequence is a repeat of another.
    tenfold = [one[turn:] + one[:turn] for turn in range(10) for one in sequences]
    for name, data in [("paper_shape", sequences), ("10 × paper_shape", tenfold)]:
        yield timed("5% support", name, lambda data=data: len(mine_patterns(data, 0.05, progress=False)))
    del tenfold, data

    y = random.random(len(sequences)) < [0.3 if one[::2].count(5) > 1 else 0.1 for one in sequences]
    best = {"y": y, "top": 1000, "min_support": 0.01, "max_length": 4, "progress": False}
    yield timed("top 1,000 by χ²", "paper_shape", lambda: len(mine_patterns(sequences, **best)))

    size = 10_000_000
    frame = pd.DataFrame(
        {
            "id": pd.array(np.arange(size // 50).astype(str), dtype="string")[
                random.integers(0, size // 50, size)
            ],
            "time": np.datetime64("2024-01-01")
            + random.integers(0, 365 * 86_400, size).astype("timedelta64[s]"),
            "event": pd.array(list("abcdefghijklmnopqrst"), dtype="string")[random.integers(0, 20, size)],
        }
    )
    logs = []
    yield timed(
        "EventLog.from_frame",
        "10M shuffled events",
        lambda: logs.append(EventLog.from_frame(frame, id="id", time="time", event="event")),
    )
    log = logs[0][np.tile(np.arange(len(logs[0])), 5)]
    rules = [
        Pattern(
            random.choice(log.names, 3),
            [random.choice(log.names, i % 2), [], []],
            max_gap="60d" if i % 3 else None,
        )
        for i in range(40)
    ]
    yield timed("matching", "1M sequences of 50", lambda: match(rules, log).shape[1])


if __name__ == "__main__":
    # Compiles the kernels if need be.
    mine_patterns([[1, 2]], 1, max_gap=1)
    match(TRIPLES, [[1, 2, 3]] * 10_000)
    table = pd.DataFrame([*beside_peers(), *at_scale()]).astype({"patterns": "Int64"})
    print(table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))
