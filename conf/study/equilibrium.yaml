# @package _global_
defaults:
  - /model: lattice
  - /sampler: metropolis
  - _self_

_target_: pipeline.studies.equilibrium.study.EquilibriumStudy
study: equilibrium
temperature: null  # T, with k_B = 1; usually an axis
field: 0.0  # the uniform field h
sweeps: auto        # per chain, without the burn-in; with target_error, the most
burn_in: auto  # sweeps before measuring
chains: 8           # at least
ess: 4000           # independent samples that sweeps=auto aims for
target_error: null  # for example {energy: 1e-4}
max_sweeps: auto    # where sweeps=auto gives up
max_burn_in: null   # where burn_in=auto does; by default a quarter of the automatic max_sweeps
tallies: {}         # from conf/tally; null turns one off
