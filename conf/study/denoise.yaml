# @package _global_
defaults:
  - /sampler: heat_bath
  - _self_

_target_: pipeline.studies.labelling.image_studies.DenoiseStudy
study: denoise
labels: 2          # grey levels, 2 to 256
noise: null        # its standard deviation, with white as 1; null: estimated
outliers: null     # the fraction of pixels that show anything; null: estimated
mask_color: null   # white or black: the holes in --mask; null: white, if at most half of it
smoothness: 1.0  # the factor on the cost of unequal neighbours
pair_cost: linear  # or potts, quadratic
truncation: 2.0    # the most that a pair costs before `smoothness`; null: no limit
cooling: 2000      # sweeps of annealing at each size of block; 0: none
temperature: 1.0   # of the marginals; 1 samples the posterior
sweeps: auto       # at that temperature, per chain, without the burn-in
burn_in: auto  # sweeps before measuring
chains: 2          # at least
