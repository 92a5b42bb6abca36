"""Curves, phase maps and snapshots."""
