# What is the lowest state, the largest cut or the best QUBO solution of the graph in --input?
# Expect: for up to about a thousand variables, a value that many independent anneals reach.
# Takes a few seconds for a few hundred variables, and up to a few minutes beyond, on two cores.
description: Lowest state of your couplings, largest cut, or best QUBO solution
study: anneal
