_target_: pipeline.studies.disorder.settings.SherringtonKirkpatrickSettings
name: sk                  # Sherrington-Kirkpatrick: every pair of spins is joined
L: null                   # the number of spins, N
coupling: 1.0             # J: the couplings have variance J²/N, and the glass forms at T = |J|
realization: 0
disorder: gaussian        # or bimodal
mean_coupling: 0.0        # the couplings have mean J × this / N
random_field: 0.0
field_disorder: gaussian
