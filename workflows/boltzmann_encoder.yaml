# Can a Boltzmann machine invent a binary code? The 4-2-4 and 8-3-8 encoders of Ackley, Hinton and
# Sejnowski must pass one of 4 or 8 patterns through 2 or 3 hidden units.
# Expect: every 4-2-4 run and at least 18 of the 20 8-3-8 runs are solved.
# Takes about 8 s on two cores.
description: Boltzmann machines learn the 4-2-4 and 8-3-8 encoders
study: boltzmann_encoder
grid:
  inputs: [4, 8]
  repeat: 0..19/20
