"""Exact results. They share no code with the samplers that they judge."""
