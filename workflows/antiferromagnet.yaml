# How far does the square antiferromagnet's order survive a uniform field?
# Expect: Tc = 2.269, 2.181, 1.894 and 1.291 at h = 0, 1, 2 and 3; the order ends at h = 4.
# Takes about 90 s on two AVX2 cores.
description: The antiferromagnet's phase boundary in the field-temperature plane
study: equilibrium
model: {coupling: -1.0}
grid:
  L: [8, 12, 16, 24, 32]
  field: 0..3.5/8
  temperature: 0.6..2.5/39
ess: 4e4
tallies:
  histogram: {least_sites: 1}
