# @package _global_
defaults:
  - /model: lattice
  - /sampler: metropolis
  - _self_

_target_: pipeline.studies.dynamics.hysteresis.HysteresisStudy
study: hysteresis
temperature: null  # T, with k_B = 1; usually an axis
amplitude: 2.0  # the field goes from +amplitude to -amplitude and back
steps: 200      # each way
dwell: 10       # sweeps at each step
cycles: 4       # after one that is not measured
chains: 64      # at least
