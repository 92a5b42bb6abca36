_target_: pipeline.models.potts_settings.PottsSettings
_chosen_by_: [states]
name: potts
states: 3           # q, from 2 to 256
lattice: square     # or chain, cubic, triangular, honeycomb, kagome
L: null             # cells along each axis
coupling: 1.0       # J in E = -J Σ δ(s, s') - h Σ δ(s, 0)
boundary: periodic  # or open
Ly: null            # cells along the second axis, if not L
Lz: null
