"""The memory that a study's sampling and reduction add to the process, before any has run.

The coefficients are measured: `python -m benchmarks memory` compares them with real peaks.
"""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Sequence

from pipeline.core.study import Study
from pipeline.execution.task import WorkItem
from pipeline.storage.record_store import CACHE_BYTES

#: Dask, Zarr and the kernels; and Matplotlib.
_LIBRARY_BYTES, _REPORT_BYTES = 100e6, 80e6
#: A point's entries in the index, the summary and the CSV text; and a record without its state.
_POINT_BYTES, _MIN_RECORD_BYTES = 4e3, 30e3
#: No array's size depends on these axes.
_SIZE_INDEPENDENT_AXES = "temperature", "field", "realization", "repeat", "seed"


def estimate_memory(study: Study, items: Sequence[WorkItem], thread_count: int) -> float:
    """Bytes at the peak, with `thread_count` threads of this process on the largest `items`."""
    size_axes = [axis for axis in study.axes if axis not in _SIZE_INDEPENDENT_AXES]
    job_counts = Counter(tuple(item.point[axis] for axis in size_axes) for item in items)
    footprints = [
        (study.select_point(dict(zip(size_axes, values, strict=True))).estimate_footprint(), count)
        for values, count in job_counts.items()
    ] or [(study.estimate_footprint(), 0)]
    running = itertools.chain.from_iterable(
        [footprint.working_bytes] * min(count, thread_count) for footprint, count in footprints
    )
    stored = sum(
        (footprint.record_bytes + _MIN_RECORD_BYTES) * count for footprint, count in footprints
    )
    point_bytes = _POINT_BYTES + max(footprint.summary_bytes for footprint, _ in footprints)
    return (
        _LIBRARY_BYTES
        + _REPORT_BYTES * study.report
        + max(sum(heapq.nlargest(thread_count, running)), min(stored, CACHE_BYTES))
        + point_bytes * math.prod(map(len, study.axes.values()))
    )
