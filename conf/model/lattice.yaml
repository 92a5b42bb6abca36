_target_: pipeline.models.settings.LatticeSettings
name: lattice
lattice: square      # or chain, cubic, triangular, honeycomb, kagome
L: null              # cells along each axis
coupling: 1.0        # J; negative for an antiferromagnet
boundary: periodic   # or open
Ly: null             # cells along the second axis, if not L
Lz: null  # cells along the third axis, if not L
coupling_y: null     # J along the second bond direction, if not `coupling`
coupling_z: null  # J along the third bond direction, if not `coupling`
next_coupling: null  # J between next-nearest neighbours
offsets: null        # your own neighbours instead of `lattice`, as in [[1,0],[0,1],[1,1]]
weights: null        # one for each offset, multiplying `coupling`
