import gc
import os
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import volseg
from volseg import VolsegError
from volseg.io.outputs import save_scan
from volseg.workspace.choosing import open_workspace


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def workspace_on(client):
    return open_workspace(np.zeros((9, 9, 9), "u1"), scheduler=client)


def test_the_command_uses_the_scheduler(cluster, client, command, expected):
    save_scan(expected.volume, "a.ome.zarr")
    before = cluster.scheduler.n_tasks
    process = command("segment", "a.ome.zarr", "-o", "b.ome.zarr", "--scheduler", cluster.scheduler_address)
    assert process.communicate()[1].endswith("Wrote b.ome.zarr\n")
    assert cluster.scheduler.n_tasks > before + 50
    assert np.array_equal(volseg.load_labels("b.ome.zarr").labels, expected.labels)
    assert sorted(path.name for path in Path().iterdir()) == ["a.ome.zarr", "b.ome.zarr"]


def test_a_persisted_dask_array_uses_the_current_client(client, scan, expected):
    result = volseg.segment(da.from_array(scan, 70).persist())
    assert isinstance(result.labels, da.Array)
    assert np.array_equal(result.labels.compute(), expected.labels)


def test_bones_are_the_same(client):
    on_cluster, held = volseg.segment("sample:knee", scheduler=client), volseg.segment("sample:knee")
    assert np.array_equal(on_cluster.labels.compute(), held.labels)
    assert np.array_equal(on_cluster.context.compute(), held.context)
    assert repr((on_cluster.table(), on_cluster.summary())) == repr((held.table(), held.summary()))


def test_killing_workers_changes_nothing(cluster, client, scan, expected):
    victims = dict(zip(("Climbing", "Writing level 0"), (w.pid for w in cluster.workers.values()), strict=True))

    def kill(stage, done, total):
        if stage in victims:
            psutil.Process(victims.pop(stage)).kill()

    volseg.segment(scan, scheduler=client, progress=kill).save("a.ome.zarr")
    assert not victims
    assert np.array_equal(volseg.load_labels("a.ome.zarr").labels, expected.labels)


def test_an_interrupted_run_stops_the_workers_and_leaves_nothing(client, scan):
    def interrupt(stage, done, total):
        if stage == "Writing level 0":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        volseg.segment(scan, scheduler=client, progress=interrupt).save("a.ome.zarr")
    assert not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values())
    gc.collect()
    assert not list(Path().iterdir())


def test_a_large_argument_goes_once_and_small_tasks_go_in_batches(cluster, client):
    field, before = np.arange(3_000_000), cluster.scheduler.n_tasks
    copies = workspace_on(client).map("Looking", lambda k: (int(field[k]), os.getpid(), id(field)), range(1000))
    assert [value for value, *_ in copies] == list(range(1000))
    assert len({copy[1:] for copy in copies}) <= 2
    assert cluster.scheduler.n_tasks - before < 100


def test_a_worker_that_cannot_see_the_scratch_folder_is_named(client, scan):
    client.run(lambda: (setattr(os, "kept", os.access), setattr(os, "access", lambda *_: False)))
    try:
        with pytest.raises(VolsegError, match="name a shared folder with --scratch"):
            volseg.segment(scan, scheduler=client)
    finally:
        client.run(lambda: setattr(os, "access", os.kept))


def test_a_bad_address_is_one_line(scan):
    with pytest.raises(VolsegError, match="cannot use the scheduler at nonsense://"):
        volseg.segment(scan, scheduler="nonsense://127.0.0.1:0")


def test_a_scheduler_that_goes_away_is_one_line(cluster, client, command, expected):
    save_scan(expected.volume, "a.nii")
    process = command("segment", "a.nii", "-o", "b.ome.zarr", "--scheduler", cluster.scheduler_address)
    before = cluster.scheduler.n_tasks
    while cluster.scheduler.n_tasks < before + 10 and process.poll() is None:
        time.sleep(0.01)
    cluster.close()  # so this test stands last
    message = process.communicate(timeout=120)[1]
    assert message.splitlines()[-1].startswith("Error: the cluster went away")
    assert "Traceback" not in message
    assert [path.name for path in Path().iterdir()] == ["a.nii"]
