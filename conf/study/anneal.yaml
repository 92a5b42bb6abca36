# @package _global_
defaults:
  - /model: graph
  - /sampler: metropolis
  - _self_

_target_: pipeline.studies.annealing.study.AnnealStudy
study: anneal
problem: null     # ising, maxcut or qubo; by default what the format says, or else ising
goal: null        # min or max; by default the lowest energy, or the largest cut
sweeps: auto      # of one anneal; auto doubles it until many chains agree on the best
max_sweeps: auto  # where sweeps=auto gives up
chains: 128       # at least
hot: null         # the first temperature; by default chosen from the couplings
cold: null  # the last temperature; by default chosen from the couplings
repeat: null      # as an axis, independent repeats of the whole search
