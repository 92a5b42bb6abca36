"""What the commands print."""

from rich.console import Console

from pipeline.reporting.commands import CommandItem
lazy from pipeline.api.reporting import Results

# Users' text must not be read as markup.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def format_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def print_results(results: Results) -> None:
    for item in results.summary_items:
        if isinstance(item, CommandItem):
            item = item.resolve_paths(results.directory)
        label, value, passed = item
        console.print(
            f"{label}: {value}", style={True: "green", False: "bold red", None: None}[passed]
        )
    console.print(f"Results: {results.directory} (summary.zarr, summary.csv)")
    if results.has_report:
        console.print(f"Report: {results.directory / 'report.html'}")
