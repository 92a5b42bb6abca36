"""Samplers: running batches of chains. `base` has the contract."""
