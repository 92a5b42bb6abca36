"""Quenched disorder and spin glasses."""
