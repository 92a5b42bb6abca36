"""The observables that every sampler measures after each sweep, per site."""

OBSERVABLES = ("energy", "magnetization", "order")
ENERGY = OBSERVABLES.index("energy")
MAGNETIZATION = OBSERVABLES.index("magnetization")
ORDER = OBSERVABLES.index("order")
