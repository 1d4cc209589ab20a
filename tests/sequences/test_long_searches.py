import _thread
import sys
from concurrent.futures import CancelledError
from itertools import count

import joblib
import numpy as np
import pandas as pd
import pytest

from semma.sequences.mining import jobs, miner
from semma.sequences.mining.miner import mine_patterns

SEQUENCES = np.random.default_rng(0).integers(0, 8, (300, 30)).tolist()


def test_ctrl_c_ends_an_endless_search(monkeypatch):
    calls, run_job = [], jobs.run_job

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            _thread.interrupt_main()
        return run_job(*arguments)

    monkeypatch.setattr(jobs, "run_job", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mine_patterns(SEQUENCES, 1, min_length=31, max_patterns=10**15, n_jobs=2)


def test_a_round_that_the_cluster_cancels_is_run_again(monkeypatch):
    expected, calls, run_job = mine_patterns(SEQUENCES, 60), count(), jobs.run_job

    def cancelled_once(*arguments):
        if next(calls) == 3:
            raise CancelledError
        return run_job(*arguments)

    monkeypatch.setattr(jobs, "_FIRST_BUDGET", 0)
    monkeypatch.setattr(jobs, "run_job", cancelled_once)
    assert (mine_patterns(SEQUENCES, 60, n_jobs=2).support == expected.support).all()
    assert next(calls) > 4


def test_progress_is_shown_unless_switched_off(monkeypatch, capsys):
    monkeypatch.setattr(miner, "_QUIET_SECONDS", 0)
    mine_patterns(SEQUENCES, 300, progress=False)
    assert "Mining" not in capsys.readouterr().err
    mine_patterns(SEQUENCES, 300)
    assert "Mining" in capsys.readouterr().err


def test_dask_workers_give_the_local_result():
    distributed = pytest.importorskip("distributed")
    searches = [{"min_support": 40}, {"top": 3000, "y": np.arange(300) % 2, "max_length": 6}]
    local = [mine_patterns(SEQUENCES, **search).to_frame() for search in searches]
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        for search, expected in zip(searches, local, strict=True):
            pd.testing.assert_frame_equal(mine_patterns(SEQUENCES, **search).to_frame(), expected)
        assert all(
            client.run(
                lambda: len(sys.modules["semma.sequences.mining.traversal"].descend.signatures)
            ).values()
        )
