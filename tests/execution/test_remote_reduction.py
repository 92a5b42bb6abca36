"""Reduction on the workers of a real cluster."""

from functools import partial

from execution.support import SMALL, to_bytes

import pipeline
from pipeline.api import remote_reduction
from pipeline.core import samples as samples_module
from pipeline.execution import remote_map
from pipeline.execution.clusters import ClusterConnection, RemoteClusterSettings


def test_workers_reduce_to_the_same_bits_and_the_driver_covers_for_them(
    study, scheduler, worker, tmp_path, monkeypatch
):
    workers, directory, remote_counts = [worker(), worker()], tmp_path / "study", []
    for size in range(3, 7):  # a batch for each
        study(SMALL | {"grid.L": size}, output=directory)
    settings = SMALL | {"grid.L": [3, 4, 5, 6, 7], "report": False}

    def map_and_drop_a_result(function, load_argument, item_seconds, pool):
        def load_and_hide_files(index):
            chunk = load_argument(index)
            chunk.store.directory = tmp_path / "not shared"
            return chunk

        results = remote_map.map_on_workers(function, load_and_hide_files, item_seconds, pool)
        remote_counts.append(len(results))
        del results[1]
        return results

    monkeypatch.setattr(samples_module, "_MIN_CHUNK_POINTS", 1)
    monkeypatch.setattr(samples_module, "CPU_COUNT", 1)
    monkeypatch.setattr(remote_reduction, "_SETUP_SECONDS", -1e3)
    monkeypatch.setattr(remote_reduction, "map_on_workers", map_and_drop_a_result)
    with RemoteClusterSettings(
        name="remote", workers=None, address=scheduler
    ).open_client() as client:
        client.wait_for_workers(2)
        summary = pipeline.run("phase_diagram", settings, directory, client=client)
        assert remote_counts[0] >= 3
        assert to_bytes(summary) == to_bytes(study(settings))

        parse = partial(remote_map.map_on_workers, int, ["1", "x"].__getitem__, {0: 1.0, 1: 1.0})
        assert parse(ClusterConnection(client)) == {0: 1}
        for process in workers:
            process.kill()
        monkeypatch.setattr(remote_map, "_WORKER_TIMEOUT_SECONDS", 0.5)
        assert parse(ClusterConnection(client)) == {}
