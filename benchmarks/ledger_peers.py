"""Makes a ledger's inputs with a peer, in its own environment, and prints their number and cost as JSON.

python benchmarks/ledger_peers.py featuretools|getml FOLDER

FOLDER holds cases.parquet (customer, as_of, y) and rows.parquet (customer, time, and the values).
"""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import psutil


def cpu_seconds():
    """Of this process and of getML's engine."""
    own = psutil.Process()
    engines = [each for each in psutil.process_iter(["name"]) if "engine" in each.info["name"]]
    return sum(sum(each.cpu_times()[:2]) for each in [own, *engines])


def peak_gigabytes():
    engines = [each.pid for each in psutil.process_iter(["name"]) if "engine" in each.info["name"]]
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in ["self", *engines]]
    return sum(int(text.split("VmHWM:")[1].split()[0]) for text in statuses if "VmHWM:" in text) / 2**20


def with_featuretools(cases, rows, folder):
    import featuretools

    warnings.simplefilter("ignore")

    entities = featuretools.EntitySet()
    entities.add_dataframe(
        pd.DataFrame({"customer": cases["customer"].unique()}), "customers", index="customer"
    )
    entities.add_dataframe(rows, "rows", index="row", make_index=True, time_index="time")
    entities.add_relationship("customers", "customer", "rows", "customer")
    cutoffs = cases[["customer", "as_of"]].drop_duplicates().rename(columns={"as_of": "time"})
    return lambda: featuretools.dfs(
        entityset=entities, target_dataframe_name="customers", cutoff_time=cutoffs
    )[0]


def with_getml(cases, rows, folder):
    import getml

    getml.engine.launch(
        launch_browser=False, allow_push_notifications=False, home_directory=str(folder), quiet=True
    )
    getml.engine.set_project("ledgers")
    texts = list(rows.select_dtypes(exclude=["number", "datetime"]))
    numbers = [name for name in rows.select_dtypes("number") if name != "customer"]
    roles = {"join_key": ["customer"], "time_stamp": ["as_of"], "target": ["y"]}
    population = getml.DataFrame.from_pandas(cases, "cases", roles)
    roles = {"join_key": ["customer"], "time_stamp": ["time"], "numerical": numbers, "categorical": texts}
    peripheral = getml.DataFrame.from_pandas(rows, "rows", roles)
    model = getml.data.DataModel(population.to_placeholder("cases"))
    model.add(getml.data.to_placeholder(rows=peripheral))
    model.population.join(model.rows, on="customer", time_stamps=("as_of", "time"))
    learner = getml.feature_learning.FastProp(loss_function="CrossEntropyLoss")
    pipeline = getml.Pipeline(data_model=model, feature_learners=[learner])
    return lambda: pipeline.fit(population, {"rows": peripheral}, check=False).transform(
        population, {"rows": peripheral}
    )


if __name__ == "__main__":
    peer, folder = sys.argv[1], Path(sys.argv[2])
    frames = (pd.read_parquet(folder / f"{name}.parquet") for name in ("cases", "rows"))
    job = {"featuretools": with_featuretools, "getml": with_getml}[peer](*frames, folder)
    wall, cpu = time.perf_counter(), cpu_seconds()
    inputs = job().shape[1]
    figures = {
        "inputs": inputs,
        "s": time.perf_counter() - wall,
        "CPU s": cpu_seconds() - cpu,
        "GB": peak_gigabytes(),
    }
    if peer == "getml":
        sys.modules["getml"].engine.shutdown()
    print("\n" + json.dumps(figures))
