# @package _global_
defaults:
  - /learning: explore
  - _self_

_target_: pipeline.studies.boltzmann.study.EncoderStudy
study: boltzmann_encoder
inputs: 4        # units in each visible group, and patterns
hidden: null     # the fewest that give every pattern a code, if null
repeat: 0  # as an axis, independent repeats of the training
sampler:
  order: null    # fixed or random; that of the learning if null
checkpoints: 2   # measurements for each doubling of the cycles
importance:
  chains: 64     # of annealed importance sampling, where the likelihood cannot be summed exactly
  steps: 2000    # its intermediate temperatures
