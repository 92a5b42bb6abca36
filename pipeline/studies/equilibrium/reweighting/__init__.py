"""Multi-histogram reweighting."""
