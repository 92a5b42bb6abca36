"""Seeds for the components of an experiment."""

import numpy as np


def derive_seed(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    """Return the child seed for `key`. Unlike `spawn`, it does not depend on earlier calls."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *key))
