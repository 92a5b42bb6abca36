"""Convergence and tempering diagnostics."""
