# Where does the Ising model order?
# Expect: without a field, order below T = 2.269 and Binder curves that cross there. A field
# rounds the transition away.
# Takes about 15 s on two cores.
description: Lattice Ising model over size, field and temperature
study: equilibrium
grid:
  L: [16, 32, 64]
  field: [0, 0.02, 0.05, 0.1, 0.2]
  temperature: 1.5..3.5/41
