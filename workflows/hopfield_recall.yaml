# Does a Hopfield network restore its patterns from damaged cues?
# Expect: 51 random patterns of 1,024 units come back whole from cues with a fifth reversed, and
# the energy falls at every sweep. Give --input to store your own table or directory of images.
# Takes about 4 s.
description: Store patterns in a Hopfield network and recall them from damaged cues
study: hopfield_recall
