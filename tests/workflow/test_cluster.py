"""A real Dask scheduler and worker processes on loopback."""

import socket
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import semma
from semma.demo import simulate
from semma.parallel import on_cluster
from studies import customers, run_here, write_study


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "ERROR"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.fixture(scope="module")
def log():
    return semma.EventLog.from_frame(simulate(3000)["events"], id="customer", time="date", event="event")


@pytest.mark.slow
def test_a_study_and_its_scoring_equal_the_local_ones(client, tmp_path):
    frame = customers(3000)
    frame.assign(event=np.where(frame["load"] > 1, "REMINDER", "LOGIN"), time=1).to_csv(tmp_path / "log.csv")
    settings = (
        "target: late\nignore: [spend]\nevents: {path: ../log.csv, id: customer, time: time, event: event}\n"
    )
    here, _ = run_here(write_study(tmp_path / "here", frame, settings))
    before = tasks_done(client)
    there, _ = run_here(
        write_study(tmp_path / "there", frame, f"{settings}dask: {client.scheduler.address}\n")
    )
    assert (fitted := tasks_done(client)) > before
    assert (there.model / "model.json").read_bytes() == (here.model / "model.json").read_bytes()

    frame.to_parquet(tmp_path / "parts", partition_cols=["region"])
    local, spread = (semma.score(run, table=tmp_path / "parts", batch_size=1000) for run in (here, there))
    assert tasks_done(client) >= fitted + 3
    pd.testing.assert_frame_equal(spread.drop(columns="run"), local.drop(columns="run"), check_exact=True)


@pytest.mark.slow
def test_mining_equals_the_local_result(client, log):
    before = tasks_done(client)
    with on_cluster(client.scheduler.address):
        spread = semma.mine_patterns(log, 0.02).to_frame()
    assert tasks_done(client) > before
    pd.testing.assert_frame_equal(spread, semma.mine_patterns(log, 0.02).to_frame())


@pytest.mark.slow
def test_a_worker_killed_during_a_fit_costs_only_time(client):
    frame = customers(2000)
    X, y = frame[["load", "noise", "region"]], frame["spend"]
    victim = next(iter(client.cluster.workers.values()))
    address, killed = victim.worker_address, threading.Event()

    def kill_once_busy():
        while not client.processing()[address]:
            time.sleep(0.002)
        victim.process.process._process.kill()
        killed.set()

    threading.Thread(target=kill_once_busy, daemon=True).start()
    with on_cluster(client.scheduler.address):
        spread = semma.EnsembleRegressor(["boosting", "forest"]).fit(X, y)
    assert killed.is_set()
    assert address not in client.nthreads()
    assert np.array_equal(
        spread.predict(X), semma.EnsembleRegressor(["boosting", "forest"]).fit(X, y).predict(X)
    )


def test_an_unreachable_scheduler_gets_a_message(monkeypatch):
    monkeypatch.setattr(semma.parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(semma.InputError, match=f"no scheduler answers at {address}"), on_cluster(address):
            pass
