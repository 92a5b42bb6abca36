# How far does each pixel move between a left and a right view (--input LEFT --input RIGHT)?
# Expect: on the generated example, the shapes at their depths, uncertain where one view hides
# them, and an energy within 1% of α-expansion's.
# Takes about 5 s on two cores.
description: Depth from a left and a right view
study: stereo
