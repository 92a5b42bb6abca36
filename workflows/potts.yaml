# Where does the three-state Potts model order?
# Expect: Binder curves that cross at T = 1/ln(1 + √3) = 0.99497, with ν = 5/6.
# Takes about 10 s on two cores.
description: Three-state Potts model over size and temperature
study: equilibrium
model:
  states: 3
grid:
  L: [8, 12, 16, 24, 32]
  temperature: 0.85..1.15/16
