"""All frequent patterns of each set, then the closed and the maximal ones, beside the fastest peer.

python benchmarks/mining.py [all] [weak] [closed] [paper] [--first-peer]

`weak` is sparse logs and ties. `paper` is paper_shape, on which pycspade needs over eight minutes.
--first-peer runs only the peer that was fastest on each set when all were run.
"""

import sys
from statistics import geometric_mean

import pandas as pd
from mining_peers import agree, fastest, run
from public_data import DATA

PEER_SECONDS = {"all": 120, "weak": 120, "closed": 20, "paper": 3600}
PEERS = ["pycspade", "HTMiner", "BTMiner"]
FASTEST = {"msnbc": "HTMiner", "bible": "HTMiner"}


def jobs(group):
    """Each job with its peers, the likely fastest first."""
    references = pd.read_csv(DATA / "mining" / "reference.csv", index_col="name")
    for name, count in references["min_count"].items():
        job = {"data": name, "count": count}
        if name == "paper_shape":
            yield from [(job, ["pycspade"])] * (group == "paper")
        elif group == "all":
            yield job, list(dict.fromkeys([FASTEST.get(name, "pycspade"), *PEERS]))
        elif group == "closed":
            yield job | {"limits": {"only": "closed"}}, ["CM-ClaSP"]
            yield job | {"limits": {"only": "maximal"}}, ["VMSP"]
    if group == "weak":
        yield {"data": "sparse_clicks", "count": 100}, PEERS[1:] + PEERS[:1]
        yield {"data": "sparse_topics", "count": 50}, PEERS[1:] + PEERS[:1]
        yield {"data": "sign", "count": 30, "ties": 3}, ["pycspade"]
        yield {"data": "bible", "count": 200, "ties": 3}, ["pycspade"]


def compare(job, peers, seconds):
    peers = peers[:1] if "--first-peer" in sys.argv else peers
    ours, theirs = run("semma", **job), fastest(peers, seconds, **job)
    kind = "ties" if "ties" in job else job.get("limits", {}).get("only", "")
    row = {
        "set": f"{job['data']} {kind}",
        **{name: ours[name] for name in ("patterns", "wall", "cpu", "start", "memory")},
    }
    if theirs:
        row |= {
            "peer": theirs["miner"],
            **{f"peer {name}": theirs[name] for name in ("patterns", "wall", "cpu")},
        }
        row |= {
            "same": agree(ours, theirs),
            **{f"{name} ratio": theirs[name] / ours[name] for name in ("wall", "cpu")},
        }
        row["with start"] = theirs["wall"] / (ours["wall"] + ours["start"])
    print(row, file=sys.stderr)
    return row


if __name__ == "__main__":
    for data in ("sign", "bms1"):  # compiles the kernels for narrow and wide columns, if need be
        run("semma", data=data, count=500, limits={"only": "closed"})
    for group in [word for word in sys.argv[1:] if word in PEER_SECONDS] or ["all", "weak", "closed"]:
        table = pd.DataFrame([compare(*job, PEER_SECONDS[group]) for job in jobs(group)])
        print(table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))
        for ratio in table.filter(regex="ratio|with start"):
            print(f"Geometric mean of {ratio}: {geometric_mean(table[ratio].dropna()):.1f}", flush=True)
