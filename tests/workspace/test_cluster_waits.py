"""No wait on a cluster is endless."""

import asyncio
import gc
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.core import Status

from volseg import VolsegError
from volseg.workspace import dask_cluster
from volseg.workspace.choosing import open_workspace


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(dask_cluster, "TIMEOUT", 3)
    monkeypatch.setattr(dask_cluster, "POLL", 0.5)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, silence_logs=50, **loopback) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster.scheduler_address, set_as_default=False) as client:
        yield client


def workspace_on(client, progress=None):
    return open_workspace(np.zeros((9, 9, 9), "u1"), scheduler=client, progress=progress)


def leave(cluster):
    cluster.sync(cluster.workers[0].close)


def pause(cluster):
    cluster.workers[0].memory_manager.memory_pause_fraction = False  # or it would resume itself
    cluster.sync(_paused, cluster.workers[0])


async def _paused(worker):
    worker.status = Status.paused


async def silence(**_):
    await asyncio.sleep(8)


def test_a_cluster_with_no_worker(cluster, client):
    leave(cluster)
    with pytest.raises(VolsegError, match="no running worker for 3 s, while starting"):
        workspace_on(client)


@pytest.mark.parametrize("fault", [leave, pause])
def test_the_last_worker_stops_during_a_stage(cluster, client, fault):
    workspace = workspace_on(client, lambda stage, done, total: done == 1 and fault(cluster))
    with pytest.raises(VolsegError, match="no running worker for 3 s, while working"):
        workspace.map("Working", abs, range(400))
    del workspace
    gc.collect()
    assert not list(Path().iterdir())


def test_the_last_worker_leaves_before_a_dask_array_is_copied(cluster, client):
    workspace = workspace_on(client)
    leave(cluster)
    with pytest.raises(VolsegError, match="no running worker for 3 s, while reading"):
        workspace.store(da.ones((9, 9, 9), dtype="u1"), workspace.zeros((9, 9, 9), "u1"))


def test_a_scheduler_that_stops_answering(cluster, client):
    workspace = workspace_on(client)
    cluster.scheduler.handlers["ncores_running"] = silence
    with pytest.raises(VolsegError, match="the scheduler of the cluster has not answered"):
        workspace.map("Working", abs, range(4))


def test_a_worker_that_does_not_answer(cluster, client):
    cluster.workers[0].handlers["run"] = silence
    with pytest.raises(VolsegError, match="a worker of the cluster has not answered"):
        workspace_on(client)


def test_a_long_task_is_waited_for(client):
    assert workspace_on(client).map("Working", time.sleep, [4.5]) == [None]
