"""Site visits per nanosecond at Tc, on one core. Ours are all the `attempts` of one
`spinsweep run` over its whole time, start-up, measurement and storage included. mcising's are bare
sweeps, of its nearest periodic lattice. Targets are for AVX-512, and half as high without it."""

from collections.abc import Iterator

from benchmarks.harness import (
    CRITICAL_TEMPERATURES,
    HAS_AVX512,
    BenchmarkRow,
    run_command,
    run_peer,
)

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}


def _measure_row(
    lattice: str,
    size: int,
    performance_target: str,
    field: float = 0.0,
    *overrides: str,
    temperature: float = 0.0,
    instruction_set: str = "",
    duration: float = 15,
) -> BenchmarkRow:
    temperature = temperature or CRITICAL_TEMPERATURES[lattice]
    point = [f"model.lattice={lattice}", f"grid.L={size}", f"grid.field={field}", *overrides]
    point += [f"grid.temperature={temperature}", "burn_in=0"]
    environment = AVX2 if instruction_set else {}
    with run_command(*point, "sweeps=1", **environment) as warm_up:
        visits = warm_up.summary.attempts.item()
    nearest = "square" if lattice == "kagome" else lattice
    peer_rate = run_peer("metropolis_rate", nearest, min(size, 1024), temperature, field)
    expected_ratio = min(200, 5 * size) if HAS_AVX512 and not instruction_set else 40
    sweep_count = round(duration * expected_ratio * peer_rate * 1e9 / visits)
    with run_command(*point, f"sweeps={sweep_count}", **environment) as run:
        rate = run.summary.attempts.item() / run.seconds / 1e9
    notes = (
        [f"h={field}"] * bool(field)
        + [f"T={temperature}"] * (temperature < 1)
        + [*overrides, instruction_set]
    )
    label = ", ".join(filter(None, [f"{lattice} L={size}", *notes, f"{run.seconds:.0f} s"]))
    return BenchmarkRow(label, "/ns", rate, "mcising", peer_rate, performance_target)


def rows() -> Iterator[BenchmarkRow]:
    yield _measure_row("square", 32, "80×")
    for size in (64, 256, 1024):
        yield _measure_row("square", size, "130×, aim 250×", duration=30)
    for size in (16, 64):
        yield _measure_row("cubic", size, "130×")
    for size in (32, 1024):
        yield _measure_row("square", size, "60×", 0.01)
    yield _measure_row("cubic", 16, "40×", 0.01)
    for size in (8, 20, 33, 101):
        yield _measure_row("square", size, "30×")
    yield _measure_row("square", 4096, "30×")
    yield _measure_row("square", 50, "30×", 0.0, "model.boundary=open")
    yield _measure_row("square", 8, "30×", 0.0, "model.boundary=open")
    yield _measure_row("triangular", 8, "30×", 0.0, "model.boundary=open")
    yield _measure_row("cubic", 4, "30×", 0.0, "model.boundary=open")
    for lattice, performance_target in (
        ("triangular", "50×"),
        ("honeycomb", "50×"),
        ("kagome", "30×"),
    ):
        yield _measure_row(lattice, 64, performance_target)
    yield _measure_row("square", 64, "30×", temperature=0.3)
    yield _measure_row("square", 64, "30×", 5.0)
    if HAS_AVX512:
        yield _measure_row("square", 64, "65×", instruction_set="AVX2")
    with run_command(
        "grid.L=4096", "grid.field=0", "grid.temperature=2.3", "sweeps=100", "burn_in=0"
    ) as run:
        yield BenchmarkRow("square L=4096: peak memory", "MB", run.peak_megabytes, target="< 1000")
