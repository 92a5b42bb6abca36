# Where does the chain in --input end up, and how quickly?
# Expect: [[1/3, 2/5], [2/3, 3/5]] is read by columns and has the stationary distribution (3/8, 5/8).
# Takes a few seconds.
description: Stationary distributions, classes and mixing of the transition matrix in --input
study: markov_chain
