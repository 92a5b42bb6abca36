"""Comparisons with exact results."""
