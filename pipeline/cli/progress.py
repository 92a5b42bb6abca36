"""A bar on a terminal, and a periodic line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.progress import BarColumn, Progress, TaskProgressColumn

from pipeline.api.completion import format_count
from pipeline.cli.display import console, format_duration
from pipeline.execution.clusters import ClusterConnection
from pipeline.execution.driver import Observer, ProgressEstimate

_FIRST_LOG_SECONDS, _LOG_INTERVAL_SECONDS = 15.0, 60.0


def _format_remaining_time(estimate: ProgressEstimate) -> str:
    if not estimate.thread_count:
        return "no workers yet"
    threads = format_count(estimate.thread_count, "thread")
    if not estimate.is_measured:
        return f"measuring the speed on {threads}"
    return f"roughly {format_duration(estimate.remaining_seconds)} left on {threads}"


class _LogObserver(Observer):
    def __init__(self) -> None:
        self._next_log_time = time.monotonic() + _FIRST_LOG_SECONDS

    def report_message(self, text: str) -> None:
        console.print(text, style="yellow")

    def report_connection(self, connection: ClusterConnection) -> None:
        if address := connection.get_dashboard_url():
            console.print(f"Dashboard: {address}")

    def report_progress(self, estimate: ProgressEstimate) -> None:
        if estimate.is_measured and time.monotonic() > self._next_log_time:
            self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
            console.print(f"Sampling: {estimate.fraction:.0%}, {_format_remaining_time(estimate)}")


class _ProgressBarObserver(_LogObserver):
    def __init__(self) -> None:
        columns = "{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}"
        self.bar = Progress(*columns, console=console, transient=True, refresh_per_second=4)
        self._task_id = self.bar.add_task("Starting", total=None, left="")

    def report_progress(self, estimate: ProgressEstimate) -> None:
        activity, left = (
            ("Sampling", _format_remaining_time(estimate))
            if estimate.remaining_work
            else ("Reducing", "")
        )
        self.bar.update(
            self._task_id, description=activity, completed=estimate.fraction, total=1, left=left
        )


@contextmanager
def show_progress() -> Iterator[Observer]:
    if console.is_terminal:
        observer = _ProgressBarObserver()
        with observer.bar:
            yield observer
    else:
        yield _LogObserver()
