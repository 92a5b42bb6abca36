"""One package for each kind of study."""
