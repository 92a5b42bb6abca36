"""Samplers of spins with more than two states."""
