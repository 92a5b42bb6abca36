# @package _global_
_target_: pipeline.studies.hopfield.study.RecallStudy
study: hopfield_recall
neurons: null       # of generated patterns; 1024 if null
load: null          # generated patterns over neurons; 0.05 if null
threshold: null     # input above it is on; without it, tables must be binary and images split at 0.5
rule: auto          # hebb for generated patterns, pseudo_inverse for the input
scale: null         # of the weights; 1/neurons for hebb and 1 for pseudo_inverse if null
bias: 0.0  # added to the activation of every unit
temperature: 0.0    # above 0, units are stochastic
gain: null          # a number makes units continuous: x = tanh(gain × activation)
synchronous: false  # update all units at once
sampler:
  order: random     # shuffled for each sweep, or fixed
corruption: 0.2     # the fraction of known units that a cue reverses
masked: 0.0         # the fraction of units, from the end, that a cue leaves unknown
clamp: false        # hold the known units
sweeps: 100         # of a recall; it ends sooner if the state repeats
recalls: 256        # patterns that get a cue, from the first
repeat: 0           # as an axis, gives other cues
header: null    # whether the first row of a table names the columns; needed only if a message asks
columns: null   # the data columns of a table: names, numbers from 1, or a range such as 2..65
comments: null  # whether a line that starts with #, % or // is a comment
