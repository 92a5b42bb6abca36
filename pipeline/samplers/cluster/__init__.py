"""Swendsen-Wang and Wolff moves of Ising models."""
