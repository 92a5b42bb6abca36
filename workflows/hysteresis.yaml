# How wide is the hysteresis loop, and how does that depend on temperature and ramp speed?
# Expect: a coercive field that falls as the temperature rises and as the ramp slows. Above
# T = 2.269 only a lag is left, which vanishes for a slow ramp.
# Takes about 10 s on two cores.
description: Field ramps, with the loop's width against temperature and speed
study: hysteresis
grid:
  L: [32]
  dwell: [1, 10, 100]
  temperature: 1..3/9
