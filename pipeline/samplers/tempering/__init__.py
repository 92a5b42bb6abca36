"""Parallel tempering around any single-flip kernel."""
