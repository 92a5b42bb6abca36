# How do single flips slow down at the critical point?
# Expect: τ peaks near T = 2.269 and grows there as L^z, with z = 2.17. For another lattice or
# coupling, put its critical temperature on the grid.
# Takes about 20 s on two cores.
description: Critical slowing down and the dynamic exponent
study: equilibrium
grid:
  L: [12, 16, 24, 32, 48, 64]
  temperature: [2.0, 2.1, 2.2, 2.269185, 2.35, 2.45, 2.6, 3.0]
sampler:
  reversal: false
chains: 64  # shorter chains leave finer traces for ρ(t)
ess: 2e5
tallies:
  trace: {chains: 2, draws: 32768}
  histogram: null
stages:
  dynamics: {}
  scaling: null
  reweighting: null
