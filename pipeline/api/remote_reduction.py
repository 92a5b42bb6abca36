"""Reduction on the workers that sampled a study, where that is faster than on this machine."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import xarray as xr

from pipeline.core.samples import Chunk, DatasetBuilder, Samples, reduce_chunk
from pipeline.core.study import Study
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.remote_map import count_worker_processes, map_on_workers

#: The batches go to the workers through the driver's connection.
_BYTES_PER_SECOND = 100e6
_SETUP_SECONDS = 2.0
#: Reduced here to measure the cost. The first also imports modules.
_TIMED_CHUNK_COUNT = 2


class RemotelyReducedSamples(Samples[Study]):
    """Reduces at once, so that the workers can be released before the stages run."""

    def __init__(self, samples: Samples[Study], connection: ClusterConnection) -> None:
        super().__init__(samples.study, samples.store)
        self._pool = connection
        self._summary = super().reduce_grid()

    def reduce_grid(self) -> xr.Dataset:
        return self._summary.copy()

    def _reduce_chunks(self, chunks: Sequence[Chunk]) -> Iterator[DatasetBuilder]:
        point_seconds = 0.0
        for chunk in chunks[:_TIMED_CHUNK_COUNT]:
            start_time = time.monotonic()
            rows = reduce_chunk(self.study, chunk)
            point_seconds = (time.monotonic() - start_time) / len(chunk.points)
            yield rows
        chunks = chunks[_TIMED_CHUNK_COUNT:]
        seconds = {index: point_seconds * len(chunk.points) for index, chunk in enumerate(chunks)}
        results = {}
        if chunks and self._is_remote_faster(chunks, sum(seconds.values())):
            results = map_on_workers(
                partial(reduce_chunk, self.study),
                lambda index: chunks[index]._replace(store=chunks[index].store.embed_batches()),
                seconds,
                self._pool,
            )
        missing = [chunk for index, chunk in enumerate(chunks) if index not in results]
        local_results = super()._reduce_chunks(missing)
        for index in seconds:
            yield results.pop(index) if index in results else next(local_results)

    def _is_remote_faster(self, chunks: Sequence[Chunk], seconds: float) -> bool:
        if not (process_count := min(count_worker_processes(self._pool), len(chunks))):
            return False
        byte_count = sum(chunk.store.count_bytes() for chunk in chunks)
        remote_seconds = _SETUP_SECONDS + seconds / process_count + byte_count / _BYTES_PER_SECOND
        return remote_seconds < seconds / self.count_local_cores()
