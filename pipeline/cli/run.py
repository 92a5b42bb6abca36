"""`spinsweep run`"""

import math
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from pipeline.api.completion import format_count
from pipeline.api.config_sources import DEFAULT_WORKFLOW
from pipeline.api.loading import format_config
from pipeline.api.memory_estimate import estimate_memory
from pipeline.api.resources import check_memory, estimate_run_memory, format_bytes
from pipeline.api.running import RunPlan, execute_plan, plan_run, raise_if_failed
from pipeline.cli.display import console, format_duration, print_results
from pipeline.cli.progress import show_progress
from pipeline.core.errors import InputError
from pipeline.execution.shards import Shard
from pipeline.execution.work_queue import estimate_time_bounds


def main(arguments: Namespace) -> None:
    sources = [argument for argument in arguments.extra_arguments if not _is_override(argument)]
    if len(sources) > 1:
        raise InputError(f"{sources[1]}: expected key=value; quote a list that has spaces in it")
    overrides = [argument for argument in arguments.extra_arguments if argument not in sources]
    workflow = sources[0] if sources else DEFAULT_WORKFLOW
    shard = None if arguments.shard is None else Shard.parse(arguments.shard)
    plan = plan_run(
        workflow,
        overrides,
        arguments.output,
        arguments.input,
        arguments.mask,
        shard,
        arguments.plugin,
    )
    data = plan.samples.study.data
    lines = [*(data.description.splitlines() if data else ()), _describe_workload(plan)]
    if arguments.dry_run:
        print(format_config(plan.samples.study))
        lines += _describe_memory(plan)
        print(*(f"# {line}" for line in lines), sep="\n")
        return
    console.print(*lines, sep="\n")
    with show_progress() as observer:
        results, failures = execute_plan(plan, None, observer)
    if results:
        print_results(results)
    raise_if_failed(failures)
    if shard:
        console.print(f"Shard {shard} is stored in {plan.directory.path}")
        console.print("To join the shards: spinsweep merge DIR [DIR ...] --output DIR")


def _describe_memory(plan: RunPlan) -> Iterator[str]:
    study, items = plan.samples.study, plan.items
    estimate = estimate_run_memory(study, items, has_client=False)
    total = f"Memory: about {format_bytes(estimate.total_bytes)}"
    if estimate.thread_count:
        yield f"{total} with {format_count(estimate.thread_count, 'thread')}"
    else:
        worker_bytes = estimate.baseline_bytes + estimate_memory(study, items, 1)
        yield f"{total} here, and {format_bytes(worker_bytes)} for each thread of a worker"
    try:
        check_memory(estimate)
    except InputError as error:  # a dry run is often for another machine
        yield f"On this machine, {error}"


def _is_override(argument: str) -> bool:
    is_file = argument.endswith((".yaml", ".yml")) and Path(argument).is_file()
    return (argument.startswith("~") and "/" not in argument) or ("=" in argument and not is_file)


def _describe_workload(plan: RunPlan) -> str:
    study, grid, items = plan.samples.study, plan.samples.grid, plan.items
    points = f"{study.workflow}: {format_count(grid.size, 'point')}"
    if plan.shard_groups is not None:
        groups = format_count(len(plan.shard_groups), "replica group")
        points += f"; shard {plan.shard} has {groups}"
    if not items:
        return f"{points}, all stored"
    points_per_key = math.prod(len(grid.axes[axis]) for axis in grid.joint_axes)
    remaining_count = (
        len(items) if plan.shard else len({item.group_id.key for item in items}) * points_per_key
    )
    bounds = estimate_time_bounds(items, study.cluster.count_threads())
    low, high, capped = map(format_duration, bounds)
    duration = f"up to {high} of sampling" if low == high else f"{low} to {high} of sampling"
    if bounds[2] > 2 * bounds[1] and capped != high:
        duration += f", or up to {capped} if every point runs to its cap"
    return f"{points}, {remaining_count:,} to run, {duration}"
