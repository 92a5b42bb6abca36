# Where is the square lattice's critical point, and what are its exponents?
# Expect: Tc = 2.269185, ν = 1, γ/ν = 7/4, β/ν = 1/8, and ξ/L = 0.905 at Tc.
# Takes about 30 s on two cores.
description: Finite-size scaling of the square lattice
study: equilibrium
grid:
  L: [8, 12, 16, 24, 32, 48]
  temperature: 2.23..2.31/5
sweeps: 1.5e6  # single flips, 512 at a time, beat cluster moves at these sizes
tallies:
  histogram: {least_sites: 1, bins: 64, cells: 64}
  correlation: {}
