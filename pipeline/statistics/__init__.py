"""Errors, autocorrelation times and agreement between chains."""
