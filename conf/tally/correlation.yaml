_target_: pipeline.studies.equilibrium.correlation.settings.CorrelationSettings
_rank_: 30
interval: 2048  # sweeps between observations of the spins, at most; one costs about 300 sweeps
