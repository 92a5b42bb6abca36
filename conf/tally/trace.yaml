_target_: pipeline.studies.equilibrium.accumulator_settings.TraceSettings
_default_for_: [equilibrium]
_rank_: 10
chains: 4    # of each replica group
draws: 1024  # at most, evenly spaced over the run
