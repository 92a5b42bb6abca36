# @package _global_
defaults:
  - /learning: persistent
  - _self_

_target_: pipeline.studies.boltzmann.study.TrainStudy
study: boltzmann_train
hidden: 16  # hidden units
connections: restricted  # or full; --mask gives any others
threshold: null  # input above it is on; without it, tables must be binary and images split at 0.5
holdout: 0.0     # the fraction of the patterns, from the end, that is kept for testing
repeat: 0  # as an axis, independent repeats of the training
sampler:
  order: null    # fixed or random; that of the learning if null
checkpoints: 1   # measurements for each doubling of the cycles
importance:
  chains: 64     # of annealed importance sampling, where the likelihood cannot be summed exactly
  steps: 2000    # its intermediate temperatures
header: null    # whether the first row of a table names the columns; needed only if a message asks
columns: null   # the data columns of a table: names, numbers from 1, or a range such as 2..65
comments: null  # whether a line that starts with #, % or // is a comment
