# How many random patterns can a Hopfield network hold?
# Expect: about 0.14 a neuron at T = 0, and fewer in the warm, along the mean-field line: 0.123 at
# T = 0.2, 0.081 at 0.4 and 0.039 at 0.6.
# Takes about 30 s on two cores.
description: Capacity and retrieval phase diagram of a Hopfield network
study: hopfield_capacity
grid:
  neurons: [500, 1000, 2000, 4000]
  load: 0.01..0.21/21
  temperature: [0, 0.2, 0.4, 0.6]
