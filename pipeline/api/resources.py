"""Whether a planned run fits in this process's memory."""

from collections.abc import Sequence
from typing import NamedTuple

lazy import psutil

from pipeline.api.memory_estimate import estimate_memory
from pipeline.core.errors import InputError
from pipeline.core.study import Study
from pipeline.execution.clusters import LocalClusterSettings
from pipeline.execution.memory_limits import list_memory_limits
from pipeline.execution.task import WorkItem

#: Shared libraries, thread stacks and malloc arenas take address space, but little memory.
_ADDRESS_SPACE_BYTES, _THREAD_ADDRESS_SPACE_BYTES = 300e6, 72e6


class MemoryEstimate(NamedTuple):
    """In bytes."""

    baseline_bytes: float  #: after planning: the libraries, the input and the models
    added_bytes: float  #: at the peak
    single_thread_bytes: float
    thread_count: int  #: that sample in this process

    @property
    def total_bytes(self) -> float:
        return self.baseline_bytes + self.added_bytes


def estimate_run_memory(
    study: Study, items: Sequence[WorkItem], has_client: bool
) -> MemoryEstimate:
    is_local = isinstance(study.cluster, LocalClusterSettings) and not has_client
    thread_count = study.cluster.count_threads() if is_local else 0
    return MemoryEstimate(
        psutil.Process().memory_info().rss,
        estimate_memory(study, items, thread_count),
        estimate_memory(study, items, min(thread_count, 1)),
        thread_count,
    )


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def check_memory(estimate: MemoryEstimate) -> None:
    """Raises `InputError` if the estimate exceeds a limit."""
    for limit in list_memory_limits():
        used = limit.used_bytes + limit.counts_address_space * (
            _ADDRESS_SPACE_BYTES + _THREAD_ADDRESS_SPACE_BYTES * estimate.thread_count
        )
        if used + estimate.added_bytes > limit.total_bytes:
            remedy = "raise the limit or run a smaller study"
            if used + estimate.single_thread_bytes <= limit.total_bytes:
                remedy = f"set cluster.workers below {estimate.thread_count}"
            raise InputError(
                f"this run needs about {format_bytes(used + estimate.added_bytes)} of memory, but "
                f"{limit.name} is {format_bytes(limit.total_bytes)}; {remedy}"
            )
