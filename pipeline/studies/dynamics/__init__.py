"""Hysteresis and critical slowing down."""
