"""The cubic ±J glass with tempering, on one core. Both programs run 8 replicas on the same ladder,
propose swaps every 8 sweeps, and measure energies and overlaps. Ours is the whole of
`spinsweep run spin_glass`, from the start of Python to the summary; peapods is timed inside
`sample` alone. The last row is the built-in workflow for a tenth of its realisations."""

import numpy as np

from benchmarks.harness import BenchmarkRow, run_command, run_peer


def _measure_rate(size: int, ladder: np.ndarray, couplings: str, visits: float) -> float:
    settings = (
        "spin_glass",
        f"model.disorder={couplings}",
        f"grid.L=[{size}]",
        f"grid.temperature={ladder.tolist()}",
        "grid.realization=0..3/4",
        "burn_in=0",
    )
    with run_command(*settings, "sweeps=8"):  # compiles
        pass
    with run_command(*settings, f"sweeps={int(visits / (4 * size**3 * len(ladder) * 8))}") as run:
        return float(run.summary.attempts.sum()) / run.seconds / 1e9


def rows() -> list[BenchmarkRow]:
    results = []
    for name, couplings, size, temperature_count, visits, target in [
        ("±J", "bimodal", 8, 16, 1e11, "100×"),
        ("±J", "bimodal", 16, 24, 1e11, "100×"),
        ("±J", "bimodal", 4, 8, 3e10, ""),
        ("Gaussian", "gaussian", 8, 16, 1e10, ""),
    ]:
        ladder = np.geomspace(1.0, 1.8, temperature_count).round(4)
        label = f"{name} glass, L={size}, {temperature_count} temperatures"
        rate = _measure_rate(size, ladder, couplings, visits)
        peer_rate = run_peer("glass_rate", size, ladder.tolist(), couplings)
        results.append(BenchmarkRow(label, "visits/ns", rate, "peapods", peer_rate, target))
    with run_command("spin_glass", "grid.realization=0..249/250", workers=2) as run:
        results.append(BenchmarkRow("`spin_glass`, 250 realisations, two cores", "s", run.seconds))
    return results
