"""Readers of tables, edge lists, matrices and images."""
