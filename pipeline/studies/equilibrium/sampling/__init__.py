"""What a worker does at one point: burn in, probe, fall back and stop."""
