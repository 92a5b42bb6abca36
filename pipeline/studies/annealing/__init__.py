"""Ground states, Max-Cut and QUBO by simulated annealing."""
