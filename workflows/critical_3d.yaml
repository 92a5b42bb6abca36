# Where is the cubic lattice's critical point, and what are its exponents?
# Expect: Tc = 4.51152, ν = 0.630, γ/ν = 1.964, β/ν = 0.518.
# Takes about 30 s on two cores.
description: Finite-size scaling of the cubic lattice
study: equilibrium
model: {lattice: cubic}
grid:
  L: [4, 6, 8, 12, 16, 24]
  temperature: 4.48..4.54/4
sweeps: 3e5  # single flips, 512 at a time, beat cluster moves at these sizes
tallies:
  histogram: {least_sites: 1, bins: 64, cells: 64}
  correlation: {}
