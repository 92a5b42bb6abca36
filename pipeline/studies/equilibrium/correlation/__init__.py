"""Spin correlations and the structure factor."""
