"""Metropolis and heat bath on any couplings."""
