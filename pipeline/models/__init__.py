"""Models: immutable data with a reference energy, and no temperature or random state."""
