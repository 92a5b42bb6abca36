"""Thermal averages over temperature and field."""
