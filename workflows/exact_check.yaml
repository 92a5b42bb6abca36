# Does the sampler draw from the Boltzmann distribution?
# Expect: every mean within its error of the exact value, and the distributions of states, energy
# and magnetization as close to the exact ones as noise allows. Then run `spinsweep check`.
# Takes about 10 s on two cores.
description: Small lattices against their exact distributions
study: equilibrium
grid:
  L: [3, 4, 8]
  field: [0, 0.3]
  temperature: [1.5, 2.0, 2.269, 2.5, 3.0, 5.0]
chains: 64   # the tests take their variances from the scatter between chains
ess: 2e5
tallies:
  counts: {}
  histogram: null
stages:
  scaling: null
  reweighting: null
