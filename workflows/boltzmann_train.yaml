# How well does a Boltzmann machine model a table of binary patterns, or a directory of images?
# Expect: without --input it learns the 30 pictures of bars and stripes on 4×4 pixels, and the
# divergence falls from over 8 nats to about 1.
# Takes about 5 s.
description: Train a Boltzmann machine on binary patterns
study: boltzmann_train
grid:
  hidden: [16]
  repeat: [0]
