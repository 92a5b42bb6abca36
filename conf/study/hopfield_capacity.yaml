# @package _global_
_target_: pipeline.studies.hopfield.study.CapacityStudy
study: hopfield_capacity
neurons: 1000  # units in the network
load: 0.1           # patterns over neurons
temperature: 0.0    # above 0, units are stochastic
gain: null          # a number makes units continuous: x = tanh(gain × activation)
synchronous: false  # update all units at once
sampler:
  order: random     # shuffled for each sweep, or fixed
corruption: 0.0     # the fraction of units that a cue reverses
sweeps: 50          # of a recall; it ends sooner if the state repeats
recalls: 100        # at each point, each in a new network
