# @package _global_
defaults:
  - /sampler: heat_bath
  - _self_

_target_: pipeline.studies.labelling.image_studies.StereoStudy
study: stereo
labels: 16         # disparities of 0 to labels - 1 pixels; at most 256
smoothness: 20.0  # the factor on the cost of unequal neighbours
pair_cost: linear  # or potts, quadratic
truncation: 2.0    # the most that a pair costs before `smoothness`; null: no limit
cooling: 2000      # sweeps of annealing at each size of block; 0: none
temperature: 20.0  # of the marginals
sweeps: auto       # at that temperature, per chain, without the burn-in
burn_in: auto  # sweeps before measuring
chains: 2          # at least
