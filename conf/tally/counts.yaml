_target_: pipeline.studies.equilibrium.validation.counts_settings.CountsSettings
_rank_: 30
state_sites: 10  # single states are counted up to this many free sites; at most 16
