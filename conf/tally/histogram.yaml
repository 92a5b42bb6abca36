_target_: pipeline.studies.equilibrium.reweighting.settings.HistogramSettings
_default_for_: [equilibrium]
_rank_: 20
bins: 32          # of energy, at most; they widen to cover what is seen
cells: 16         # independent parts of a group's measurements, for the jackknife
least_sites: 128  # below this the histogram would cost about as much as the sampling
