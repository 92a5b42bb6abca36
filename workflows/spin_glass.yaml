# Does the cubic ±J spin glass freeze at a finite temperature?
# Expect: the Binder ratios of the overlap cross at T = 1.16(5), as sizes this small do;
# large lattices give Tc = 1.102.
# Takes about five minutes on two cores, and 400 MB of disk.
description: Cubic ±J spin glass, with parallel tempering, averaged over the disorder
study: equilibrium
model:
  name: disordered
  lattice: cubic
  disorder: bimodal
sampler: tempering
grid:
  L: [4, 6, 8]
  temperature: [0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.7]
  realization: 0..2499/2500
ess: 100  # the spread of the realisations sets the errors, so each needs few samples
tallies: {trace: null, histogram: null}
stages:  # these look at single realisations
  {curves: null, reweighting: null, scaling: null, snapshots: null, convergence: null}
