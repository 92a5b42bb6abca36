"""Finite-size scaling."""
