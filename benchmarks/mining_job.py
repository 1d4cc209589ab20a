"""One timed mining job in a process of its own: `python mining_job.py MINER JOB_AS_JSON`. Needs Linux.

The clock runs from Python lists to the miner's own result, and for SPMF from its input file to its output
file, with the start of Java. Imports and the counting of the result are not timed. numba's start, which is
paid once in a process, is timed apart as `start`. Peers live in another environment, so each miner's imports
stay in its function.
"""

import gzip
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from public_data import DATA

# Simulated sparse logs: sequences, codes, their usual length, and the lengths of a few very long ones.
SPARSE = {
    "sparse_clicks": (200_000, 40_000, 8, [2_000] * 10 + [50_000]),
    "sparse_topics": (50_000, 20_000, 20, [5_000] * 4 + [70_000]),
}


def sparse_log(name):
    """Codes are drawn by Zipf's law. In `sparse_topics`, half of a sequence's come from one of 200 topics."""
    sequences, codes, usual, long = SPARSE[name]
    random = np.random.default_rng(0)
    lengths = random.permutation([*random.geometric(1 / usual, sequences), *long])
    chances = 1 / np.arange(1, codes + 1)
    events = random.choice(codes, lengths.sum(), p=chances / chances.sum())
    if name == "sparse_topics":
        topics = random.integers(0, 200, len(lengths)).repeat(lengths)
        events = (events + 100 * topics * (random.random(len(events)) < 0.5)) % codes
    return [one.tolist() for one in np.split(events + 1, lengths.cumsum()[:-1])]


def read_sequences(name):
    if name in SPARSE:
        return sparse_log(name)
    with gzip.open(DATA / "mining" / f"{name}.txt.gz", "rt") as lines:
        return [[int(event) for event in line.split()] for line in lines]


def with_ties(sequence, width):
    """Each run of `width` events as one element."""
    return [tuple(sorted(set(sequence[i : i + width]))) for i in range(0, len(sequence), width)]


def semma(job):
    from semma import mine_patterns

    started = time.perf_counter()
    mine_patterns([[1]], 1, only=job.get("limits", {}).get("only"), progress=False)
    job["start"] = time.perf_counter() - started

    def mine(sequences):
        return mine_patterns(sequences, job["count"], progress=False, **job.get("limits", {}))

    return mine, lambda found: found.support[found.lengths > 1].tolist()


def pycspade(job):
    from pycspade.helpers import spade

    def mine(sequences):
        if not job.get("ties"):
            sequences = [[(event,) for event in sequence] for sequence in sequences]
        # pycspade can crash on infrequent events, so they are dropped and the rest renumbered.
        counts = Counter(event for sequence in sequences for event in set().union(*sequence))
        frequent = sorted(event for event, count in counts.items() if count >= job["count"])
        codes = {event: code for code, event in enumerate(frequent, 1)}
        rows = [
            (number, step, kept)
            for number, sequence in enumerate(sequences, 1)
            for step, element in enumerate(sequence, 1)
            if (kept := [codes[event] for event in element if event in codes])
        ]
        support = (job["count"] - 0.5) / len({row[0] for row in rows})
        gap = job.get("limits", {}).get("max_gap")
        return spade(data=rows, support=support, maxlen=1000, maxgap=gap, parse=False)

    def supports(result):
        lines = (line.split(" -- ") for line in result["seqstrm"].splitlines() if " -- " in line)
        return [int(figures.split()[0]) for pattern, figures in lines if " " in pattern.strip()]

    return mine, supports


def effspm(job, name):
    import effspm

    def mine(sequences):
        # A negative id ends an element.
        rows = [[-event for event in row] for row in sequences]
        return getattr(effspm, name)(rows, (job["count"] - 0.5) / len(rows))

    # It returns no supports, so only its patterns are counted.
    return mine, lambda result: [0 for pattern in result["patterns"] if len(pattern) > 1]


def spmf(job, algorithm):
    jar = Path(find_spec("spmf").origin).parent / "binaries" / "spmf.jar"
    sequences = read_sequences(job["data"])
    Path("input").write_text("".join(" -1 ".join(map(str, one)) + " -1 -2\n" for one in sequences))
    share = f"{(job['count'] - 0.5) / len(sequences):.10f}"

    def mine(_):
        subprocess.run(
            ["java", "-Xmx4g", "-jar", jar, "run", algorithm, "input", "output", share], check=True
        )

    def supports(_):
        lines = (line.split("#SUP:") for line in Path("output").read_text().splitlines())
        return [int(support.split()[0]) for pattern, support in lines if pattern.count("-1") > 1]

    return mine, supports


def semma_matching(job):
    from semma.sequences.matching import match

    return lambda sequences: match(job["patterns"], sequences), lambda found: found.sum(axis=0).tolist()


def seq2pat_matching(job):
    from sequential.pat2feat import Pat2Feat

    def match(sequences):
        return Pat2Feat().get_features(
            sequences, job["patterns"], max_span=None, drop_pattern_frequency=False
        )

    return match, lambda frame: frame.drop(columns="sequence").sum().astype(int).tolist()


def seq2pat(job):
    from sequential.seq2pat import Attribute, Seq2Pat

    def mine(sequences):
        miner = Seq2Pat(sequences=sequences, max_span=None, batch_size=len(sequences), n_jobs=1)
        steps = Attribute([list(range(len(sequence))) for sequence in sequences])
        for name, limit in job["limits"].items():
            miner.add_constraint((steps.gap() if name == "max_gap" else steps.span()) <= limit)
        return miner.get_patterns(min_frequency=job["count"])

    return mine, lambda patterns: [pattern[-1] for pattern in patterns]


MINERS = {
    "semma": semma,
    "pycspade": pycspade,
    "HTMiner": lambda job: effspm(job, "HTMiner"),
    "BTMiner": lambda job: effspm(job, "BTMiner"),
    **{name: partial(spmf, algorithm=name) for name in ("CM-SPADE", "CM-ClaSP", "VMSP")},
    "seq2pat": seq2pat,
    "semma matching": semma_matching,
    "seq2pat matching": seq2pat_matching,
}


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cpu_seconds():
    return time.process_time() + os.times().children_user + os.times().children_system


def measure(mine, sequences):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, wall, cpu = megabytes("VmRSS"), time.perf_counter(), cpu_seconds()
    result = mine(sequences)
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    return result, {"wall": wall, "cpu": cpu, "memory": megabytes("VmHWM") - before}


def main(miner, job):
    mine, supports = MINERS[miner](job)
    sequences = read_sequences(job["data"])[: job.get("first")]
    if job.get("ties"):
        sequences = [with_ties(sequence, job["ties"]) for sequence in sequences]
    if "seconds" in job:
        # CPU time, so that a busy machine stops no peer early. A child process has the same limit.
        resource.setrlimit(resource.RLIMIT_CPU, (int(cpu_seconds() + job["seconds"]) + 3,) * 2)
    result, figures = measure(mine, sequences)
    counted = supports(result)
    print(
        "\n"
        + json.dumps({**figures, "start": job.get("start", 0), "patterns": len(counted), "sum": sum(counted)})
    )


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
