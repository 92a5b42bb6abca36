"""Plots of a summary that users can call."""
