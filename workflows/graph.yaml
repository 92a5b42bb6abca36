# How do the couplings in --input behave as they cool?
# Expect: for couplings of size 1 and a few neighbours a site, a peak of the heat capacity in this
# range. Frustrated couplings freeze below it, and those points go on with tempering.
# Takes a few seconds for a thousand sites that do not freeze.
description: Thermal averages of your own couplings over field and temperature
study: equilibrium
model: graph
max_burn_in: 65536  # chains that have not settled by then are frozen, and are flagged
grid:
  field: 0
  temperature: 1..5/17
