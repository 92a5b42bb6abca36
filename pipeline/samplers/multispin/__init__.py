"""Metropolis with one spin in each bit, for couplings of one strength."""
