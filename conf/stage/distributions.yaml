_target_: pipeline.studies.equilibrium.validation.distributions.DistributionsStage
_default_for_: [equilibrium]
_rank_: 72
seconds: 10  # roughly the most that enumerating one model may cost
